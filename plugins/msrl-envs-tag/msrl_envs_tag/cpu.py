"""Plays the games on CPU threads."""

from msrl_core.arrays import Array
from msrl_core.kernels import bind, helper, kernel
from msrl_deploy_local.threads import Threads
from msrl_envs_tag.rules import DOWN, STAY, Games, Rules, compile_step

_step = compile_step(helper)


@kernel(nogil=True)
def _play(games: Games, rules: Rules, first: int, stop: int, restart: bool) -> None:
    _step(games, rules, first, stop, restart)


@kernel
def all_valid(actions: Array) -> bool:
    """Return whether every entry of a flat array is an action."""
    valid = True
    for i in range(len(actions)):
        valid &= (actions[i] >= STAY) & (actions[i] <= DOWN)
    return valid


class CpuDevice:
    """Gives each thread an equal range of the games."""

    def __init__(self, games: Games, rules: Rules, threads: int) -> None:
        self._threads = Threads(len(games.clock), threads)
        self._step = self._threads.bind(lambda *share: bind(_play, games, rules, *share, False))
        self._restart = self._threads.bind(lambda *share: bind(_play, games, rules, *share, True))

    def play(self, restart: bool) -> None:
        """Step every game, or with `restart` reset every game."""
        (self._restart if restart else self._step)()

    def close(self) -> None:
        self._threads.close()
