"""Checks that a loss and its gradients are finite, before an update writes anything."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from msrl_engine_cpu.faults import FAULT
from msrl_engine_cpu.kernels import elementwise
from msrl_engine_cpu.kernels.target import LANES
from msrl_engine_cpu.program import Instruction
from msrl_engine_cpu.tasks import Grid, Tasks, tasks
from msrl_engine_cpu.view import Storage, StridedView


def require_finite(x: StridedView, *, squared: bool) -> None:
    """Make the tape stop unless `x` is finite, or its squares are, as an optimiser's second moment needs."""
    x = x.distinct()
    flat = x.program.dense(x.permute(x.memory_order())).reshape(1, -1)
    x.program.steps.append(Instruction(_expand_check, (), (flat,), "squares" if squared else "add"))


def checks_first(steps: Sequence[Instruction]) -> list[Instruction]:
    """Put each check straight after the step that completes its operand, and the steps that no check needs last."""
    waiting: dict[Storage, list[Instruction]] = defaultdict(list)
    for step in steps:
        if not step.outputs:
            waiting[step.inputs[0].buffer].append(step)
    wanted, early, late = set(waiting), list[Instruction](), list[Instruction]()
    for step in (step for step in reversed(steps) if step.outputs):
        if wanted.intersection(view.buffer for view in step.outputs):
            wanted.update(view.buffer for view in step.inputs)
            early += [*(check for view in step.outputs for check in waiting.pop(view.buffer, ())), step]
        else:
            late.append(step)
    return [*itertools.chain(*waiting.values()), *reversed(early), *reversed(late)]


def last_check(steps: Sequence[Instruction]) -> int:
    """Return the position of the last check, or -1. Memory outside the arena is written only after it."""
    return max((index for index, step in enumerate(steps) if not step.outputs), default=-1)


def _expand_check(step: Instruction) -> list[Tasks]:
    (x,) = step.inputs
    grid = Grid.streaming(x.shape)
    arguments = [*grid.extents(), *grid.matrices(x), FAULT.ctypes.data]
    return [tasks((elementwise.check_finite, step.option), arguments, x.size / LANES)]
