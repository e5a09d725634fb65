"""Kernels that normalise each row of a block that fits the first cache.

Each stage is a loop of its own over the rows, so that the processor can overlap their long chains of additions.
"""

import operator
from collections.abc import Callable

from msrl_engine_cpu.kernels.code import Arguments, Value, Variable, constant, loop, math, vectors, where
from msrl_engine_cpu.kernels.elementwise import across_lanes


def layer_norm(arguments: Arguments) -> None:
    """Write each row standardised, scaled and shifted, and its mean and variance."""
    rows, columns = arguments.integers(2)
    y, centres, variances, x, gain, bias, epsilon = (arguments.matrix("float32") for _ in range(7))
    with loop(rows) as row:
        (centres(row)[0],) = _means(columns, 1, lambda *at: (x(row).load(*at),))
    with loop(rows) as row:
        centre = centres(row)[0]
        (variances(row)[0],) = _means(columns, 1, lambda *at: ((gap := x(row).load(*at) - centre) * gap,))
    with loop(rows) as row:
        y(row)[0] = 1 / math("sqrt", variances(row)[0] + epsilon(0)[0])  # kept there until the next loop
    with loop(rows) as row:
        centre, scale = centres(row)[0], y(row)[0]
        for column, mask in vectors(columns):
            normal = (x(row).load(column, mask) - centre) * scale
            y(row).store(column, normal * gain(0).load(column, mask) + bias(0).load(column, mask), mask)


def layer_norm_grad(arguments: Arguments) -> None:
    """Write the gradient of the input, and each row's part in that of the gain."""
    rows, columns = arguments.integers(2)
    dx, d_gain, x, dy, centres, scales, gain = (arguments.matrix("float32") for _ in range(7))

    def terms(column: Value, mask: Value | None) -> tuple[Value, Value, Value]:
        given = dy(row).load(column, mask)
        return given, given * gain(0).load(column, mask), (x(row).load(column, mask) - centre) * scale

    with loop(rows) as row:  # the two means are kept in the result until the next loop
        centre, scale = centres(row)[0], scales(row)[0]
        dx(row)[0], dx(row)[1] = _means(columns, 2, lambda *at: ((each := terms(*at))[1], each[1] * each[2]))
    with loop(rows) as row:
        centre, scale, shift, slope = centres(row)[0], scales(row)[0], dx(row)[0], dx(row)[1]
        for column, mask in vectors(columns):
            given, scaled, normal = terms(column, mask)
            dx(row).store(column, (scaled - shift - normal * slope) * scale, mask)
            d_gain(row).store(column, given * normal, mask)


def _means(columns: Value, count: int, terms: Callable[..., tuple[Value, ...]]) -> list[Value]:
    """Return the mean over a row of each of the `count` values that `terms(column, mask)` gives."""
    totals = [Variable(constant(0, "float32").splat()) for _ in range(count)]
    for column, mask in vectors(columns):
        for total, term in zip(totals, terms(column, mask), strict=True):
            total.value = total.value + (term if mask is None else where(mask, term, 0))
    return [across_lanes(total.value, operator.add).first() / columns.to("float32") for total in totals]
