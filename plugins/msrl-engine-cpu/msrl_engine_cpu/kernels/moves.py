"""Kernels that move elements to other places."""

from math import nan

from msrl_engine_cpu.kernels.code import STEPS, Arguments, Value, at_most, butterfly, constant, loop, vectors, when
from msrl_engine_cpu.kernels.target import LANES


def copy_strided(arguments: Arguments, dtype: str) -> None:
    """Copy a matrix one element at a time, with any strides."""
    rows, columns = arguments.integers(2)
    target, source = arguments.matrix(dtype), arguments.matrix(dtype)
    target_stride, source_stride = arguments.integers(2)
    with loop(rows) as row, loop(columns) as column:
        target(row)[column * target_stride] = source(row)[column * source_stride]


def transpose(arguments: Arguments) -> None:
    """Write the transpose of a matrix of 4-byte elements, a square of vectors at a time."""
    rows, columns = arguments.integers(2)
    target, source = arguments.matrix("float32"), arguments.matrix("float32")

    def line(start: Value, offset: int, mask: Value | None, count: Value) -> Value:
        return start + offset if mask is None else at_most(start + offset, count - 1)

    for row, row_mask in vectors(rows):
        for column, column_mask in vectors(columns):
            square = [source(line(column, i, column_mask, columns)).load(row, row_mask) for i in range(LANES)]
            for step in STEPS:
                for i in (i for i in range(LANES) if not i & step):
                    square[i], square[i + step] = butterfly(square[i], square[i + step], step)
            for i in reversed(range(LANES)):  # vectors past the edge land on the last row, before its own does
                target(line(row, i, row_mask, rows)).store(column, square[i], column_mask)


def gather(arguments: Arguments, dtype: str, wide: bool) -> None:
    """Fill each row from an offset into the source. A negative offset gives NaN, or 0 in integers."""
    rows, columns = arguments.integers(2)
    target, offsets, source = arguments.matrix(dtype), arguments.matrix("int64"), arguments.pointer(dtype)
    missing = constant(nan if dtype == "float32" else 0, dtype)
    with loop(rows) as row:
        offset = offsets(row)[0]
        for condition, found in ((offset >= 0, True), (offset < 0, False)):
            with when(condition):
                if wide:
                    for column, mask in vectors(columns):
                        target(row).store(column, source.load(offset + column, mask) if found else missing, mask)
                else:
                    target(row)[0] = source[offset] if found else missing


def scatter(arguments: Arguments, dtype: str, wide: bool, add: bool) -> None:
    """Write or add each row at an offset into the target, in order. A negative offset is skipped."""
    rows, columns = arguments.integers(2)
    source, offsets, target = arguments.matrix(dtype), arguments.matrix("int64"), arguments.pointer(dtype)
    with loop(rows) as row:
        offset = offsets(row)[0]
        with when(offset >= 0):
            if wide:
                for column, mask in vectors(columns):
                    value = source(row).load(column, mask)
                    target.store(offset + column, value + target.load(offset + column, mask) if add else value, mask)
            else:
                target[offset] = source(row)[0] + target[offset] if add else source(row)[0]
