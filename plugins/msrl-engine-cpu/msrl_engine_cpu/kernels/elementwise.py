"""Kernels that apply a formula to every element, or fold the rows or columns of a matrix."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import numpy as np

from msrl_engine_cpu.faults import NOT_FINITE
from msrl_engine_cpu.kernels.code import (
    STEPS,
    Arguments,
    Pointer,
    Value,
    Variable,
    butterfly,
    constant,
    loop,
    vectors,
    when,
    where,
)
from msrl_engine_cpu.kernels.formulas import FORMULAS
from msrl_engine_cpu.kernels.target import LANES

_CHAINS = 4  # independent totals, so that a fold does not wait for its own last step


def apply(arguments: Arguments, formula: Any, outputs: Sequence[str], inputs: Sequence[tuple[str, bool]]) -> None:
    """Compute matrices from matrices. An input is its type, and whether it varies along a row or is one value."""
    rows, columns = arguments.integers(2)
    targets = [arguments.matrix(dtype) for dtype in outputs]
    sources = [(arguments.matrix(dtype), varies) for dtype, varies in inputs]
    with loop(rows) as row:
        operands = [source(row) if varies else source(row)[0].splat() for source, varies in sources]
        starts = [target(row) for target in targets]
        for column, mask in vectors(columns):
            values = (item if isinstance(item, Value) else item.load(column, mask) for item in operands)
            results = formula(*values)
            for start, result in zip(starts, results if isinstance(results, tuple) else (results,), strict=True):
                start.store(column, result, mask)


class _Fold:
    """The running totals of `add`, `mul`, `maximum`, `minimum`, or `squares`, which adds squares."""

    def __init__(self, kind: str, dtype: str) -> None:
        self._squares = kind == "squares"
        self.combine = FORMULAS["add" if self._squares else kind]
        if dtype in ("float32", "bool"):
            lowest, highest = (-inf, inf) if dtype == "float32" else (0, 1)
        else:
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        self.neutral = {"maximum": lowest, "minimum": highest, "mul": 1}.get(kind, 0)
        self._totals = [Variable(constant(self.neutral, dtype).splat()) for _ in range(_CHAINS)]

    def include(self, value: Value, chain: int = 0) -> None:
        total = self._totals[chain]
        total.value = self.combine(total.value, value * value if self._squares else value)

    def total(self) -> Value:
        a, b, c, d = (total.value for total in self._totals)
        return self.combine(self.combine(a, b), self.combine(c, d))


def fold_rows(arguments: Arguments, kind: str, dtype: str) -> None:
    """Reduce each row to one value."""
    rows, columns = arguments.integers(2)
    target, source = arguments.matrix(dtype), arguments.matrix(dtype)
    with loop(rows) as row:
        target(row)[0] = _fold_row(source(row), columns, kind)


def check_finite(arguments: Arguments, kind: str) -> None:
    """Stop the tape unless each row folds to a finite value."""
    rows, columns = arguments.integers(2)
    source, fault = arguments.matrix("float32"), arguments.pointer("int64")
    with loop(rows) as row, when(_fold_row(source(row), columns, kind) * 0 != 0):
        fault[0] = NOT_FINITE


def _fold_row(row: Pointer, columns: Value, kind: str) -> Value:
    fold, unrolled = _Fold(kind, row.dtype), columns & -(_CHAINS * LANES)
    with loop(unrolled, _CHAINS * LANES) as column:
        for chain in range(_CHAINS):
            fold.include(row.load(column + chain * LANES), chain)
    for column, mask in vectors(columns, unrolled):
        fold.include(row.load(column, mask, fold.neutral))
    return across_lanes(fold.total(), fold.combine).first()


def across_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Return the fold of a vector's lanes, in each lane."""
    for step in STEPS:
        vector = combine(*butterfly(vector, vector, step))
    return vector


def fold_columns(arguments: Arguments, kind: str, dtype: str) -> None:
    """Reduce each column to one value."""
    rows, columns = arguments.integers(2)
    target, source = arguments.matrix(dtype), arguments.matrix(dtype)
    for column, mask in vectors(columns):
        total = _fold_column(rows, kind, dtype, _row_reader(source, column, mask, down=True, across=True))
        target(0).store(column, total, mask)


def fold_formula(arguments: Arguments, kind: str, formula: Any, inputs: Sequence[tuple[str, bool, bool]]) -> None:
    """Reduce each column of a float formula's result. An input is its type, and whether it varies down and across."""
    rows, columns = arguments.integers(2)
    target, sources = arguments.matrix("float32"), [(arguments.matrix(dtype), flags) for dtype, *flags in inputs]
    for column, mask in vectors(columns):
        readers = [_row_reader(source, column, mask, down=down, across=across) for source, (down, across) in sources]
        target(0).store(column, _fold_column(rows, kind, "float32", _applied(formula, readers)), mask)


_Reader = Callable[[Any], Value]


def _row_reader(source: Any, column: Value, mask: Any, *, down: bool, across: bool) -> _Reader:
    def read(row: Any) -> Value:
        return source(row).load(column, mask) if across else source(row)[0].splat()

    if down:
        return read
    value = read(0)
    return lambda _: value


def _applied(formula: Any, readers: Sequence[_Reader]) -> _Reader:
    return lambda row: formula(*(read(row) for read in readers))


def _fold_column(rows: Value, kind: str, dtype: str, read: _Reader) -> Value:
    fold, unrolled = _Fold(kind, dtype), rows & -_CHAINS
    with loop(unrolled, _CHAINS) as row:
        for chain in range(_CHAINS):
            fold.include(read(row + chain), chain)
    with loop(rows, start=unrolled) as row:
        fold.include(read(row))
    return fold.total()


def find_extreme(arguments: Arguments, largest: bool, dtype: str, index_type: str) -> None:
    """Write the position of the first largest, or smallest, value of each row. A NaN beats every number."""
    rows, columns = arguments.integers(2)
    target, source, (stride,) = arguments.matrix(index_type), arguments.matrix(dtype), arguments.integers(1)
    with loop(rows) as row:
        best, position = Variable(source(row)[0]), Variable(constant(0))
        with loop(columns, start=1) as column:
            value, held = source(row)[column * stride], best.value
            better = (value > held if largest else value < held) | ((value != value) & (held == held))
            best.value, position.value = where(better, value, held), where(better, column, position.value)
        target(row)[0] = position.value
