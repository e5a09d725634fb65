"""Tensors while a graph is lowered: strided views of buffers that have no address yet."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from msrl_core.arrays import Array, Shape

if TYPE_CHECKING:
    from msrl_engine_cpu.program import Instruction, Program


@attrs.define(eq=False)
class Storage:
    """Memory whose content, once complete, never changes. It has `memory` of its own, or a place in the arena."""

    program: "Program"
    size: int
    memory: Array | None = None
    address: int = 0
    constant: bool = False
    origin: "Instruction | None" = None


def contiguous_strides(shape: Shape) -> Shape:
    """Return the strides of C order."""
    return tuple(math.prod(shape[axis + 1 :]) if size > 1 else 0 for axis, size in enumerate(shape))


def _operator(formula: str, *, reflected: bool = False) -> Any:
    def method(self: "StridedView", other: Any) -> "StridedView":
        return self.program.apply(formula, *((other, self) if reflected else (self, other)))

    return method


@attrs.frozen(cache_hash=True, order=False)
class StridedView:
    """Elements of a buffer. Strides and the offset count elements, and an axis of size 1 has stride 0.

    Slicing, transposing and broadcasting cost nothing. Arithmetic records a step in the buffer's program.
    """

    buffer: Storage
    dtype: str
    shape: Shape
    strides: Shape
    offset: int = 0

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", reflected=True)
    __and__ = _operator("and_")

    def __neg__(self) -> "StridedView":
        return self * -1

    def __lt__(self, other: Any) -> "StridedView":
        return self.program.apply("lt", self, other, dtype="bool")

    def __le__(self, other: Any) -> "StridedView":
        return self.program.apply("le", self, other, dtype="bool")

    def __gt__(self, other: Any) -> "StridedView":
        return self.program.apply("lt", other, self, dtype="bool")

    @property
    def program(self) -> "Program":
        return self.buffer.program

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def address(self) -> int:
        return self.buffer.address + self.offset * self.itemsize

    @property
    def contiguous(self) -> bool:
        return self.strides == contiguous_strides(self.shape)

    @property
    def whole(self) -> bool:
        """Whether it is all of its buffer, in order."""
        return self.contiguous and self.size * self.itemsize == self.buffer.size

    @property
    def number(self) -> Any:
        """Its value, if it is known to hold the same one everywhere, or else None."""
        memory = self.buffer.memory if self.buffer.constant and not any(self.strides) else None
        return None if memory is None else memory.flat[self.offset].item()

    def then(self, formula: str, *others: Any) -> "StridedView":
        """Apply a formula to this view and `others`."""
        return self.program.apply(formula, self, *others)

    def to(self, dtype: str) -> "StridedView":
        """Convert to another type."""
        return self if dtype == self.dtype else self.program.apply("copy", self, dtype=dtype)

    def strided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> "StridedView":
        """Return any other view of the buffer, starting `skip` elements after this one."""
        strides = tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
        return StridedView(self.buffer, self.dtype, tuple(shape), strides, self.offset + skip)

    def __getitem__(self, key: Any) -> "StridedView":
        """Index as NumPy does, with integers, slices, None and an ellipsis."""
        items = list(key) if isinstance(key, tuple) else [key]
        rest = [slice(None)] * (len(self.shape) - sum(item not in (None, ...) for item in items))
        at = items.index(...) if ... in items else len(items)
        axes, shape, strides, skip = zip(self.shape, self.strides, strict=True), [], [], 0
        for item in items[:at] + rest + items[at + 1 :]:
            size, stride = (1, 0) if item is None else next(axes)
            chosen = range(size)[slice(None) if item is None else item]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(chosen.step * stride)
            skip += stride * (chosen.start if isinstance(chosen, range) else chosen)
        return self.strided(shape, strides, skip)

    def along(self, axis: int, key: Any) -> "StridedView":
        """Index one axis."""
        return self[(slice(None),) * (axis % len(self.shape)) + (key,)]

    def permute(self, order: Sequence[int]) -> "StridedView":
        """Reorder the axes."""
        return self.strided([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def unpermute(self, order: Sequence[int]) -> "StridedView":
        """Undo `permute(order)`."""
        return self.permute(sorted(range(len(order)), key=order.__getitem__))

    def move_last(self, axis: int) -> "StridedView":
        """Make one axis the last."""
        return self.permute(sorted(range(len(self.shape)), key=lambda other: other == axis % len(self.shape)))

    @property
    def transposed(self) -> "StridedView":
        """The view with its last two axes swapped."""
        return self.move_last(-2)

    def memory_order(self) -> list[int]:
        """Return the axes from the longest stride to the shortest."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]) or -math.inf)

    def broadcast(self, shape: Shape) -> "StridedView":
        """Repeat along new axes and those of size 1."""
        if shape == self.shape:
            return self
        if np.broadcast_shapes(self.shape, shape) != shape:
            raise ValueError(f"cannot broadcast {self.shape} to {shape}")
        return self.strided(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def distinct(self) -> "StridedView":
        """Undo broadcasting: shrink to size 1 each axis that only repeats."""
        return self.strided(
            [size if stride else 1 for size, stride in zip(self.shape, self.strides, strict=True)], self.strides
        )

    def reshape(self, *shape: int) -> "StridedView":
        """Reshape, with a copy only if strides cannot express it. One size may be -1."""
        shape = tuple(self.size // -math.prod(shape) if size == -1 else size for size in shape)
        return self.reshaped(shape) or self.program.dense(self).strided(shape, contiguous_strides(shape))

    def reshaped(self, shape: Shape) -> "StridedView | None":
        """Reshape if that needs no copy."""
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        (merged,) = merge_axes([self])
        runs, strides, left, stride = list(zip(merged.shape, merged.strides, strict=True)), [], 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return self.strided(shape, strides[::-1])

    def offsets(self) -> Array:
        """Return the distance of each element from the first."""
        steps = (np.arange(size) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return np.asarray(sum(np.ix_(*steps)), np.int64)


def merge_axes(views: Sequence[StridedView], least: int = 0) -> list[StridedView]:
    """Return views of one shape with as few axes as walk the same elements in the same order, but at least `least`."""
    shape: list[int] = []
    strides: list[list[int]] = []
    for axis, size in enumerate(views[0].shape):
        here = [view.strides[axis] for view in views]
        if size > 1 and shape and strides[-1] == [stride * size for stride in here]:
            shape[-1], strides[-1] = shape[-1] * size, here
        elif size > 1:
            shape.append(size)
            strides.append(here)
    extra = [1] * (least - len(shape))
    return [view.strided(extra + shape, extra + [row[i] for row in strides]) for i, view in enumerate(views)]
