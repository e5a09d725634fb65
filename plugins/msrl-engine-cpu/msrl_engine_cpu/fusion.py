"""Removes steps whose results nothing needs, and joins steps so that what passes between them stays in registers."""

from collections import Counter
from collections.abc import Sequence

from msrl_core.arrays import Shape
from msrl_engine_cpu.kernels.formulas import Expression
from msrl_engine_cpu.kernels.products import FINISHES
from msrl_engine_cpu.pairwise import fold_in_registers
from msrl_engine_cpu.products import Product
from msrl_engine_cpu.program import Instruction
from msrl_engine_cpu.view import Storage, StridedView

_LARGE = 16_384  # elements. Each chain is a kernel to compile, which smaller tensors would not repay.
_MOST_INPUTS = 8


def needed(steps: Sequence[Instruction]) -> list[Instruction]:
    """Return the steps that lead to a check, or to a write of memory outside the arena."""
    wanted: set[Storage] = set()
    kept = []
    for step in reversed(steps):
        if not step.outputs or any(view.buffer in wanted or view.buffer.memory is not None for view in step.outputs):
            wanted.update(view.buffer for view in step.inputs)
            kept.append(step)
    return kept[::-1]


def fuse(steps: Sequence[Instruction]) -> list[Instruction]:
    """Move a bias or an activation into the product before it, and join chains of large elementwise steps."""
    fold_in_registers(steps, _LARGE)
    return _join_chains(_finish_products(needed(steps)))


def _finish_products(steps: Sequence[Instruction]) -> list[Instruction]:
    """Let each elementwise step absorb the product that only it reads, where the product's kernel can do both."""
    readers = Counter(view.buffer for step in steps for view in step.inputs)
    for step in steps:
        if step.formula not in ("add", *FINISHES[1:]) or step.outputs[0].buffer.origin is not step:
            continue
        for position in (0, 1) if step.formula == "add" else (0,):
            if readers[step.inputs[position].buffer] == 1 and _absorb(step, position):
                break
    return needed(steps)


def _absorb(step: Instruction, position: int) -> bool:
    operand = step.inputs[position]
    product = operand.buffer.origin
    if not (product and operand.whole and isinstance(product.option, Product) and product.option.finish == "copy"):
        return False
    a, b, addend, other = product.inputs
    shape = product.outputs[0].shape
    extra = step.inputs[-1 - position].reshaped(shape)
    if extra is None or (extra.strides[-1] != 1 and shape[-1] > 1):
        return False
    if step.formula != "add":
        other, option = other if step.formula == "relu" else extra, product.option._replace(finish=step.option)
    elif addend is other:  # both are still the zeros that a product starts with
        addend, option = extra, product.option
    else:
        return False
    step.expand, step.option, step.inputs = product.expand, option, (a, b, addend, other)
    step.outputs = (step.outputs[0].reshape(*shape),)
    return True


def _join_chains(steps: Sequence[Instruction]) -> list[Instruction]:
    readers = Counter(buffer for step in steps for buffer in {view.buffer for view in step.inputs})
    for step in steps:
        if step.formula and step.outputs[0].size >= _LARGE and step.outputs[0].buffer.memory is None:
            for buffer in dict.fromkeys(view.buffer for view in step.inputs):
                source = buffer.origin
                if readers[buffer] == 1 and source and source.formula and len(source.outputs) == 1:
                    _inline(step, source)
    return needed(steps)


def _inline(step: Instruction, source: Instruction) -> None:
    """Compute the result of `source` inside `step`, if one shape suits the operands of both."""
    result = source.outputs[0]
    passed = [view.buffer is result.buffer for view in step.inputs]
    if not all(view.whole for view in step.inputs if view.buffer is result.buffer):
        return
    for shape in (step.outputs[0].shape, result.shape):
        own, added, outputs = (_reshaped(views, shape) for views in (step.inputs, source.inputs, step.outputs))
        if not (own and added and outputs):
            continue
        inputs = list(dict.fromkeys([*(view for view, skip in zip(own, passed, strict=True) if not skip), *added]))
        if len(inputs) <= _MOST_INPUTS:
            inner = _expression(source).substituted([*map(inputs.index, added)]), result.dtype
            operands = [inner if skip else inputs.index(view) for view, skip in zip(own, passed, strict=True)]
            step.option, step.inputs, step.outputs = _expression(step).substituted(operands), tuple(inputs), outputs
        return


def _reshaped(views: Sequence[StridedView], shape: Shape) -> tuple[StridedView, ...]:
    """Return the views in another shape, or nothing unless the kernel can walk them all in it."""
    results = tuple(new for view in views if (new := view.reshaped(shape)) and new.strides[-1] in (0, 1))
    return results if len(results) == len(views) else ()


def _expression(step: Instruction) -> Expression:
    plain = isinstance(step.option, str)
    return Expression(step.option, tuple(range(len(step.inputs)))) if plain else step.option
