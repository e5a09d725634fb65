"""Records the steps that compute a graph, without those that repeat or that constants decide."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import attrs
import numpy as np

from msrl_core.arrays import Array, Shape, zeros
from msrl_engine_cpu.kernels import elementwise, moves
from msrl_engine_cpu.kernels.formulas import FORMULAS, Expression
from msrl_engine_cpu.kernels.target import LANES
from msrl_engine_cpu.tape import assemble
from msrl_engine_cpu.tasks import BLOCK, Grid, Tasks, tasks
from msrl_engine_cpu.view import Storage, StridedView, contiguous_strides, merge_axes

DTYPES = ("float32", "int64", "int32", "int16", "int8", "uint8", "bool")
"""The types that the tape computes with."""

NARROW = LANES // 2
"""Rows shorter than this waste a vector, so a tall matrix of them is computed transposed."""

_SLOW = {
    "exp": 10,
    "expm1": 14,
    "log": 10,
    "log1p": 14,
    "erf": 16,
    "tanh": 8,
    "sigmoid": 12,
    "softplus": 24,
    "adam": 10,
    "lstm": 48,
    "lstm_grad": 16,
}
_Function = TypeVar("_Function", bound=Callable[..., Any])


class UnsupportedError(Exception):
    """The tape cannot run this use of an operator. The message says what it cannot do."""


@attrs.define(eq=False)
class Instruction:
    """Writes `outputs` from `inputs`. Once buffers have addresses, `expand` gives its tasks, in stages.

    A step with no outputs is a check, which may stop the tape.
    """

    expand: Callable[["Instruction"], list[Tasks]]
    outputs: tuple[StridedView, ...]
    inputs: tuple[StridedView, ...]
    option: Any = None

    @property
    def formula(self) -> str | Expression | None:
        """The formula of an elementwise step."""
        return self.option if self.expand is _expand_formula else None


def once(function: _Function) -> _Function:
    """Make a function of a view, and of other hashable arguments, record its steps only the first time."""

    @functools.wraps(function)
    def remembering(*arguments: Any) -> Any:
        first = arguments[0]
        results = (first if isinstance(first, Program) else first.program).results
        key = (function, *arguments)
        if key not in results:
            results[key] = function(*arguments)
        return results[key]

    return cast(_Function, remembering)


class Program:
    """Steps in the order in which they run."""

    def __init__(self) -> None:
        self.steps: list[Instruction] = []
        self.results: dict[Any, Any] = {}

    def empty(self, shape: Shape, dtype: str) -> StridedView:
        """Return a new contiguous tensor for steps to fill."""
        if dtype not in DTYPES:
            raise UnsupportedError(f"tensors of type {dtype}")
        if 0 in shape:
            raise UnsupportedError("empty tensors")
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return StridedView(Storage(self, size), dtype, shape, contiguous_strides(shape))

    def external(self, array: Array) -> StridedView:
        """Return a view of a contiguous array's own memory."""
        view = self.empty(array.shape, array.dtype.name)
        view.buffer.memory, view.buffer.address = array, array.ctypes.data
        return view

    def constant(self, value: Any, dtype: str) -> StridedView:
        """Return a tensor with a known value. One that holds a single value is stored as that value."""
        array = np.asarray(value).astype(dtype)
        content = array.tobytes()
        uniform = array.size > 0 and content == content[: array.itemsize] * array.size
        stored = self.stored(content[: array.itemsize] if uniform else content, dtype)
        return stored.strided(array.shape, [0] * array.ndim if uniform else contiguous_strides(array.shape))

    @once
    def stored(self, content: bytes, dtype: str) -> StridedView:
        """Return a contiguous, constant vector with these bytes."""
        values = np.frombuffer(content, dtype)
        memory = zeros(values.shape, dtype)
        memory[...] = values
        view = self.external(memory)
        view.buffer.constant = True
        return view

    def compute(self, step: Instruction) -> None:
        """Record the one step that fills its outputs, or run it now if its inputs are constant."""
        if not all(view.buffer.constant for view in step.inputs):
            self.steps.append(step)
            step.outputs[0].buffer.origin = step
            return
        for view in step.outputs:
            view.buffer.memory = memory = zeros(view.buffer.size // view.itemsize, view.dtype)
            view.buffer.address, view.buffer.constant = memory.ctypes.data, True
        assemble([[step.expand(step)]])()

    def apply(self, formula: str, *operands: Any, dtype: str | None = None) -> StridedView:
        """Apply a formula to views and numbers, with broadcasting. Numbers take the type of the last view."""
        common = [operand.dtype for operand in operands if isinstance(operand, StridedView)][-1]
        views = [item if isinstance(item, StridedView) else self.constant(item, common) for item in operands]
        dtype = dtype or common
        if any(view.dtype != common for view in views[formula == "where" :]):
            raise UnsupportedError(f"{formula} of tensors of different types")
        if (kept := _unchanged(formula, views)) and kept.dtype == dtype:
            return kept.broadcast(np.broadcast_shapes(*(view.shape for view in views)))
        return self.apply_many(formula, tuple(views), (dtype,))[0]

    @once
    def apply_many(
        self, formula: str, operands: tuple[StridedView, ...], dtypes: tuple[str, ...]
    ) -> tuple[StridedView, ...]:
        """Apply a formula that has one result for each of `dtypes`."""
        shape = np.broadcast_shapes(*(view.shape for view in operands))
        views = [view.broadcast(shape) for view in operands]
        varying = [size if any(view.strides[axis] for view in views) else 1 for axis, size in enumerate(shape)]
        views = [view.strided(varying, view.strides) for view in views]
        order = _best_order(views)
        views = [self._with_unit_stride(view.permute(order)) for view in views]
        results = [self.empty(views[0].shape, dtype) for dtype in dtypes]
        merged = merge_axes(results + views, 2)
        self.compute(
            Instruction(_expand_formula, tuple(merged[: len(results)]), tuple(merged[len(results) :]), formula)
        )
        return tuple(result.unpermute(order).broadcast(shape) for result in results)

    @once
    def dense(self, view: StridedView) -> StridedView:
        """Return a contiguous tensor with the same values."""
        if view.contiguous:
            return view
        result = self.empty(view.shape, view.dtype)
        self.compute(_copy_step(result, view))
        return result

    def copy(self, target: StridedView, source: StridedView) -> None:
        """Fill part or all of a tensor that `empty` made."""
        self.steps.append(_copy_step(target, source.to(target.dtype).broadcast(target.shape)))

    def apply_into(self, formula: str, targets: Sequence[StridedView], *operands: StridedView) -> None:
        """Fill parts of tensors that `empty` made, with a formula's results. Their last axis has stride 1."""
        views = [*targets, *(self._with_unit_stride(view.broadcast(targets[0].shape)) for view in operands)]
        merged = merge_axes(views, 2)
        if any(view.strides[-1] > 1 for view in merged):
            merged = [view[..., None] for view in merged]
        outputs, inputs = tuple(merged[: len(targets)]), tuple(merged[len(targets) :])
        self.steps.append(Instruction(_expand_formula, outputs, inputs, formula))

    def accumulate(self, target: StridedView, source: StridedView) -> None:
        """Add to part of a tensor that is still being filled. The last axis of `target` has stride 1."""
        self.apply_into("add", [target], target, source)

    def _with_unit_stride(self, view: StridedView) -> StridedView:
        return view if _has_unit_stride(view) else self.dense(view.distinct()).broadcast(view.shape)


def _has_unit_stride(view: StridedView) -> bool:
    """Kernels load vectors along the last axis, so there the stride must be 1, or 0."""
    last = next((stride for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True) if size > 1), 0)
    return last in (0, 1)


