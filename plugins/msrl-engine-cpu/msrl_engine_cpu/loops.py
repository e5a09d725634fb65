"""Cuts a program into a forward and a backward pass, each of which runs once for every step of some sequences.

What the backward pass needs of the forward pass is kept for each step. What depends on Parameters alone, such as a
packed weight, is computed once. A step copies nothing in or out: the addresses in its tape move instead.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_engine_cpu.fusion import fuse, needed
from msrl_engine_cpu.memory import deliver, expand, lay_out, rounded
from msrl_engine_cpu.program import Instruction, Program
from msrl_engine_cpu.tape import Motion, assemble
from msrl_engine_cpu.view import Storage, StridedView
from msrl_engine_mindspore.loops import Passes

_MOST_KEPT = 2**29  # bytes. Beyond that, the caller computes each step again.


def build_loop(
    program: Program, results: Sequence[tuple[Array, StridedView]], sequences: Sequence[Array]
) -> Passes | None:
    """Return the passes of a program that reads and writes the first step of `sequences`, unless they keep too much."""
    targets = deliver(program, results)
    steps = fuse(needed(program.steps))
    varying = _varying(steps, {sequence.ctypes.data for sequence in sequences})
    prepare, looped = _split(steps, lambda buffer: buffer not in varying)
    early = _ancestors(looped, targets[0])
    forward, backward = _split(looped, early.__contains__)
    kept, count = _passed(forward, backward), len(sequences[0])
    if count * sum(map(rounded, kept)) > _MOST_KEPT:
        return None
    for buffer in _passed(prepare, looped):
        _give_memory(buffer, 1)
    moving = [*sequences, *(_give_memory(buffer, count) for buffer in kept)]
    strides = {sequence.ctypes.data: sequence.strides[0] for sequence in moving}
    layout = lay_out(prepare, targets)
    run_prepare = assemble(expand(layout.phases), keep=layout)
    run_forward, run_backward = (_pass(part, targets, strides) for part in (forward, backward))

    def prepare_and_run(taken: range) -> None:
        run_prepare()
        run_forward(taken)

    return Passes(prepare_and_run, run_backward)


def _varying(steps: Sequence[Instruction], addresses: set[int]) -> set[Storage]:
    """Return the buffers that are at these addresses, or that depend on one that is."""
    views = (view for step in steps for view in step.inputs + step.outputs)
    found = {view.buffer for view in views if view.buffer.memory is not None and view.buffer.address in addresses}
    for step in steps:
        if any(view.buffer in found for view in step.inputs):
            found.update(view.buffer for view in step.outputs)
    return found


def _ancestors(steps: Sequence[Instruction], last: Storage) -> set[Storage]:
    found = {last}
    for step in reversed(steps):
        if any(view.buffer in found for view in step.outputs):
            found.update(view.buffer for view in step.inputs + step.outputs)
    return found


def _split(
    steps: Sequence[Instruction], is_early: Callable[[Storage], bool]
) -> tuple[list[Instruction], list[Instruction]]:
    early = [all(is_early(view.buffer) for view in step.outputs) for step in steps]
    return list(itertools.compress(steps, early)), [step for step, flag in zip(steps, early, strict=True) if not flag]


def _passed(earlier: Sequence[Instruction], later: Sequence[Instruction]) -> list[Storage]:
    """Return the buffers of the arena that `earlier` writes and `later` uses."""
    used = {view.buffer for step in later for view in step.inputs + step.outputs}
    written = dict.fromkeys(view.buffer for step in earlier for view in step.outputs)
    return [buffer for buffer in written if buffer in used and buffer.memory is None]


def _give_memory(buffer: Storage, count: int) -> Array:
    buffer.memory = memory = zeros((count, rounded(buffer)), np.uint8)
    buffer.address = memory.ctypes.data
    return memory


def _pass(steps: Sequence[Instruction], targets: Sequence[Storage], strides: dict[int, int]) -> Callable[[range], None]:
    layout, position = lay_out(steps, targets), np.zeros(1, np.int64)
    buffers = {view.buffer for step in steps for view in step.inputs + step.outputs}
    moves = {buffer: strides.get(buffer.address, 0) for buffer in buffers if buffer.memory is not None}
    for buffer, stride in moves.items():
        buffer.address += stride
    second = expand(layout.phases)
    for buffer, stride in moves.items():
        buffer.address -= stride
    run = assemble(expand(layout.phases), keep=layout, motion=Motion(second, position))

    def take(taken: range) -> None:
        for position[0] in taken:
            run()

    return take
