"""Plays the games on CPU threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from msrl_core.arrays import Array
from msrl_core.kernels import bind, helper, kernel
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
        number = len(games.clock)
        threads = min(threads, number)
        shares = list(pairwise(number * thread // threads for thread in range(threads + 1)))
        self._calls = {flag: [bind(_play, games, rules, *share, flag) for share in shares] for flag in (False, True)}
        self._pool = ThreadPoolExecutor(threads)

    def play(self, restart: bool) -> None:
        """Step every game, or with `restart` reset every game."""
        own, *others = self._calls[restart]
        running = [self._pool.submit(call) for call in others]
        own()
        for future in running:
            future.result()

    def close(self) -> None:
        self._pool.shutdown()
