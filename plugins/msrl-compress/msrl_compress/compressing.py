"""Compresses a run's agent into a new run, and measures both."""

import math
import statistics
import timeit
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import attrs
import numpy as np

import msrl_core
from msrl_compress import storage
from msrl_compress.exporting import UnsupportedError, agent_overrides, build, guarded_policy
from msrl_compress.methods import read_chain
from msrl_compress.methods.base import Method, Trained
from msrl_compress.policies import DistillationData
from msrl_compress.visits import COPIES, answers, joined, random_states, visit
from msrl_core import InputError, MsrlError, Run
from msrl_core.api import Overrides
from msrl_core.arrays import Array
from msrl_core.engine import leaves
from msrl_core.environment import BatchedEnvironment
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_core.seeding import derive_seed
from msrl_core.state.files import atomic_write
from msrl_envs_common.packing import unpacked
from msrl_evaluation.agents import BoundAgent, View
from msrl_runs.config.layers import Table
from msrl_runs.directory import creating, write_json
from msrl_runs.loading import load
from msrl_runs.scoring import has_environment, observation_source

_HELD_OUT = 2000


@attrs.frozen
class Measures:
    """One agent's figures.

    Attributes:
        format: That of the export: `onnx`, unless the network can only be written as `mindir`.
        checkpoint_bytes: The size of the checkpoint's policy file. The original's has its critics and targets too.
        latency: The seconds that the export takes for one observation.
        agreement: The share of discrete actions that are the original's, on states that no method has seen.
        action_error: The mean distance of continuous actions from the original's.
        return_error: The standard error of `mean_return`. Both are None if there is no environment.
        leaf_errors: `action_error` for each continuous leaf, by its name in an export, since their units may differ.
    """

    format: str
    export_bytes: int
    checkpoint_bytes: int
    latency: float
    agreement: float | None
    action_error: float | None
    mean_return: float | None
    return_error: float | None
    leaf_errors: Mapping[str, float]


@attrs.frozen
class Compression:
    """The new run, with the figures of the original agent and of the compressed one."""

    run: Run
    before: Measures
    after: Measures


def compress(
    run: RunPath,
    methods: Iterable[str | Mapping[str, Any]],
    out: RunPath | None = None,
    overrides: Overrides = (),
    *,
    checkpoint: str = "best",
    states: int = 20_000,
    episodes: int = 20,
    seed: int = 0,
) -> Compression:
    """Compress a run's agent with each of `methods` in turn, and write the result as a new run.

    Args:
        run: The run's directory, which is only read.
        methods: Names, or tables such as `{"type": "prune", "amount": 0.9}`.
        out: The new run's directory. By default the original's, with `-compressed` added.
        overrides: Changes to `env`, or without one to `data`, and those that `msrl_core.load` takes.
        checkpoint: As in `msrl_core.load`.
        states: How many visited states to calibrate and train on.
        episodes: How many episodes score each agent. They are those of `msrl eval` with the same seed.
        seed: The random seed of the states, the training and the episodes.
    """
    source, chain, changes = Run(run), read_chain(methods), agent_overrides(overrides)
    if states < 2 or episodes < 2 or seed < 0:
        raise InputError("states and episodes must each be at least 2, and seed at least 0.")
    teacher, student, trial = (load(source, changes, checkpoint=checkpoint) for _ in range(3))
    target = Run(_destination(source, out))  # the environment may change the working directory
    _rehearse(chain, trial, teacher)
    with closing(observation_source(source, changes, COPIES)) as env:
        held_out = visit(teacher, env, _HELD_OUT, derive_seed(seed, "held out"))
        _apply(chain, student, teacher, env, states, seed)
    with creating(), atomic_write(target.path) as folder:
        folder.mkdir(parents=True)
        draft = Run(folder)
        storage.save(student, source, source.checkpoints.find(checkpoint).steps, draft)
        reloaded = load(draft, changes)
        if not all(map(np.array_equal, _actions(reloaded, held_out), _actions(student, held_out))):
            raise MsrlError(
                "The compressed agent acts differently once loaded. Keep its state in Parameters of its Cells."
            )
        scoring = {"episodes": episodes, "seed": seed}
        original = _actions(teacher, held_out)
        before = _measure(teacher, source, checkpoint, changes, held_out, original, scoring)
        after = _measure(reloaded, draft, "best", changes, held_out, original, scoring)
        record = {"methods": [{"type": method.name, **attrs.asdict(method)} for method in chain], "states": states}
        figures = {"before": attrs.asdict(before), "after": attrs.asdict(after)}
        write_json(draft, "compression.json", record | scoring | figures)
    return Compression(target, before, after)


