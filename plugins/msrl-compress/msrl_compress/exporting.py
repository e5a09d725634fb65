"""Writes an agent or a Cell as one file, after checking that the file gives the same results."""

import os
import pkgutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from mindspore import nn

from msrl_compress.formats import Draft, Signature
from msrl_compress.guard import STATUSES, Guarded
from msrl_compress.network import as_inputs
from msrl_compress.visits import COPIES, agreement, answers, chunks, random_states, visit
from msrl_core import InputError, MsrlError, Run
from msrl_core.api import Overrides
from msrl_core.arrays import Array
from msrl_core.engine import Input, leaves
from msrl_core.environment import Space
from msrl_core.errors import suggest
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_core.state.files import atomic_write
from msrl_engine_cpu.engine import CpuEngine
from msrl_envs_common.packing import unpacked
from msrl_evaluation.agents import BoundAgent
from msrl_evaluation.inputs import named_leaves
from msrl_runs.config.layers import Table, read_layers
from msrl_runs.loading import load
from msrl_runs.scoring import observation_source

FORMATS = {"onnx": ".onnx", "mindir": ".mindir", "c": ".h"}
"""The suffix of each format."""
PROBABILITIES = "probabilities"
"""The output of an agent whose `predict` samples by default. A file draws no random numbers itself."""
TOLERANCE = 1e-4
"""How far a continuous output may be off, as a share of its own feature's scale."""
_LEAST_SCALE = 0.01  # of the largest feature, or of 1: a feature near 0 still carries the rounding of what feeds it
_TIES = 1e-3  # the share of discrete outputs that rounding may tip the other way


class UnsupportedError(InputError):
    """The network cannot be written in this format."""


@attrs.frozen
class Export:
    """A file that was written, and how it did on the states that it was checked on.

    Attributes:
        inputs: The names of its inputs, in order.
        agreement: The share of discrete outputs that were equal, if it has any.
        error: The greatest difference in a continuous output, if it has any.
    """

    path: Path
    size: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    states: int
    agreement: float | None
    error: float | None


def export(
    run: RunPath,
    out: RunPath | None = None,
    overrides: Overrides = (),
    *,
    format: str | None = None,
    checkpoint: str = "best",
    states: int = 1000,
    overwrite: bool = False,
) -> Export:
    """Write a run's deterministic policy as one file, from raw observations to the environment's actions.

    Args:
        run: The run's directory.
        out: The file. By default `policy.onnx`, `policy.mindir` or `policy.h`.
        overrides: Changes to `env`, or without one to `data`, and those that `msrl_core.load` takes.
        format: `onnx`, `mindir` or `c`. By default that of the file's suffix, or else `onnx`.
        checkpoint: As in `msrl_core.load`.
        states: How many visited states to check the file on.
        overwrite: Whether it may replace a file.
    """
    path, format = _destination(out, format, overwrite)
    run, place = Run(run), Run(path)  # the environment may change the working directory
    if states < 1:
        raise InputError(f"states is {states}. Check the file on at least 1.")
    changes = agent_overrides(overrides)
    agent = load(run, changes, checkpoint=checkpoint)
    policy, signature = guarded_policy(agent, path.stem, status=format == "c")
    try:
        env = observation_source(run, changes, COPIES)
    except InputError as error:
        if changes.keys() & {"env", "data"}:
            raise
        log.warning("The file is checked on random states, for lack of an environment or data. %s", error)
        view = random_states(agent, states)
    else:
        with closing(env):
            view = visit(agent, env, states, seed=0)
    expected = answers(agent, view)
    scales = [*map(_action_scale, unpacked(agent.spaces.action).leaf_spaces), *[1.0] * bool(agent.memory_size)]
    if PROBABILITIES in signature.outputs:
        observation, index = (
            agent.spaces.observation.assemble(iter(view.observation)),
            signature.outputs.index(PROBABILITIES),
        )
        expected.insert(index, agent.probabilities(observation, view.mask, view.memory))
        scales.insert(index, 1.0)
    return _write(place.directory, build(format, policy, view, signature), signature, view, expected, scales)


def export_cell(
    cell: nn.Cell, inputs: Any, out: RunPath, *, format: str | None = None, overwrite: bool = False
) -> Export:
    """Write any Cell as `export` does, checked on `inputs`: an array of samples, or a tuple with one per argument."""
    path, format = _destination(out, format, overwrite)
    arrays, training = as_inputs(inputs), cell.training
    try:
        expected = _run_all(_listed(CpuEngine().compile(cell.set_train(False))), arrays)
    finally:
        cell.set_train(training)
    scales = [_LEAST_SCALE * min(1.0, float(np.abs(output.astype(float)).max())) for output in expected]
    signature = Signature(path.stem, _numbered("input", arrays), _numbered("output", expected))
    return _write(path, build(format, cell, arrays, signature), signature, arrays, expected, scales)


def agent_overrides(overrides: Overrides) -> Table:
    """Return the overrides with which to load an agent. The `cpu` engine's tanh is exact enough to check against."""
    changes = read_layers({}, overrides)
    if unused := changes.keys() - {"env", "data", "algorithm"}:
        raise InputError(f"{min(unused)} has no effect here. Only env.*, data.* and algorithm.* can be overridden.")
    return changes | {"engine": "cpu"}


