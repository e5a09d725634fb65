"""Kernels that move elements to other places."""

import contextlib
from collections.abc import Iterator

from msrl_engine_cpu.faults import SKIPPED
from msrl_engine_cpu.kernels.code import (
    STEPS,
    Arguments,
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    butterfly,
    loop,
    repeat,
    vectors,
    when,
    where,
)
from msrl_engine_cpu.kernels.formulas import FORMULAS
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
    """Fill each row from an offset into the source."""
    rows, columns = arguments.integers(2)
    target, offsets, source = arguments.matrix(dtype), arguments.matrix("int64"), arguments.pointer(dtype)
    fault = arguments.pointer("int64")
    with loop(rows) as row, _usable(offsets(row)[0], fault) as offset:
        if wide:
            for column, mask in vectors(columns):
                target(row).store(column, source.load(offset + column, mask), mask)
        else:
            target(row)[0] = source[offset]


def scatter(arguments: Arguments, dtype: str, wide: bool, add: bool) -> None:
    """Write or add each row at an offset into the target, in order."""
    rows, columns = arguments.integers(2)
    source, offsets, target = arguments.matrix(dtype), arguments.matrix("int64"), arguments.pointer(dtype)
    fault, plus = arguments.pointer("int64"), FORMULAS["add"]
    with loop(rows) as row, _usable(offsets(row)[0], fault) as offset:
        if wide:
            for column, mask in vectors(columns):
                value = source(row).load(column, mask)
                target.store(offset + column, plus(value, target.load(offset + column, mask)) if add else value, mask)
        else:
            target[offset] = plus(source(row)[0], target[offset]) if add else source(row)[0]


def sort_keys(arguments: Arguments, dtype: str, descending: bool) -> None:
    """Fill each row with keys that hold a value's order above its position, and sort them by Shell's method."""
    rows, columns = arguments.integers(2)
    target, source, (stride,) = arguments.matrix("int64"), arguments.matrix(dtype), arguments.integers(1)
    with loop(rows) as row:
        keys, gap = target(row), Variable(columns)
        with loop(columns) as column:
            order = _order(source(row)[column * stride])
            keys[column] = ((-1 - order if descending else order) << 32) | column
        with repeat() as leave_if:
            leave_if(gap.value <= 1)
            gap.value = where(gap.value < 8, 1, gap.value * 5 // 11)
            with loop(columns, start=gap.value) as column:
                _insert(keys, column, gap.value)


def sort_columns(arguments: Arguments, descending: bool) -> None:
    """Sort each column of floats by a sorting network, given as pairs of rows. A vector holds several columns."""
    rows, columns, count = arguments.integers(3)
    target, source, pairs = arguments.matrix("int32"), arguments.matrix("float32"), arguments.pointer("int64")
    with loop(rows) as row:
        for column, mask in vectors(columns):
            value = source(row).load(column, mask)
            target(row).store(column, _flip(where(value != value, 0x7FFFFFFF, value.bits_as("int32"))), mask)
    with loop(count) as pair:
        low, high = target(pairs[2 * pair + int(descending)]), target(pairs[2 * pair + int(not descending)])
        for column, mask in vectors(columns):
            a, b = low.load(column, mask), high.load(column, mask)
            low.store(column, at_most(a, b), mask)
            high.store(column, at_least(a, b), mask)
    with loop(rows) as row:
        for column, mask in vectors(columns):
            target(row).store(column, _flip(target(row).load(column, mask)), mask)


def _flip(bits: Value) -> Value:
    """Turn the bits of a float into an integer that sorts as the float does, or back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def _order(value: Value) -> Value:
    """Return an integer of 32 bits that sorts as `value` does."""
    if not value.real:
        return value.to("int64")
    magnitude = where(value != value, 0x7FFFFFFF, value.bits_as("int32") & 0x7FFFFFFF)
    return where(value < 0, -magnitude, magnitude).to("int64")


def _insert(keys: Pointer, start: Value, gap: Value) -> None:
    key, place = keys[start], Variable(start)
    with repeat() as leave_if:
        leave_if(place.value < gap)
        leave_if(keys[place.value - gap] < key)
        keys[place.value] = keys[place.value - gap]
        place.value -= gap
    keys[place.value] = key


@contextlib.contextmanager
def _usable(offset: Value, fault: Pointer) -> Iterator[Value]:
    """Run the block if the offset is in range, and otherwise report it, unless it is to be skipped."""
    with when(offset < SKIPPED):
        fault[0] = offset
    with when(offset >= 0):
        yield offset
