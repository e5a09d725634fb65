"""The actor of every neural algorithm."""

from collections.abc import Callable, Mapping
from typing import Any

from msrl_algos_common.native_loop import NativeLoop
from msrl_algos_common.player import ModelPlayer, Player
from msrl_core.agent import COLLECT, INIT, Actor
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment, Step
from msrl_core.kernels import Call
from msrl_core.state import State, restore, save
from msrl_evaluation.monitor import Monitor

_MOST_NATIVE_STEPS = 16_384  # Python handles a signal only between calls


class PolicyActor(Actor):
    """Steps a batch of environments with the actions of its players: one for a single agent, or one for each team.

    They read the environment's own arrays, so its methods need no `params`. A step is a short list of bound calls.

    Attributes:
        experiences: What the players that learn have recorded.
        decided: The arrays that choosing writes, beside the environment's `action`.
    """

    acts_remotely = True
    """Tells deployments that it has `take_share`, `stop_choosing` and `suspend_episodes`."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self._env: BatchedEnvironment = params["collect_environment"]
        self._seed, self._players = params["seed"], self.make_players(params)
        scored = params["policy_and_network"].scored
        self._monitor = Monitor(self._env, params["progress"], params["log_info"], scored)
        self.experiences = [player.experience for player in self._players if player.experience]
        self.decided = [array for player in self._players for array in player.decided]
        self._before = [call for player in self._players for call in player.before]
        self._after = [call for player in self._players for call in player.after]
        self._choosing: dict[int, list[Call]] = {}
        self._progress, self._loops = params["progress"], dict[Any, NativeLoop]()
        self._monitor.restart()
        self._refresh()

    def make_players(self, params: Mapping[str, Any]) -> list[Player]:
        """Return the players."""
        return [ModelPlayer(params)]

    def get_action(self, phase: int, params: Any = None) -> Array:
        """Choose an action for the state that each copy is in. A memory moves on."""
        for call in self._choosing.get(phase) or self._bind_choosing(phase):
            call()
        return self._env.action

    def act(self, phase: int, params: Any = None) -> Step:
        """Choose, step and record."""
        for call in self._before:
            call()
        self.get_action(phase)
        self._record(self._monitor.advance())
        return self._env.result

    def act_natively(self, phase: int, most: int) -> bool:
        """As `act`, up to `most` times and at least once, in one native call that stops where an episode ends.

        Return False, having done nothing, unless every call of a step is a kernel.
        """
        if (key := (phase, self._env.advance)) not in self._loops:
            choosing = [*self._before, *self._bind_choosing(phase)]
            self._loops[key] = NativeLoop([*choosing, *self._monitor.calls(), *self._after])
        loop, copies = self._loops[key], self._env.number
        if not loop.is_native():
            return False
        try:
            count = loop.run(min(most, -(-_MOST_NATIVE_STEPS // copies)))
        except BaseException:
            if loop.position != len(self._before) + len(self._choosing[phase]):
                raise
            with self._env.marking_failure():
                raise
        finally:
            self._progress.steps += loop.rounds * copies
        if count:
            self._monitor.attend(count)
            self._record(count)
        return True

    def state_parts(self) -> Mapping[str, Any]:
        return {"monitor": self._monitor, **{f"player{i}": player for i, player in enumerate(self._players)}}

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        if not self._env.restorable:
            self.restart_episodes()
        self._refresh()

    def restart_episodes(self) -> None:
        """Record the episodes under way as truncated, and begin others, because the environment has lost them."""
        self._truncate()
        self._monitor.abandon(self._seed)
        self._refresh()

    def take_share(self, share: range, total: int, record: Call) -> None:
        """On a worker, before acting: choose as an actor of `total` copies does in these, and `record` each step."""
        for player in self._players:
            player.take_share(share, total)
        self._after.append(record)

    def stop_choosing(self) -> None:
        """From now on the environment's step writes `action` and `decided`, with what a worker chose."""
        self._choosing = {INIT: [], COLLECT: []}

    def suspend_episodes(self) -> Callable[[], None]:
        """Record the episodes under way as truncated, and return a call after which they go on."""
        running = [array for player in self._players for array in player.running]
        parts = {"monitor": self._monitor, **{str(index): array for index, array in enumerate(running)}}
        kept = {name: array.copy() for name, array in save(parts).items()}
        self._truncate()
        return lambda: restore(parts, kept)

    def _bind_choosing(self, phase: int) -> list[Call]:
        if phase not in self._choosing:
            self._choosing[phase] = [call for player in self._players for call in player.choosing(phase)]
        return self._choosing[phase]

    def _record(self, ended: int) -> None:
        for call in self._after:
            call()
        if ended:
            for player in self._players:
                player.end(self._monitor.ended)

    def _truncate(self) -> None:
        for player in self._players:
            player.truncate(self._monitor.running_copies())

    def _refresh(self) -> None:
        for player in self._players:
            player.refresh()
