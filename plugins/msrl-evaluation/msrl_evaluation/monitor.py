"""Counts the steps and episodes of a batched environment."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError, MsrlError, TrainingError
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment, Space
from msrl_core.kernels import Call, bind, kernel
from msrl_core.notices import log
from msrl_core.progress import Episode, Progress
from msrl_core.seeding import derive_seed
from msrl_core.state import Stateful, pack, unpack

__all__ = ["Monitor", "info_numbers", "own_info_keys"]

_NUMBERS = float, int, np.floating, numbers.Real  # the abstract class is much the slowest to test for
_Ends = tuple[Array, Array, Array]
"""The copy, the returns and the length of each episode that a step has ended."""


class Monitor(Stateful):
    """Steps `env`, counts its steps and episodes in `progress`, and stops at a result that is invalid for learning.

    That is a number that is not finite, a category outside its space or a bad `info`. Such a step is not counted, and
    leaves `env` as `failed`.

    Args:
        info_keys: Keys of `info` whose last value in an episode is reported with it.
        scored: Where each agent has its own reward, those whose mean is an episode's return. By default all.

    Attributes:
        ended: The copies whose episodes ended the last time that any did.
        completed: Those of them whose episodes were counted, which an idle step is not.
    """

    def __init__(
        self, env: BatchedEnvironment, progress: Progress, info_keys: Sequence[str] = (), scored: Sequence[int] = ()
    ) -> None:
        self.env, self.ended, self.completed = env, list[int](), list[int]()
        self._progress, self._info_keys = progress, info_keys
        rewards = env.result.reward.reshape(env.number, -1)
        self._returns, self._lengths = np.zeros(rewards.shape), np.zeros(env.number, np.int64)
        self._scored, self._teams = list(scored) or slice(None), _team_returns(env)
        self._seen: list[dict[str, float]] = [{} for _ in range(env.number)]
        result, leaves = env.result, env.observation_space.leaves
        self._checked = [result.reward, *leaves(result.state), *leaves(result.final_state)]
        self._checked = [array for array in self._checked if array.dtype == np.float32]
        flat = tuple(array.reshape(-1) for array in self._checked)
        self._ends = np.zeros(env.number, np.int64), np.zeros(rewards.shape), np.zeros(env.number, np.int64)
        self._tally = bind(_tally, rewards, result.done, self._returns, self._lengths, self._ends, flat)
        self._range_checks = [
            (space, now, final, _bind_range_check(space, now, final, result.truncated))
            for space, now, final in zip(
                env.observation_space.leaf_spaces, leaves(result.state), leaves(result.final_state), strict=True
            )
            if space.is_discrete
        ]

    def restart(self) -> None:
        """Begin a new episode in every copy, forgetting the unfinished ones."""
        with self.env.marking_failure():
            self.env.restart()
            self._check_finite()
            self._check_ranges()
        self.env.recover()
        self._returns[...] = self._lengths[...] = 0
        self._seen = [{} for _ in self._seen]

    def running_copies(self) -> list[int]:
        """Return the copies that have taken a step in their current episode."""
        return np.flatnonzero(self._lengths).tolist()

    def abandon(self, seed: int) -> None:
        """Begin new episodes, different from the run's first ones, after a resume that could not restore `env`."""
        log.info("The environment cannot restore its state, so each copy begins a new episode.")
        self.env.seed(derive_seed(seed, f"resume at {self._progress.steps}"))
        self.restart()

    def advance(self) -> int:
        """Step with `env.action`, and return the number of episodes that ended."""
        env = self.env
        try:
            env.advance()
            if self._range_checks or self._info_keys:
                self._inspect()
        except BaseException:
            with env.marking_failure():  # which would cost too much around each step
                raise
        self._progress.steps += env.number
        count: int = self._tally()
        if count:
            self._finish(count)
        return count

    def calls(self) -> list[Call]:
        """Return the calls of a step, for native code to make. If one returns a number, `attend` must follow."""
        return [self.env.advance, *(find for *_, find in self._range_checks), self._tally]

    def attend(self, count: int) -> None:
        """Do the rest of `advance`, after one of `calls` has returned `count`. No kernel fills `info` before an end."""
        if self._range_checks or self._info_keys:
            with self.env.marking_failure():
                self._inspect()
        self._progress.steps += self.env.number
        self._finish(count)

    def count_steps(self, rewards: Array, done: Array) -> None:
        """Count the steps that a kernel has taken through the environment's compiled step.

        Both arrays have a row of `result` for each step. Only the last may have a reward that is not finite.
        """
        by_agent, row = rewards.reshape(len(done), *self._returns.shape), 0
        steps = by_agent, rewards.reshape(len(done), self._returns.size), done
        while row < len(done):
            taken, count = _tally_to_an_end(steps, row, self._returns, self._lengths, self._ends)
            row += taken
            self._progress.steps += taken * self.env.number
            if count:
                self._finish(count)
        if self._range_checks:
            self._check_ranges()

    def episode(self, copy: int) -> Episode:
        """Return the current episode of `copy`, as it is so far."""
        return self._episodes([copy], self._returns[[copy]], self._lengths[[copy]])[0]

    def save_state(self) -> dict[str, Array]:
        failed = {"failed": np.array(True)} if self.env.failed else {}
        return {**super().save_state(), "info": pack(self._seen), **failed}

    def restore_state(self, state: dict[str, Array]) -> None:
        super().restore_state(state)
        self._seen = unpack(state["info"])
        if "failed" in state and self.env.restorable:  # It was saved a step ahead of all else, or in the middle of one.
            self.env.fail()

    def state_parts(self) -> Mapping[str, Any]:
        return {"returns": self._returns, "lengths": self._lengths}

    def _inspect(self) -> None:
        self._check_ranges()
        if self._info_keys:
            self._read_info()

    def _finish(self, count: int) -> None:
        copies, returns, lengths = self._ends
        try:
            if count < 0:
                self._check_finite()
            self.ended = self.completed = copies[:count].tolist()
            episodes = self._episodes(self.ended, returns[:count], lengths[:count])
        except MsrlError:
            self._progress.steps -= self.env.number
            if count > 0:
                self._lengths[self.ended] = lengths[:count]
                self._lengths -= 1
            self.env.fail()
            raise
        if (idle := self.env.result.idle) is not None:
            episodes = [episode for copy, episode in zip(self.ended, episodes, strict=True) if not idle[copy]]
            self.completed = [copy for copy in self.ended if not idle[copy]]
        self._progress.finish(*episodes)
        for copy in self.ended if self._info_keys else ():
            self._seen[copy].clear()

    def _episodes(self, copies: list[int], returns: Array, lengths: Array) -> list[Episode]:
        given, seen = self.env.result.info, self._seen
        infos = [(given[copy] if type(given[copy]) is dict else _as_dict(given[copy])) | seen[copy] for copy in copies]
        for key, agents in self._teams.items():
            for info, mean in zip(infos, returns[:, agents].mean(1).tolist(), strict=True):
                info[key] = mean
        totals = returns[:, 0] if returns.shape[1] == 1 else returns[:, self._scored].mean(1)
        return list(map(Episode, itertools.repeat(self._progress.steps), totals.tolist(), lengths.tolist(), infos))

    def _read_info(self) -> None:
        for info, seen in zip(self.env.result.info, self._seen, strict=True):
            given = info if type(info) is dict else _as_dict(info)
            for key in self._info_keys:
                if key in given:
                    seen[key] = _number(key, given[key])

    def _check_ranges(self) -> None:
        for space, now, final, find in self._range_checks:
            if (found := find() - 1) >= 0:
                copy, value = found % len(now), (now, final)[found // len(now)][found % len(now)]
                raise TrainingError(
                    f"Copy {copy} of the environment gave an observation outside {space}, whose `high` is exclusive: "
                    f"{value}. Declare a space that holds every value."
                )

    def _check_finite(self) -> None:
        for array in self._checked:
            if len(bad := np.argwhere(~np.isfinite(array))):
                what = "reward" if array is self.env.result.reward else "observation"
                raise TrainingError(
                    f"Copy {bad[0, 0]} of the environment gave the {what} {array[bad[0, 0]]} at step "
                    f"{self._progress.steps:,}. Make it give finite numbers that fit in float32."
                )


def own_info_keys(env: BatchedEnvironment) -> tuple[str, ...]:
    """Return the `info` keys that are logged by default: the environment's `log_info`, and each team's return."""
    return (*env.config.get("log_info", ()), *_team_returns(env))


def info_numbers(info: Any, keys: Sequence[str]) -> dict[str, float]:
    """Return those of `keys` that one copy's `info` has, each as a number."""
    given = info if type(info) is dict else _as_dict(info)
    return {key: _number(key, given[key]) for key in keys if key in given}


def _team_returns(env: BatchedEnvironment) -> dict[str, list[int]]:
    teams = env.teams if env.reward_space.shape else {}
    return {f"{name}_return": list(agents) for name, agents in teams.items()}


def _as_dict(info: Any) -> dict[str, Any]:
    if not (info is None or isinstance(info, Mapping)):
        raise InputError(f"The environment's `info` is {info!r:.80}. Give a dict, even an empty one.")
    return dict(info or {})


def _bind_range_check(space: Space, now: Array, final: Array, truncated: Array) -> Call:
    low, high = (np.broadcast_to(bound, space.shape).flatten() for bound in space.boundary)
    return bind(_find_out_of_range, now.reshape(len(now), -1), final.reshape(len(now), -1), truncated, low, high)


def _number(key: str, value: Any) -> float:
    if not isinstance(value, _NUMBERS):
        try:
            value = np.asarray(value)
        except ValueError:  # ragged
            value = np.asarray(value, object)
        if value.size != 1 or value.dtype.kind not in "biuf":
            raise InputError(
                f"info[{key!r}] is {value!r:.80}, but log_info and limits take single numbers. Remove that key."
            )
        value = value.item()
    return float(value)


@kernel
def _find_out_of_range(now: Array, final: Array, truncated: Array, low: Array, high: Array) -> int:
    """Return the first bad row of `now` and then `final`, from 1, or 0. A terminal state may be any."""
    for copy in range(len(now)):
        for i in range(len(low)):
            if not low[i] <= now[copy, i] < high[i]:
                return 1 + copy
            if truncated[copy] and not low[i] <= final[copy, i] < high[i]:
                return 1 + len(now) + copy
    return 0


@kernel
def _tally(rewards: Array, done: Array, returns: Array, lengths: Array, ends: _Ends, checked: tuple[Array, ...]) -> int:
    """Add a step to each episode and move those that ended to `ends`. Return their count, or -1 for a bad number."""
    bad = 0
    for values in checked:
        for i in range(len(values)):
            bad |= values[i] - values[i] != 0
    if bad:
        return -1
    count, (copies, totals, steps) = 0, ends
    for copy in range(len(done)):
        for agent in range(rewards.shape[1]):
            returns[copy, agent] += rewards[copy, agent]
        lengths[copy] += 1
        if done[copy]:
            copies[count], steps[count], lengths[copy] = copy, lengths[copy], 0
            for agent in range(rewards.shape[1]):
                totals[count, agent], returns[copy, agent] = returns[copy, agent], 0
            count += 1
    return count


@kernel
def _tally_to_an_end(
    steps: tuple[Array, Array, Array], first: int, returns: Array, lengths: Array, ends: _Ends
) -> tuple[int, int]:
    """Tally the steps from `first` on, until one has something to report. Return how many, and that report."""
    rewards, flat, done = steps
    for row in range(first, len(done)):
        count = _tally(rewards[row], done[row], returns, lengths, ends, (flat[row],))
        if count:
            return row + 1 - first, count
    return len(done) - first, 0
