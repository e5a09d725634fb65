"""Plays a policy in an environment, and keeps its episodes as a data set."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError, Run, setting
from msrl_core.api import Overrides
from msrl_core.arrays import Array
from msrl_core.config.structure import structure
from msrl_core.discovery import installed_registry
from msrl_core.environment import BatchedEnvironment
from msrl_core.errors import explain_failures
from msrl_core.notices import log
from msrl_core.progress import Progress
from msrl_core.seeding import derive_seed
from msrl_data.dataset import Dataset, episode_starts, final_rows_after
from msrl_data.reading import require_one_agent
from msrl_data.steps import GrowingArray
from msrl_data.writing import check_destination, write_data
from msrl_deploy_local.signals import on_interrupt
from msrl_evaluation.agents import BoundAgent, reseed
from msrl_evaluation.evaluator import ENDLESS
from msrl_evaluation.monitor import Monitor
from msrl_evaluation.rules import RandomAgent
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import Table, read_layers
from msrl_runs.display import progress_display
from msrl_runs.environments import evaluation_environment
from msrl_runs.policies import Policy, PolicySource, find_policy, policy_agent, policy_name
from msrl_runs.scoring import run_environment


@attrs.frozen(kw_only=True)
class _Settings:
    episodes: int = setting(attrs.NOTHING, "", at_least=1)
    stochastic: bool
    epsilon: float = setting(attrs.NOTHING, "", at_least=0, at_most=1)
    max_steps: int | None = setting(attrs.NOTHING, "", at_least=1)
    seed: int = setting(attrs.NOTHING, "", at_least=0)


@explain_failures()
@on_interrupt()
def record(
    policy: PolicySource,
    env: Any = None,
    overrides: Overrides = (),
    *,
    episodes: int = 100,
    out: str | os.PathLike[str] | None = None,
    checkpoint: str = "best",
    stochastic: bool = False,
    epsilon: float = 0.0,
    max_steps: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Dataset:
    """Record a policy's episodes in an environment, and return them as a `Dataset`.

    Args:
        policy: A run, `random`, or a function from one raw observation to an action, or its path `module:name`.
        env: What a config takes as `env`. By default the environment that the run trained in.
        overrides: Changes to `env`, and for a run those of `load`.
        episodes: How many to play.
        out: A new path to write them to, as `write_data` does.
        checkpoint: A run's `best`, `last`, or the name of a folder under checkpoints/.
        stochastic: Whether a run samples its actions instead of acting deterministically.
        epsilon: The probability of a random action at each step.
        max_steps: The step at which an episode is truncated. By default the environment's limit, or 10,000.
        seed: The random seed of the episodes.
        progress: Whether to show progress on standard error.
    """
    given = {"episodes": episodes, "stochastic": stochastic, "epsilon": epsilon, "max_steps": max_steps, "seed": seed}
    settings, found = structure(_Settings, given), find_policy(policy)
    path = None if out is None else Path(out).expanduser().absolute()  # an environment may change directory
    if path:
        check_destination(path)
    changes = read_layers({} if env is None else {"env": env}, overrides)
    if unused := changes.keys() - ({"env", "engine", "algorithm"} if isinstance(found, Run) else {"env"}):
        raise InputError(f"{min(unused)} has no effect on recording. Override env.*, or use --episodes or --seed.")
    if not isinstance(found, Run) and (stochastic or checkpoint != "best"):
        raise InputError("Only a run has checkpoints and a stochastic policy. For noise in a rule, use --epsilon.")
    with closing(_open(found, changes, settings)) as batch:
        require_one_agent(batch.spaces)
        if path:
            check_destination(path, batch.observation_space)
        agent = policy_agent(found, batch, changes, checkpoint, derive_seed(settings.seed, "recorded policy"))
        data = _Recorder(agent, batch, settings).play(progress)
    _warn_of_unbounded_actions(data)
    if path:
        about = attrs.asdict(settings) | ({"checkpoint": checkpoint} if isinstance(found, Run) else {})
        description = "Recorded by msrl with " + ", ".join(f"{key}={value}" for key, value in about.items())
        write_data(data, path, {"algorithm_name": Path(policy_name(policy)).name, "description": description})
    return data


def _open(policy: Policy, changes: Table, settings: _Settings) -> BatchedEnvironment:
    if isinstance(policy, Run):
        return run_environment(policy, changes, settings.episodes)
    if "env" not in changes:
        raise InputError("A rule and random play need an environment: msrl record random CartPole-v1 --out data/first")
    choice = EnvironmentChoice.resolve(changes["env"], installed_registry())
    return evaluation_environment(choice, settings.episodes, settings.seed)


def _warn_of_unbounded_actions(data: Dataset) -> None:
    space, actions = data.spaces.action, data.actions
    if count := np.count_nonzero(((actions < space.low) | (actions > space.high)).reshape(len(data), -1).any(1)):
        log.warning("%d actions lie outside %s. Read this data with data.clip_actions=true.", count, space)


class _Recorder:
    """Takes one episode from each copy a round: taking the first to finish would favour short episodes."""

    def __init__(self, agent: BoundAgent, env: BatchedEnvironment, settings: _Settings) -> None:
        self._env, self._settings, result, leaves = env, settings, env.result, env.observation_space.leaves
        view = agent.view_of(env)
        self._memory = view.memory
        self._choose = agent.bind("sample" if settings.stochastic else "action", view, into=env.action).run
        if settings.stochastic:
            reseed(self._choose, derive_seed(settings.seed, "recorded policy"))
        self._generator = np.random.default_rng(derive_seed(settings.seed, "recorded noise"))
        explorer = RandomAgent(env.spaces, derive_seed(settings.seed, "recorded exploration"))
        self._explore = explorer.bind("action", view)
        self._seen = [*leaves(result.state), *([] if result.mask is None else [result.mask])]
        self._final = [*leaves(result.final_state), *([] if result.mask is None else [result.final_mask])]
        self._rows, self._finals = (
            [GrowingArray(array.shape[1:], array.dtype) for array in arrays]
            for arrays in ([*self._seen, env.action, result.reward], self._final)
        )
        self._monitor = Monitor(env, Progress())
        self._lengths: list[int] = []
        self._terminated: list[bool] = []

    def play(self, shown: bool) -> Dataset:
        env, wanted, lengths = self._env, self._settings.episodes, self._lengths
        env.seed(derive_seed(self._settings.seed, "recording"))
        with progress_display(lambda: (len(lengths) / wanted, f"{len(lengths):,} episodes"), shown) as display:
            while len(lengths) < wanted:
                self._round(min(env.number, wanted - len(lengths)))
                display.update()
        *seen, actions, rewards = self._rows
        for rows, finals in zip(seen, self._finals, strict=True):
            rows.append(finals.array)
        starts, terminated = episode_starts(lengths), np.zeros(sum(lengths), np.bool_)
        terminated[starts[1:] - 1] = self._terminated
        return Dataset(
            spaces=env.spaces,
            masks=None if env.result.mask is None else seen.pop().array,
            observations=tuple(rows.array for rows in seen),
            actions=actions.array,
            rewards=rewards.array.reshape(-1),
            terminated=terminated,
            starts=starts,
            final_rows=final_rows_after(len(terminated), np.ones(wanted, np.bool_)),
        )

    def _round(self, copies: int) -> None:
        env, result, monitor = self._env, self._env.result, self._monitor
        limit = self._settings.max_steps or env.config.get("episode_limit") or ENDLESS
        monitor.restart()
        if self._memory is not None:
            self._memory[...] = 0
        steps: list[list[Array]] = []
        ends: dict[int, tuple[int, bool, list[Array]]] = {}
        while len(ends) < copies:
            seen = [array[:copies].copy() for array in self._seen]
            self._act()
            action = env.action[:copies].copy()
            ended = monitor.advance()
            steps.append([*seen, action, result.reward[:copies].copy()])
            for copy in range(copies) if ended or len(steps) == limit else ():
                if copy not in ends and ((done := result.done[copy]) or len(steps) == limit):
                    final = [array[[copy]] for array in (self._final if done else self._seen)]
                    ends[copy] = len(steps), bool(done and result.terminated[copy]), final
        fields = [np.stack(field) for field in zip(*steps, strict=True)]
        for copy, (length, terminated, final) in sorted(ends.items()):
            for store, rows in zip(self._rows + self._finals, [f[:length, copy] for f in fields] + final, strict=True):
                store.append(rows)
            self._lengths.append(length)
            self._terminated.append(terminated)

    def _act(self) -> None:
        self._choose()
        if self._settings.epsilon:
            self._explore.run()
            at_random = self._generator.random(self._env.number) < self._settings.epsilon
            self._env.action[at_random] = self._explore.outputs[0][at_random]
