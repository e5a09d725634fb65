"""Decides where each buffer lives.

While a tape computes, inputs and Parameters keep their old values, and every result has a buffer of its own. Copies at
the end deliver the results. That is correct whatever overlaps; the copies that nothing depends on are then removed.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.kernels import Call
from msrl_core.memory import require_memory
from msrl_engine_cpu.fusion import fuse, needed
from msrl_engine_cpu.program import Program, Step
from msrl_engine_cpu.tape import assemble
from msrl_engine_cpu.view import Buffer, View

_LINE = 64


def build(program: Program, results: Sequence[tuple[Array, View]]) -> Call:
    """Return the tape that computes each view into its array."""
    _deliver(program, results)
    steps = _write_in_place(fuse(needed(program.steps)))
    arena = _allocate(steps)
    return assemble([stage for step in steps for stage in step.expand(step)], keep=(arena, steps))


def _deliver(program: Program, results: Sequence[tuple[Array, View]]) -> None:
    """End the program by copying each view to its array."""
    targets = [program.external(array.reshape(view.shape)) for array, view in results]
    sources = []
    for _, view in results:
        source = view
        if any(_overlap(view.buffer, target.buffer) for target in targets):
            source = program.empty(view.shape, view.dtype)
            program.copy(source, view)
        sources.append(source)
    for target, source in zip(targets, sources, strict=True):
        program.copy(target, source)


def _write_in_place(steps: Sequence[Step]) -> list[Step]:
    """Remove each final copy whose source can be computed straight into its target."""
    first, last = _lifetimes(steps)
    outside = [buffer for buffer in last if buffer.memory is not None and not buffer.constant]
    kept = []
    for step in steps:
        target, source = step.outputs[0].buffer, step.inputs[0]
        if step.formula == "copy" and target.memory is not None and source.buffer.memory is None and source.whole:
            start = first[source.buffer]
            rivals = [other for other in outside if other is not target and _overlap(other, target)]
            if all(
                last[other] < start
                or (last[other] == start and _may_overwrite(steps[start], source.buffer, other, target.address))
                for other in rivals
            ):
                source.buffer.memory, source.buffer.address = target.memory, target.address
                outside.append(source.buffer)
                continue
        kept.append(step)
    return kept


def _allocate(steps: Sequence[Step]) -> Array:
    """Place the other buffers in an arena, and return it. The memory freed last is reused first: it is still cached."""
    first, last = _lifetimes(steps)
    free: dict[int, list[int]] = defaultdict(list)
    places: dict[Buffer, int] = {}
    top = 0
    for index, step in enumerate(steps):
        used = dict.fromkeys(view.buffer for view in step.inputs + step.outputs if view.buffer.memory is None)
        ending = [buffer for buffer in used if last[buffer] == index]
        for buffer in (buffer for buffer in used if first[buffer] == index):
            donors = (old for old in ending if first[old] < index and old.size == buffer.size)
            if donor := next((old for old in donors if _may_overwrite(step, buffer, old, old.address)), None):
                ending.remove(donor)
                places[buffer] = places[donor]
            elif free[_rounded(buffer)]:
                places[buffer] = free[_rounded(buffer)].pop()
            else:
                places[buffer], top = top, top + _rounded(buffer)
        for buffer in ending:
            free[_rounded(buffer)].append(places[buffer])
    require_memory(top, "A batch of this size, in these networks,", "Make the batch or the layers smaller.")
    arena = zeros(top, np.uint8)
    for buffer, place in places.items():
        buffer.address = arena.ctypes.data + place
    return arena


def _rounded(buffer: Buffer) -> int:
    return -(-buffer.size // _LINE) * _LINE


def _lifetimes(steps: Sequence[Step]) -> tuple[dict[Buffer, int], dict[Buffer, int]]:
    uses = [(view.buffer, index) for index, step in enumerate(steps) for view in step.inputs + step.outputs]
    return dict(reversed(uses)), dict(uses)


def _overlap(a: Buffer, b: Buffer) -> bool:
    placed = a.memory is not None and b.memory is not None
    return placed and a.address < b.address + b.size and b.address < a.address + a.size


def _may_overwrite(step: Step, new: Buffer, old: Buffer, address: int) -> bool:
    """Whether `new`, put at `address`, gets each element just after the step has read that same element of `old`."""
    written = next(view for view in step.outputs if view.buffer is new)
    layout = (address, written.itemsize, written.strides)
    aligned = all((view.address, view.itemsize, view.strides) == layout for view in step.inputs if view.buffer is old)
    return (
        step.formula is not None and written.whole and aligned and all(view.buffer is not old for view in step.outputs)
    )
