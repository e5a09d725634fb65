"""Plays the episodes that score a trained agent."""

import math
import statistics
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from msrl_core import InputError
from msrl_core.agent import Evaluation, is_flag
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment, copy_seed
from msrl_core.environment.build import batched
from msrl_core.imports import import_name
from msrl_core.progress import Episode, Progress
from msrl_evaluation.agents import BoundAgent, live_agent, reseed
from msrl_evaluation.monitor import Monitor, info_numbers

__all__ = ["ENDLESS", "Evaluator", "FrameCallback", "make_evaluator"]

ENDLESS = 10_000
"""The step limit of an evaluation episode if its environment has no `episode_limit`."""
FrameCallback = Callable[[Array], bool]
"""Takes a frame, and returns whether more are wanted."""


class Evaluator:
    """Evaluates an agent. Its actions are deterministic unless the environment's `config` has `sample_actions`.

    Each call starts from the same seed, so scores compare. An agent that `searches` is given `env.games()`.

    Args:
        paired: Whether to seed every episode, and not only each copy's first. A later episode otherwise depends on how
            many random numbers the earlier ones drew, and so on the agent.

    Attributes:
        starts: If `paired`, a checksum of the first observations of the last call's episodes.
        noise: For a figure that a subclass computes, the sampling error of its last value.
    """

    def __init__(
        self, agent: BoundAgent, env: BatchedEnvironment, seed: int, info_keys: Sequence[str] = (), paired: bool = False
    ) -> None:
        self._paired, self.starts, self.noise = paired, 0, dict[str, float]()
        self.agent, self._env, self._seed, self._info_keys = agent, env, seed, info_keys
        view = agent.view_of(env)
        self._memory = view.memory
        self._choose: Callable[[], Any] = self._search
        if not (agent.searches and "game" in env.config):
            self._choose = agent.bind("sample" if agent.samples_in(env.config) else "action", view, into=env.action).run

    def __call__(
        self,
        episodes: int,
        max_steps: int | None = None,
        watch: FrameCallback | None = None,
        summed: Sequence[str] = (),
    ) -> Evaluation:
        """Play `episodes` episodes of at most `max_steps` steps, showing `watch` each frame of copy 0.

        Args:
            summed: Keys of `info` to add up over each episode. A step without the key adds nothing.
        """
        env, progress = self._env, Progress()
        monitor = Monitor(env, progress, self._info_keys, self.agent.scored)
        limit = max_steps or env.config.get("episode_limit") or ENDLESS
        played: list[Episode] = []
        truncated: list[Episode] = []
        sums: dict[str, list[float]] = defaultdict(lambda: [0.0] * episodes)
        self.starts = 0
        while len(played) < episodes:
            if self._paired or not played:
                self._reseed(len(played))
            # One episode from each copy a round: taking the first to finish would favour short episodes.
            wanted = min(env.number, episodes - len(played))
            ended: dict[int, Episode] = {}
            monitor.restart()
            for leaf in env.observation_space.leaves(env.result.state) if self._paired else ():
                self.starts = zlib.crc32(leaf[:wanted].tobytes(), self.starts)
            if self._memory is not None:
                self._memory[...] = 0
            for _ in range(limit):
                if watch and not watch(env.render()):
                    watch = None
                self._choose()
                some_ended = monitor.advance()
                for copy in range(wanted) if summed else ():
                    if copy not in ended:
                        for key, value in info_numbers(env.result.info[copy], summed).items():
                            sums[key][len(played) + copy] += value
                if some_ended:
                    if watch and env.result.done[0] and (frame := env.render_final()) is not None:
                        watch = watch if watch(frame) else None
                    for copy, episode in zip(monitor.completed, progress.finished, strict=True):
                        if copy < wanted:
                            ended.setdefault(copy, episode)
                    progress.finished.clear()
                    if len(ended) == wanted:
                        break
            played += [ended.get(copy) or monitor.episode(copy) for copy in range(wanted)]
            truncated += [episode for copy, episode in enumerate(played[-wanted:]) if copy not in ended]
        reported = [key for key in self._info_keys if any(key in episode.info for episode in played)]
        info = {key: _info_mean(key, played, truncated) for key in reported}
        values = {key: [float(episode.info.get(key, math.nan)) for episode in played] for key in reported}
        returns, lengths = [e.total_reward for e in played], [e.length for e in played]
        return Evaluation(returns, lengths, info, len(truncated), dict(sums), values)

    def _search(self) -> None:
        self._env.action[...] = self.agent.moves(self._env.games())  # type: ignore[attr-defined]

    def _reseed(self, episode: int) -> None:
        """Give the next episodes the seeds of the copies from `episode` on, in a batch that had as many."""
        seed = copy_seed(self._seed, episode)
        assert seed is not None
        self._env.seed(seed)
        reseed(self._choose, seed)


def make_evaluator(agent: BoundAgent, env: BatchedEnvironment, seed: int, info_keys: Sequence[str]) -> Evaluator:
    """Return an `Evaluator`, of the subclass whose import path the environment's `config` has as `evaluator`."""
    cls = import_name(path) if (path := env.config.get("evaluator")) else Evaluator
    return cls(agent, env, seed, info_keys)


def session_evaluator(msrl: Any) -> Evaluator:
    """Return what plays the policy that `msrl` is training, in its evaluation environment."""
    if msrl.eval_environment is None:
        raise InputError("There is no evaluation environment. Set eval.every above 0.")
    return make_evaluator(live_agent(msrl), batched(msrl.eval_environment), msrl.seed("evaluation"), msrl.info_keys)


def _info_mean(key: str, played: Sequence[Episode], truncated: Sequence[Episode]) -> float:
    """Leaving cut episodes out would score a policy that is mostly stuck by the few episodes in which it is not."""
    values = [float(episode.info[key]) for episode in played if key in episode.info]
    if is_flag(values):
        return sum(values) / len(played)
    if any(key not in episode.info for episode in truncated):
        return math.nan
    return statistics.fmean(values) if all(map(math.isfinite, values)) else sum(values)
