"""Removes steps whose results nothing needs, and moves a bias or an activation into the product before it."""

from collections import Counter
from collections.abc import Sequence

from msrl_engine_cpu.kernels.products import FINISHES
from msrl_engine_cpu.products import Product
from msrl_engine_cpu.program import Instruction
from msrl_engine_cpu.view import Storage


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
