"""Compares a compiled Cell with eager MindSpore: every output, and every write to a Parameter."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_core import MsrlError
from msrl_core.arrays import Array
from msrl_core.engine import leaves
from msrl_engine_mindspore.graph import first_line
from msrl_engine_mindspore.randomness import Noise
from msrl_engine_mindspore.reference import Observed, Reference, types_of
from msrl_engine_mindspore.trials import SIGNED, TAME, Trial

Candidate = Callable[[Trial], Any]
"""Runs the compiled Cell on a trial's inputs and noise, and returns an array or a tuple of them."""

_TOLERANCE = 1e-3  # MindSpore's own tanh is wrong by 1e-4
_FEW_RESULTS, _MANY_INPUTS = 16, 1 << 18
_RETRIES = 3


class EagerOnlyError(MsrlError):
    """Only eager MindSpore runs a Cell as it is written. The message is a clause that says why."""

    def __init__(self, reason: str, advice: str = "simplify it as 'Writing an update' in docs/engines.md says") -> None:
        super().__init__(reason)
        self.advice = advice


def find_difference(reference: Reference, candidate: Candidate, noise: Sequence[Noise] = ()) -> str | None:
    """Return the name of a result in which `candidate`, which draws `noise`, differs from the reference, or None."""
    first = reference.probe()
    if collections.Counter(first.noise) != collections.Counter(noise):
        return "its random numbers"
    # A few actions can agree by chance, and large batches are slow in eager MindSpore.
    results = [*_arrays(first.returned), *_changed(first, reference.accepted_trial())]
    seeds = range(1 if sum(map(np.size, results)) >= _FEW_RESULTS else 4)
    large = sum(leaf.size for leaf in leaves(reference.inputs)) > _MANY_INPUTS
    for kind in (SIGNED, TAME):
        verdicts = [_compare_trial(reference, candidate, kind, seed) for seed in seeds]
        # One trial can fall on a tie or a kink, where rounding decides. A fault shows again.
        retries = (_compare_trial(reference, candidate, kind, len(seeds) + retry) for retry in range(_RETRIES))
        differences = [verdict for verdict in verdicts if verdict]
        if len(differences) > 1 or (differences and any(retries)):
            return differences[0]
        if large and None not in verdicts:
            break
    return None


def _compare_trial(reference: Reference, candidate: Candidate, kind: str, seed: int) -> str | None:
    """Return what differs in one trial, "" if nothing does, or None if its inputs do not suit the Cell."""
    try:
        trial, expected = reference.observe(kind, seed, reference.modes)
    except Exception:
        return None
    try:
        got = Observed(*reference.run_in(trial, lambda: candidate(trial)))
    except Exception as error:  # It is not tried again: after one failure, `ms.jit` can abort the process.
        raise EagerOnlyError(f"compiled, it fails ({first_line(error)})") from error
    if types_of(got.returned) != types_of(expected.returned):
        return "the shapes or types of its outputs"
    outputs = len(_arrays(got.returned))
    names = [*(f"output {i}" for i in range(outputs)), *(f"the Parameter {p.name!r}" for p in reference.parameters)]
    results = list(zip(names, _results(got), _results(expected), [0] * outputs + trial.parameters, strict=True))
    # MindSpore's ReLU and comparisons turn a NaN into a number, where another engine may keep it.
    if kind == SIGNED and any(np.isnan(array).any() for _, *pair, _ in results for array in pair):
        return None
    if not any(_differs(*result[1:]) for result in results):
        return ""
    jittered = trial.jittered()
    nearby = _results(reference.attempt(jittered))
    starts = [*[0] * outputs, *jittered.parameters]
    for (name, ours, theirs, before), near, start in zip(results, nearby, starts, strict=True):
        if _differs(ours, theirs, before, near - start + before if near.dtype.kind == "f" else near):
            return name
    return ""


def _differs(got: Array, expected: Array, before: Any, nearby: Array | None = None) -> bool:
    """`nearby` is what was expected of a jittered trial. How far that is off tells what rounding can do."""
    if np.array_equal(got, expected):
        return False
    if expected.dtype.kind != "f":
        return bool(((got != expected) & (True if nearby is None else nearby == expected)).any())
    with np.errstate(all="ignore"):
        change = np.nan_to_num(np.abs(expected - before), nan=0, posinf=0)
        typical = np.median(change[change > 0]) if change.any() else 0
        rounding = 4 * np.finfo(expected.dtype).eps * np.nan_to_num(np.abs(expected), nan=0, posinf=0)
        allowed = _TOLERANCE * (change + typical) + rounding + 1e-12
        if nearby is not None:
            spread = np.nan_to_num(np.abs(nearby - expected), nan=0, posinf=0)
            allowed += 4 * (spread + np.sqrt(np.square(spread, dtype=float).mean())) + 1e-7
        return bool((np.abs(got - expected) > allowed).any())


def _arrays(returned: Any) -> tuple[Array, ...]:
    return returned if isinstance(returned, tuple) else (returned,)


def _results(observed: Observed) -> list[Array]:
    return [*_arrays(observed.returned), *observed.written]


def _changed(observed: Observed, trial: Trial) -> list[Array]:
    pairs = zip(observed.written, trial.parameters, strict=True)
    return [after for after, before in pairs if not np.array_equal(after, before)]
