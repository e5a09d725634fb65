"""The engine that uses MindSpore's own compiler, and the base of those that run its exported graphs."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mindspore as ms

from msrl_cache.collector import collector_paused
from msrl_core import MsrlError
from msrl_core.arrays import Array
from msrl_core.engine import Bound, Input, leaves
from msrl_core.notices import log
from msrl_engine_mindspore.binding import Binding, Compiled
from msrl_engine_mindspore.eager import EagerEngine, bind_eagerly, bind_function
from msrl_engine_mindspore.graph import NoGraphError, describe, entry_point, first_line
from msrl_engine_mindspore.guard import guarded_function
from msrl_engine_mindspore.modes import in_modes
from msrl_engine_mindspore.outputs import check_inputs
from msrl_engine_mindspore.parameters import numbered, on_cpu
from msrl_engine_mindspore.patches import EXACT_TANH, JIT_FIXES, compiler_fixes, patched
from msrl_engine_mindspore.reference import Reference, call_on_arrays, types_of
from msrl_engine_mindspore.settings import using_mindspore
from msrl_engine_mindspore.verification import EagerOnlyError, find_difference

_SLOWDOWNS = {"mindspore": "4 to 60", "eager": "4 to 240"}  # from `python -m benchmarks.networks --engines`
_UNSAVED_NOISE = "ms.jit would draw its random numbers from generators that cannot be saved"


class JitEngine(EagerEngine):
    """Runs Cells with `ms.jit`, on the device that MindSpore is set to, once they agree with eager MindSpore.

    A Cell that does not runs eagerly. `name` then gains `+eager`.
    """

    name, priority = "mindspore", 0

    def bind(self, cell: Any, *inputs: Input, into: Sequence[Array | None] = ()) -> Bound:
        check_inputs(inputs)
        compile_, attempt = partial(self._compile, cell, inputs), partial(self._attempt, cell, inputs)
        with using_mindspore():
            return self.diagnosis.add(Binding(cell, inputs, compile_, attempt)).start(into)

    def compile_verified(self, cell: Any, inputs: Sequence[Input], into: Sequence[Array | None]) -> Compiled:
        """Bind `cell` in this engine's own way. Raise `NoGraphError` to leave it to `ms.jit`, or `EagerOnlyError`."""
        return compile_with_jit(Reference(cell, inputs), into)

    def _note_fallback(self, cell: Any, engine: str, error: NoGraphError | EagerOnlyError) -> None:
        """Say once that `cell` runs on a slower engine, and add that to `name`."""
        own, *others = self.name.split("+")
        self.name = "+".join([own, *sorted({*others, engine}, reverse=True)])
        self.say_once(
            f"{describe(cell)} runs on the slower {engine} engine, because {error}. There a typical network takes "
            f"{_SLOWDOWNS[engine]} times as long as on the cpu engine's tape. To avoid that, {error.advice}."
        )

    def say_once(self, notice: str) -> None:
        """Log a warning, unless this engine already has."""
        if notice not in (said := vars(self).setdefault("_notices", set())):
            said.add(notice)
            log.warning(notice)

    @collector_paused
    def _compile(self, cell: Any, inputs: Sequence[Input], into: Sequence[Array | None], reason: Any) -> Compiled:
        try:
            if reason is None:
                return self._compile_or_jit(cell, inputs, into)
            raise EagerOnlyError(reason, "pass that value as an input, or keep it in a Parameter")
        except EagerOnlyError as error:
            cause = error
        compiled = bind_eagerly(self, Reference(cell, inputs), into)  # a Cell that is simply wrong fails here
        self._note_fallback(cell, "eager", cause)
        return compiled

    def _compile_or_jit(self, cell: Any, inputs: Sequence[Input], into: Sequence[Array | None]) -> Compiled:
        try:
            return self.compile_verified(cell, inputs, into)
        except NoGraphError as error:
            cause = error
        reference = Reference(cell, inputs)
        if reference.probe().noise and not (reference.probe().branched or reference.probe().changed):
            raise EagerOnlyError(f"{cause}, and {_UNSAVED_NOISE}", cause.advice)
        compiled = compile_with_jit(reference, into)
        self._note_fallback(cell, "mindspore", cause)
        return compiled

    def _attempt(self, cell: Any, inputs: Sequence[Input], into: Sequence[Array | None]) -> Compiled | None:
        try:
            return self.compile_verified(cell, inputs, into)
        except Exception:  # the Cell may use a value as only a Python number can be used
            return None


def compile_with_jit(reference: Reference, into: Sequence[Array | None]) -> Compiled:
    """Bind a Cell with `ms.jit`, or raise `EagerOnlyError`."""
    observed = reference.probe()
    check_stateless(reference)
    if observed.branched:  # no trial can be sure to take every branch
        raise EagerOnlyError("it branches or loops on the value of a tensor", "choose with ops.where")
    if observed.noise:
        raise EagerOnlyError(_UNSAVED_NOISE, "use the cpu engine, or pass the noise as an input")

    def build(in_place: bool) -> tuple[Compiled, str | None]:
        call = partial(call_on_arrays, ms.jit(entry_point(reference.cell, reference.inputs)[0]))
        fixes = patched([*JIT_FIXES, *EXACT_TANH * on_cpu()])
        with reference.state_kept(), numbered(reference.parameters), in_modes(reference.modes), fixes:
            try:
                with compiler_fixes(in_place) as functions:
                    trial = reference.accepted_trial()
                    returned, _ = reference.run_in(trial, lambda: call(trial.arrays))
            except Exception as error:  # the compiler raises every kind
                raise EagerOnlyError(f"MindSpore cannot compile it ({first_line(error)})") from error
        guarded = guarded_function(call, reference)
        compiled = Compiled(bind_function(guarded, leaves(reference.inputs), types_of(returned), into), functions)
        return compiled, find_difference(reference, lambda trial: call(trial.arrays))

    return first_that_agrees(build)


def check_stateless(reference: Reference) -> None:
    """Raise `EagerOnlyError` if a call of the Cell changes Python's state."""
    if changed := reference.probe().changed:
        advice = "keep counters in Parameters, and draw noise with ops"
        raise EagerOnlyError(f"each call changes {changed[0]}, which a compiled graph cannot do", advice)


def first_that_agrees(build: Callable[[bool], tuple[Compiled, str | None]]) -> Compiled:
    """Compile with each meaning of `+=` in turn. `build` also returns where the result differs from eager's."""
    compiled, difference = build(False)
    if difference is None:
        return compiled
    with contextlib.suppress(MsrlError):
        compiled, other = build(True)
        if other is None:
            return compiled
    raise EagerOnlyError(f"compiled, it differs from eager MindSpore in {difference}")
