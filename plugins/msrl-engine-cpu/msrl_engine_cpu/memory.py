"""Decides where each buffer lives.

While a tape computes, inputs and Parameters keep their old values, and every result has a buffer of its own. Copies at
the end deliver the results. That is correct whatever overlaps; the copies that nothing depends on are then removed.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.kernels import Call
from msrl_core.system.memory import require_memory
from msrl_engine_cpu.branches import Phase, find_phases
from msrl_engine_cpu.checks import checks_first, last_check
from msrl_engine_cpu.fusion import fuse, needed
from msrl_engine_cpu.products import Product
from msrl_engine_cpu.program import Instruction, Program
from msrl_engine_cpu.tape import Phases, assemble
from msrl_engine_cpu.threads import thread_count
from msrl_engine_cpu.view import Storage, StridedView

_LINE = 64


class Layout(NamedTuple):
    """Steps in the order in which they run, and the memory of the buffers that have none of their own."""

    arena: Array
    phases: list[Phase]


def build(program: Program, results: Sequence[tuple[Array, StridedView]]) -> Call:
    """Return the tape that computes each view into its array."""
    targets = deliver(program, results)
    layout = lay_out(checks_first(fuse(needed(program.steps))), targets)
    return assemble(expand(layout.phases), keep=layout)


def lay_out(steps: Sequence[Instruction], targets: Sequence[Storage]) -> Layout:
    """Deal the steps to the cores, and give every buffer an address. `targets` are what `deliver` returned."""
    kept = _write_in_place(steps, targets)
    _place([[kept]])  # refuses what cannot fit, before weighing such steps fills the memory with their tasks
    phases = find_phases(kept, thread_count())
    places, size = _place(phases)
    arena = zeros(size, np.uint8)
    for buffer, place in places.items():
        buffer.address = arena.ctypes.data + place
    return Layout(arena, phases)


def expand(phases: Sequence[Phase]) -> Phases:
    """Return the tasks of each step, for the addresses that its buffers have now."""
    return [[[stage for step in steps for stage in step.expand(step)] for steps in phase] for phase in phases]


def deliver(program: Program, results: Sequence[tuple[Array, StridedView]]) -> list[Storage]:
    """End the program by copying each view to its array, and return the buffers of those arrays."""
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
    return [target.buffer for target in targets]


def _write_in_place(steps: Sequence[Instruction], targets: Sequence[Storage]) -> list[Instruction]:
    """Remove each final copy whose source can be computed straight into its target."""
    first, last = _lifetimes(steps)
    outside = [buffer for buffer in last if buffer.memory is not None and not buffer.constant]
    kept, checked = [], last_check(steps)
    for step in steps:
        source = step.inputs[0]
        delivers = step.formula == "copy" and step.outputs[0].buffer in targets
        if delivers and source.buffer.memory is None and source.whole:
            target, start = step.outputs[0].buffer, first[source.buffer]
            rivals = [other for other in outside if other is not target and _overlap(other, target)]
            if start > checked and all(
                last[other] < start
                or (last[other] == start and _may_overwrite(steps[start], source.buffer, other, target.address))
                for other in rivals
            ):
                source.buffer.memory, source.buffer.address = target.memory, target.address
                outside.append(source.buffer)
                continue
        kept.append(step)
    return kept


def _place(phases: Sequence[Phase]) -> tuple[dict[Storage, int], int]:
    """Return where the other buffers lie in an arena, and its size.

    Each side of a phase reuses only memory of its own, and first what it freed last, which is still cached. A buffer
    that both sides read is free once both have finished.
    """
    first, last = _lifetimes([step for phase in phases for steps in phase for step in steps])
    free: dict[tuple[int, int], list[int]] = defaultdict(list)
    places: dict[Storage, int] = {}
    top, index = 0, itertools.count()
    for phase in phases:
        sides = [dict.fromkeys(buffer for step in steps for buffer in _in_arena(step)) for steps in phase]
        shared, late = sides[0].keys() & sides[1].keys() if len(sides) > 1 else set(), []
        for side, steps in enumerate(phase):
            for step, now in zip(steps, index, strict=False):
                ending = [buffer for buffer in _in_arena(step) if last[buffer] == now]
                late += [buffer for buffer in ending if buffer in shared]
                ending = [buffer for buffer in ending if buffer not in shared]
                for buffer in (buffer for buffer in _in_arena(step) if first[buffer] == now):
                    donors = (old for old in ending if first[old] < now and old.size == buffer.size)
                    if donor := next((old for old in donors if _may_overwrite(step, buffer, old, old.address)), None):
                        ending.remove(donor)
                        places[buffer] = places[donor]
                    elif spare := free[side, rounded(buffer)]:
                        places[buffer] = spare.pop()
                    else:
                        places[buffer], top = top, top + rounded(buffer)
                for buffer in ending:
                    free[side, rounded(buffer)].append(places[buffer])
        for buffer in late:
            free[0, rounded(buffer)].insert(0, places[buffer])
    require_memory(top, "A batch of this size, in these networks,", "Make the batch or the layers smaller.")
    return places, top


def _in_arena(step: Instruction) -> list[Storage]:
    return list(dict.fromkeys(view.buffer for view in step.inputs + step.outputs if view.buffer.memory is None))


def rounded(buffer: Storage) -> int:
    """Return its size in bytes, as whole cache lines."""
    return -(-buffer.size // _LINE) * _LINE


def _lifetimes(steps: Sequence[Instruction]) -> tuple[dict[Storage, int], dict[Storage, int]]:
    uses = [(view.buffer, index) for index, step in enumerate(steps) for view in step.inputs + step.outputs]
    return dict(reversed(uses)), dict(uses)


def _overlap(a: Storage, b: Storage) -> bool:
    placed = a.memory is not None and b.memory is not None
    return placed and a.address < b.address + b.size and b.address < a.address + a.size


def _may_overwrite(step: Instruction, new: Storage, old: Storage, address: int) -> bool:
    """Whether `new`, put at `address`, gets each element just after the step has read that same element of `old`."""
    written = next(view for view in step.outputs if view.buffer is new)
    layout = (address, written.itemsize, written.strides)
    aligned = all((view.address, view.itemsize, view.strides) == layout for view in step.inputs if view.buffer is old)
    in_order = step.formula is not None or (
        isinstance(step.option, Product) and [view.buffer is old for view in step.inputs] == [False, False, True, False]
    )  # a product reads each tile of its addend, and only that, before it writes the tile
    return in_order and written.whole and aligned and all(view.buffer is not old for view in step.outputs)
