"""Stores a weight in the fewest bytes that give it back exactly.

The methods leave ordinary float32 weights that have many zeros, few distinct values, or rows of whole multiples of a
step. Packing finds that structure again, so nothing has to be carried through a chain of methods.
"""

import math
from collections.abc import Mapping

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_core.arrays import Array, Shape

INT8_LIMIT = 127
_BLOCK = 128
_SAMPLE = 4096  # so many values mostly show that a table cannot hold all, without sorting them
_LEAST_SAVING = 256  # about the bytes that an exported graph spends on unpacking


def pack(weight: Array) -> dict[str, Array] | None:
    """Return the parts that `Unpack` takes, or None if the weight is as small as it is.

    `values` are floats, int8 multiples of each row's `step`, or packed positions in `table`. With `present`, which has
    a bit for each weight, they leave out the zeros, and `starts` counts those that come before each block of bits.
    """
    rows = weight.reshape(len(weight), -1)
    forms: list[tuple[Array, dict[str, Array]]] = [(rows, {})]
    if found := int8_form(rows):
        forms.append((found[0], {"step": found[1]}))
    selections: list[tuple[Array, dict[str, Array]]] = [(np.ones(rows.shape, np.bool_), {})]
    if rows.any():
        selections.append((rows != 0, _presence(rows != 0)))
    candidates = []
    for kept, present in selections:
        candidates += [{"values": values[kept], **rest, **present} for values, rest in forms]
        stored = rows[kept]
        if len(np.unique(stored[:_SAMPLE])) <= 256 and len(table := np.unique(stored)) <= 256:
            positions = table.searchsorted(stored)
            candidates.append({"values": _packed(positions, _bits(len(table))), "table": table, **present})
    best = min(candidates, key=_size)
    return best if _size(best) + _LEAST_SAVING < weight.nbytes else None


def int8_form(rows: Array) -> tuple[Array, Array] | None:
    """Return int8 multiples and a step `[rows, 1]` whose product is exactly this matrix, if there are any."""
    step = np.abs(rows).max(1, keepdims=True) / np.float32(INT8_LIMIT)
    multiples = np.rint(rows / np.where(step, step, 1)).astype(np.int8)
    return (multiples, step) if np.array_equal(multiples * step, rows) else None


class Unpack(nn.Cell):
    """Computes a weight from its packed parts, for loading and inside exported graphs."""

    def __init__(self, parts: Mapping[str, Array], shape: Shape) -> None:
        super().__init__()
        for name in ("values", "step", "table", "present", "starts"):
            setattr(self, name, Parameter(Tensor(parts[name]), requires_grad=False) if name in parts else None)
        self.ramp = Parameter(Tensor(np.arange(_BLOCK, dtype=np.uint8)), requires_grad=False)
        self.shape, self.count = shape, math.prod(shape)
        self.bits = _bits(len(parts["table"])) if "table" in parts else 0

    def construct(self) -> Tensor:
        if self.table is None:
            values = self.values.astype(ms.float32)
        else:
            values = ops.gather(self.table, _unpacked(self.values, self.bits).astype(ms.int32), 0)
        if self.present is not None:
            # A product with a triangle of ones counts the weights before each in its block.
            present, ramp = _unpacked(self.present, 1).reshape(-1, _BLOCK), self.ramp.astype(ms.float32)
            before = ops.matmul(present, (ramp.reshape(1, -1) > ramp.reshape(-1, 1)).astype(ms.float32))
            positions = (before.astype(ms.int32) + self.starts) * present.astype(ms.int32)
            values = (ops.gather(values, positions, 0) * present).reshape(-1)
        if values.shape[0] > self.count:  # the spare bits at the end
            values = values[: self.count]
        if self.step is not None:
            values = values.reshape(self.shape[0], -1) * self.step
        return values if values.shape == self.shape else values.reshape(self.shape)


def _size(parts: Mapping[str, Array]) -> int:
    return sum(part.nbytes for part in parts.values())


def _presence(present: Array) -> dict[str, Array]:
    blocks = np.pad(present.reshape(-1), (0, -present.size % _BLOCK)).reshape(-1, _BLOCK)
    counts = blocks.sum(1)
    return {"present": _packed(blocks, 1), "starts": (counts.cumsum() - counts).astype(np.int32)[:, None]}


def _bits(choices: int) -> int:
    return next(bits for bits in (1, 2, 4, 8) if choices <= 2**bits)


def _packed(numbers: Array, bits: int) -> Array:
    digits = np.unpackbits(numbers.astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(digits, bitorder="little")


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """In floats, since the ONNX exporter has no bitwise operators."""
    if bits == 8:
        return packed
    shifts = Tensor([0.5**start for start in range(0, 8, bits)], ms.float32)
    shifted = ops.floor(packed.astype(ms.float32).reshape(-1, 1) * shifts).reshape(-1)
    return shifted - ops.floor(shifted * 0.5**bits) * 2.0**bits