def _destination(source: Run, out: RunPath | None) -> Path:
    named = source.directory if source.directory.name not in ("", "..") else source.directory.resolve()
    target = Path(out or named.with_name(f"{named.name}-compressed"))
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(f"{target} exists already, and is never overwritten. Choose another --out.")
    if target.resolve().is_relative_to(source.directory.resolve()):
        raise InputError(f"{target} is inside the original run, which is never changed. Choose another --out.")
    return target


def _rehearse(chain: Sequence[Method], trial: BoundAgent, teacher: BoundAgent) -> None:
    """Go through the chain on a few random states with no training, to find a method that does not fit."""
    data = DistillationData(trial, teacher, seed=0, trains=False)
    data.use(random_states(teacher, 16))
    for method in chain:
        (attrs.evolve(method, steps=0) if isinstance(method, Trained) else method).apply(data.networks)


def _apply(
    chain: Sequence[Method], student: BoundAgent, teacher: BoundAgent, env: BatchedEnvironment, states: int, seed: int
) -> None:
    data = DistillationData(student, teacher, seed, trains=any(isinstance(method, Trained) for method in chain))
    visited = visit(teacher, env, states, derive_seed(seed, "teacher"))
    data.use(visited)
    for number, method in enumerate(chain):
        log.info("Applying %s, on %s states.", method.name, f"{len(visited.observation[0]):,}")
        changed = method.apply(data.networks)
        if isinstance(method, Trained) and method.steps:
            # Its errors lead it to states that the teacher never sees: Ross et al. 2011, arXiv:1011.0686.
            own = visit(student, env, states // 2, derive_seed(seed, f"student {number}"))
            visited = View(*joined([visited, own]))
            data.use(visited)
            for network in changed:
                network.fit(math.ceil(method.steps / 2), method.learning_rate / 2)


def _actions(agent: BoundAgent, view: View) -> list[Array]:
    return answers(agent, view)[: len(unpacked(agent.spaces.action).leaf_spaces)]


def _measure(
    agent: BoundAgent,
    run: Run,
    checkpoint: str,
    changes: Table,
    view: View,
    original: list[Array],
    scoring: dict[str, Any],
) -> Measures:
    policy, signature = guarded_policy(agent)
    try:
        format, (content, call, _) = "onnx", build("onnx", policy, view, signature)
    except UnsupportedError:
        format, (content, call, _) = "mindir", build("mindir", policy, view, signature)
    one, equal, distances = [leaf[:1] for leaf in leaves(view)], [], {}
    parts = zip(
        signature.outputs, unpacked(agent.spaces.action).leaf_spaces, _actions(agent, view), original, strict=False
    )
    for name, space, ours, theirs in parts:
        if space.is_discrete:
            equal.append(ours == theirs)
        else:
            distances[name] = np.abs(ours - theirs)
    played = {key: table for key, table in changes.items() if key != "data"}
    returns = (
        has_environment(run, changes) and msrl_core.evaluate(run, played, checkpoint=checkpoint, **scoring).returns
    )
    return Measures(
        format,
        len(content),
        (run.checkpoints.find(checkpoint).path / "policy.safetensors").stat().st_size,
        min(timeit.repeat(lambda: call(one), number=10, repeat=30)) / 10,
        _mean(equal),
        _mean([*distances.values()]),
        statistics.fmean(returns) if returns else None,
        statistics.stdev(returns) / math.sqrt(len(returns)) if returns else None,
        {name: float(distance.mean()) for name, distance in distances.items()},
    )


def _mean(parts: Sequence[Array]) -> float | None:
    return float(np.concatenate(parts, axis=None).mean()) if parts else None