def _unchanged(formula: str, views: Sequence[StridedView]) -> StridedView | None:
    """Return the operand that the formula would leave as it is."""
    if formula == "where" and views[0].number is not None:
        return views[1] if views[0].number else views[2]
    neutral = {"add": 0, "sub": 0, "mul": 1, "truediv": 1}.get(formula)
    if neutral is not None and views[1].number == neutral:
        return views[0]
    return views[1] if formula in ("add", "mul") and views[0].number == neutral else None


def _best_order(views: Sequence[StridedView]) -> list[int]:
    """Lay a result out like its first full operand, unless that would leave the kernel with narrow rows."""
    shape = views[0].shape
    full = next((view for view in views if view.distinct().shape == shape), None)
    order = full.memory_order() if full else list(range(len(shape)))
    ordered = [view.permute(order) for view in views]
    fitting = [view for view in ordered if _has_unit_stride(view)]
    mostly = sum(view.contiguous for view in fitting) > 2 * (len(views) - len(fitting))  # then the rest are copied
    merged = merge_axes(fitting if fitting and mostly else ordered)[0].shape
    if len(merged) > 1 and merged[-1] < NARROW and max(shape) >= LANES:
        order.sort(key=lambda axis: axis == shape.index(max(shape)))
    return order


def _copy_step(target: StridedView, source: StridedView) -> Instruction:
    order = target.memory_order()
    target, source = merge_axes([target.permute(order), source.permute(order)], 2)
    shape = target.shape
    narrow = shape[-1] < 4 and max(shape) >= LANES
    if target.strides[-1] in (0, 1) and source.strides[-1] in (0, 1) and not narrow:
        return Instruction(_expand_formula, (target,), (source,), "copy")
    if target.strides[-1] == 1 and 1 in source.strides[:-1] and source.itemsize == 4:
        axis = source.strides.index(1)
        if min(shape[axis], shape[-1]) >= 4:
            target, source = (view.move_last(axis).transposed for view in (target, source))
            return Instruction(_expand_transposition, (target,), (source,))
    by_size = sorted(range(len(shape)), key=shape.__getitem__)
    return Instruction(_expand_strided_copy, (target.permute(by_size),), (source.permute(by_size),))


