"""Computes a formula of all pairs inside the fold that reads it, so that the pairs are never stored.

A quantile loss is such a formula: its operands are small, and only broadcasting makes its steps large.
"""

from collections import defaultdict
from collections.abc import Sequence

from msrl_engine_cpu.kernels import elementwise
from msrl_engine_cpu.kernels.formulas import Expression
from msrl_engine_cpu.kernels.target import LANES
from msrl_engine_cpu.program import Instruction
from msrl_engine_cpu.reductions import expand_columns
from msrl_engine_cpu.tasks import Grid, Tasks, tasks
from msrl_engine_cpu.view import Storage, StridedView

_MOST_INPUTS, _MOST_FORMULAS = 8, 32


def fold_in_registers(steps: Sequence[Instruction], least: int) -> None:
    """Rewrite each such fold of at least `least` elements, unless some other step needs the pairs anyway."""
    readers: dict[Storage, set[Instruction]] = defaultdict(set)
    for step in steps:
        for view in step.inputs:
            readers[view.buffer].add(step)
    folds = (step for step in steps if step.expand is expand_columns and step.inputs[0].dtype == "float32")
    found = {fold: _Formula(fold.inputs[0]) for fold in folds if fold.inputs[0].size >= least}
    found = {fold: formula for fold, formula in found.items() if formula.result}
    covered = set(found).union(*(formula.steps for formula in found.values()))
    for fold, formula in found.items():
        if formula.result and all(readers[step.outputs[0].buffer] <= covered for step in formula.steps):
            fold.expand, fold.option, fold.inputs = _expand, (fold.option, formula.result[0]), tuple(formula.inputs)


class _Formula:
    """The elementwise `steps` that compute a view from broadcast `inputs`. Where there are none, `result` is None."""

    def __init__(self, view: StridedView) -> None:
        self.steps: list[Instruction] = []
        self.inputs: list[StridedView] = []
        self._shape = view.shape
        operand = self._operand(view)
        self.result = operand if isinstance(operand, tuple) and len(self.inputs) <= _MOST_INPUTS else None

    def _operand(self, view: StridedView) -> int | tuple[Expression, str] | None:
        if view.distinct().size < view.size:
            if not (shaped := view.reshaped(self._shape)) or shaped.strides[-1] not in (0, 1):
                return None
            self.inputs += [shaped] * (shaped not in self.inputs)
            return self.inputs.index(shaped)
        step = view.buffer.origin
        if not (view.whole and step and isinstance(step.formula, str) and len(step.outputs) == 1):
            return None
        self.steps.append(step)
        if len(self.steps) > _MOST_FORMULAS:
            return None
        operands = tuple(map(self._operand, step.inputs))
        return None if None in operands else (Expression(step.formula, operands), view.dtype)


def _expand(step: Instruction) -> list[Tasks]:
    (result,), (kind, formula), shape = step.outputs, step.option, step.inputs[0].shape
    grid = Grid(shape, shape[1:])
    inputs = tuple((view.dtype, view.strides[1] != 0, view.strides[2] != 0) for view in step.inputs)
    arguments = grid.extents() + grid.matrices(result, *step.inputs)
    return [tasks((elementwise.fold_formula, kind, formula, inputs), arguments, 5 * step.inputs[0].size / LANES)]