def guarded_policy(agent: BoundAgent, name: str = "policy", status: bool = False) -> tuple[nn.Cell, Signature]:
    """Return the Cell that an agent's file holds, and the names in that file."""
    spaces, memory = agent.spaces, bool(agent.memory_size)
    seen = [*named_leaves(spaces.observation, "observation")]
    chosen = [*named_leaves(unpacked(spaces.action), "action")]
    inputs = *(key for key, _ in seen), *["mask"] * (spaces.mask is not None), *["memory"] * memory
    samples = agent.samples_in(agent.env_config)
    outputs = *(key for key, _ in chosen), *[PROBABILITIES] * samples, *["next_memory"] * memory
    notes = {key: _describe(space) for key, space in seen + chosen} | {"mask": "true for each legal choice"}
    notes[PROBABILITIES] = "draw the action from these, since an opponent can exploit the likeliest one"
    return Guarded(agent, status), Signature(name, inputs, outputs, notes, STATUSES if status else {})


def build(format: str, cell: nn.Cell, inputs: Sequence[Input], signature: Signature) -> Draft:
    """Return the bytes of a file, with a function that runs them."""
    module = pkgutil.resolve_name(f"msrl_compress.formats.{format}")
    try:
        return module.build(cell, inputs, signature)
    except Exception as error:  # MindSpore and ONNX Runtime raise every kind
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        other = next(name for name in FORMATS if name != format)
        raise UnsupportedError(f"The network cannot be written as {format}: {reason}. Try {other}.") from error


def _destination(out: RunPath | None, format: str | None, overwrite: bool) -> tuple[Path, str]:
    """Return the file and its format."""
    implied = next((name for name, suffix in FORMATS.items() if suffix == Path(out or "").suffix), "onnx")
    format = (format or implied).lower()
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}. {suggest(format, FORMATS)}")
    suffix = FORMATS[format]
    path = Path(out or f"policy{suffix}")
    if path.suffix != suffix:
        raise InputError(
            f"{path} does not end in {suffix}. Name it {path.stem or 'policy'}{suffix}, or give a --format."
        )
    if path.is_dir() or (os.path.lexists(path) and not overwrite):
        raise InputError(f"{path} exists already. Choose another --out, or replace a file with --overwrite.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path.parent} is not a folder that can be written to. Create it, or choose another --out.")
    return path, format


def _write(
    path: Path,
    built: Draft,
    signature: Signature,
    inputs: Sequence[Input],
    expected: list[Array],
    scales: list[Any],
) -> Export:
    """A feature's scale is its largest expected size, or its entry in `scales` if that is more."""
    (content, run, unused), arrays = built, leaves(inputs)
    try:  # the first row goes alone, since a batch of one is a case of its own
        alone, results = _run_all(run, [array[:1] for array in arrays]), _run_all(run, arrays)
    except Exception as failure:
        raise MsrlError(f"{path} is not written, because it fails to run: {failure}") from failure
    if unused:
        expected[-1][:, unused] = alone[-1][:, unused] = results[-1][:, unused] = 0
    shares, errors = [], []
    for name, first, result, wanted, scale in zip(signature.outputs, alone, results, expected, scales, strict=True):
        result[:1] = first
        if result.shape != wanted.shape:
            raise MsrlError(f"{path} is not written: its {name} has shape {result.shape}, not {wanted.shape}.")
        if wanted.dtype.kind == "f":
            error = np.abs(result - wanted).max(0)
            errors.append(float(error.max()))
            off = np.flatnonzero(~(error <= TOLERANCE * np.maximum(np.abs(wanted).max(0), scale)))
            wrong = f"by up to {error.flat[off[0]]:.2g} in feature {off[0]}" if len(off) else ""
        else:
            shares.append(agreement(result, wanted))
            wrong = "" if shares[-1] >= 1 - _TIES else f"in {1 - shares[-1]:.1%} of states"
        if wrong:
            raise MsrlError(
                f"{path} is not written: its {name} differs {wrong}. Check that the network draws no noise, and "
                "treats each member of a batch alone."
            )
    try:
        with atomic_write(path) as draft:
            draft.write_bytes(content)
    except OSError as failure:
        raise MsrlError(f"Cannot write {path}: {failure.strerror}.") from None
    checked = len(arrays[0]), min(shares, default=None), max(errors, default=None)
    return Export(path, len(content), signature.inputs, signature.outputs, *checked)


def _action_scale(space: Any) -> Any:
    """Return half the range of each feature of an action, or 1 if that is less."""
    low, high = (np.asarray(bound, float) for bound in space.boundary)
    return np.minimum(high / 2 - low / 2, 1)


def _describe(space: Space) -> str:
    """Return the range of a space's values, if one range holds for all."""
    low, high = np.unique(space.low), np.unique(space.high - space.is_discrete)
    return f"from {low[0]:g} to {high[0]:g}" if space.is_bounded and len(low) == len(high) == 1 else ""


def _run_all(run: Any, arrays: Sequence[Array]) -> list[Array]:
    return [np.concatenate(column) for column in zip(*map(run, chunks(arrays)), strict=True)]


def _listed(call: Any) -> Any:
    return lambda arrays: results if isinstance(results := call(*arrays), tuple) else (results,)


def _numbered(name: str, items: Sequence[Any]) -> tuple[str, ...]:
    return (name,) if len(items) == 1 else tuple(f"{name}.{index}" for index in range(len(items)))