def _expand_formula(step: Instruction) -> list[Tasks]:
    first, fused = step.outputs[0], isinstance(step.option, Expression)
    cost = 3 + sum(_SLOW.get(name, 4) - 3 for name in step.option.formulas()) if fused else _SLOW.get(step.option, 3)
    grid = Grid.streaming(first.shape, BLOCK if cost < 16 else BLOCK // 4)
    inputs = tuple((view.dtype, view.strides[-1] == 1 or first.shape[-1] == 1) for view in step.inputs)
    formula = step.option if fused else FORMULAS[step.option]
    kernel = (elementwise.apply, formula, tuple(view.dtype for view in step.outputs), inputs)
    cycles = first.size / min(LANES, first.shape[-1]) * cost
    return [tasks(kernel, grid.extents() + grid.matrices(*step.outputs, *step.inputs), cycles)]


def _expand_transposition(step: Instruction) -> list[Tasks]:
    (target,), (source,) = step.outputs, step.inputs
    grid = Grid(target.shape, (64, 128))
    arguments = [*grid.extents(), *grid.matrices(target), grid.address(source), source.strides[-1]]
    return [tasks((moves.transpose,), arguments, 5 * target.size / LANES)]


def _expand_strided_copy(step: Instruction) -> list[Tasks]:
    (target,), (source,) = step.outputs, step.inputs
    grid = Grid.streaming(target.shape)
    arguments = [*grid.extents(), *grid.matrices(target, source), target.strides[-1], source.strides[-1]]
    return [
        tasks(
            (moves.copy_strided, {1: "int8", 2: "int16", 4: "int32", 8: "int64"}[target.itemsize]),
            arguments,
            target.size,
        )
    ]
