"""Checks, at a run's first save, that the policy which `load` would give acts as the one being trained."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError, Run, state
from msrl_core.arrays import Array, as_array
from msrl_core.core import MSRL
from msrl_core.notices import log
from msrl_core.state.generators import GENERATORS
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_evaluation.agents import BoundAgent, live_agent
from msrl_runs import unsaved
from msrl_runs.config.run import RunConfig
from msrl_runs.loading import rebuild
from msrl_state import walk
from msrl_state.tracking import nodes

_ROWS = 64


class ReloadCheck(Callback):
    """Gathers observations until something is saved, then loads that and compares its answers with the live ones."""

    def __init__(self, run: Run, config: RunConfig, msrl: MSRL) -> None:
        self._run, self._config, self._msrl = run, config, msrl
        self._seen: list[list[Array]] = []
        self._done = False

    def begin(self, params: CallbackParam) -> None:
        self._start = params.total_steps  # the checkpoint that a run resumes from is no save of its own

    def iteration_begin(self, params: CallbackParam) -> None:
        self._check_if_saved(params)

    def iteration_end(self, params: CallbackParam) -> None:
        if self._done:
            return
        env = self._msrl.collect_environment
        arrays = [*env.observation_space.leaves(env.result.state), env.result.mask]
        self._seen = [*self._seen[-_ROWS:], [array[:_ROWS].copy() for array in arrays if array is not None]]
        self._check_if_saved(params)

    def end(self, params: CallbackParam) -> None:
        if not params.interrupted:
            self._check_if_saved(params)

    def _check_if_saved(self, params: CallbackParam) -> None:
        if self._done or params.total_steps == self._start:
            return
        names = (f"{kind}-{params.total_steps:012d}" for kind in ("step", "best"))
        if saved := [name for name in names if (self._run.checkpoints.folder / name).exists()]:
            self._done = True
            with _undisturbed(self._msrl):
                self._check(saved[0])

    def _check(self, checkpoint: str) -> None:
        try:
            live = live_agent(self._msrl)
        except InputError:  # It has no policy to load.
            return
        given = {"algorithm": {"type": type(self._config.algorithm), **_as_table(self._config.algorithm.config)}}
        keys = [key for key in unsaved.unsaved_keys(self._config) if key.startswith("algorithm.")]
        try:
            networks, loaded = rebuild(self._run, {key: unsaved.lookup(given, key) for key in keys}, checkpoint)
        except Exception as error:  # a user's constructor can raise anything
            log.warning("Training goes on, but `load` will fail on this run's checkpoints: %s", error)
            return
        inputs, causes = _observations(self._seen), _differences(self._msrl.policy_and_network, networks)
        for query in ("action", "probabilities", "q_values") if causes else ("action",):
            try:
                ours = self._answer(live, query, inputs)
            except InputError:  # The algorithm has no such query.
                continue
            share = _share_unequal(ours, self._answer(loaded, query, inputs))
            if share and not _share_unequal(ours, self._answer(live, query, inputs)):  # else it acts at random anyway
                cause = f"These differ: {', '.join(causes[:5])}." if causes else "Their weights and attributes agree."
                raise InputError(
                    f"The policy that `load` rebuilds from {checkpoint} is not the one being trained: its {query} "
                    f"differs on {share:.0%} of {_ROWS} observations. {cause} Keep what the network depends on in its "
                    "own arrays or Parameters, or derive it from its settings. The run is saved, and can be resumed."
                )

    def _answer(self, agent: BoundAgent, query: str, inputs: Sequence[Array]) -> list[Array]:
        view = agent.blank_view(_ROWS)
        masks = () if view.mask is None else (view.mask,)
        for target, rows in zip((*view.observation, *masks), inputs, strict=True):
            target[...] = rows
        with _undisturbed(self._msrl):
            bound = agent.bind(query, view)
            bound.run()
        return [bound.outputs[0].copy(), *([] if view.memory is None else [view.memory])]


def _as_table(value: Any) -> Any:
    if not attrs.has(type(value)):
        return value
    fields = attrs.fields(type(value))
    values = ((field, getattr(value, field.name)) for field in fields)
    return {field.name: member if field.type is Any else _as_table(member) for field, member in values}


def _observations(seen: Sequence[Sequence[Array]]) -> list[Array]:
    """Return the newest observations and masks. Where there are too few, they repeat with noise on their floats."""
    generator, columns = np.random.default_rng(0), []
    for column in zip(*seen, strict=True):
        real = np.concatenate(column)[-_ROWS:]
        rows = real[np.arange(_ROWS) % len(real)]
        if rows.dtype.kind == "f":
            rows[len(real) :] *= generator.normal(1, 1, rows[len(real) :].shape)
        columns.append(rows)
    return columns


def _share_unequal(ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    if [array.shape for array in ours] != [array.shape for array in theirs]:
        return 1.0
    close = (np.isclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=True) for a, b in zip(ours, theirs, strict=True))
    return float(1 - np.all([each.reshape(_ROWS, -1).all(1) for each in close], 0).mean())


def _differences(live: Any, loaded: Any) -> list[str]:
    """Return the paths of the arrays and plain values that the two do not share, shortest first."""
    ours, theirs = _values(live), _values(loaded)
    unequal = (path for path, value in ours.items() if path not in theirs or not _equal(value, theirs[path]))
    return sorted(unequal, key=len)


def _values(networks: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for found in walk.walk(networks):
        if nodes.is_leaf(found.value) and not isinstance(found.value, GENERATORS):
            values[found.path] = as_array(found.value)
        members = walk.members(found.value).items()
        values |= {f"{found.path}.{key}".lstrip("."): each for key, each in members if isinstance(each, walk.SCALARS)}
    return values


def _equal(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and bool(np.all((one == other) | ((one != one) & (other != other))))


@contextlib.contextmanager
def _undisturbed(msrl: MSRL) -> Iterator[None]:
    """Undo what the block does to the live weights and to shared generators, so that training goes on as it would."""
    parts = {"weights": walk.parameters(msrl.policy_and_network), "engine": msrl.engine}
    kept = {name: array.copy() for name, array in state.save(parts).items()}
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        state.restore(parts, kept)
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
