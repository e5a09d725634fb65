"""What the elementwise kernel can compute. A NaN in an operand gives NaN."""

import functools
import operator
from collections.abc import Callable, Sequence
from math import factorial, inf, nan
from typing import Any, NamedTuple

import numpy as np

from msrl_engine_cpu.faults import SKIPPED
from msrl_engine_cpu.kernels.code import Value, at_least, at_most, math, where

_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06  # the first times an exponent is exact
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits


def _polynomial(x: Value, coefficients: Sequence[float]) -> Any:
    """Evaluate by Horner's rule; the constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _clamp(x: Value, low: float, high: float) -> Value:
    return at_most(at_least(x, low), high)


def _exp(x: Value) -> Value:
    x = _clamp(x, -104, 89)
    whole = (x * 1.4426950408889634 + _ROUNDER).bits_as("int32") - 0x4B400000
    exponent = whole.to("float32")
    rest = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    result = _polynomial(rest, [1 / factorial(power) for power in range(8)])
    for part in (whole >> 1, whole - (whole >> 1)):  # two factors reach zero and infinity by rounding
        result = result * ((part + 127) << 23).bits_as("float32")
    return result


def _expm1(x: Value) -> Value:
    series = x * _polynomial(x, [1 / factorial(power) for power in range(1, 9)])
    return where(math("fabs", x) < 0.5, series, _exp(x) - 1)


def _log(x: Value) -> Value:
    exponent = (x.bits_as("int32") - 0x3F3504F3) >> 23  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    mantissa = (x.bits_as("int32") - (exponent << 23)).bits_as("float32")
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / power for power in (1, 3, 5, 7, 9)])
    result = series + exponent.to("float32") * (_LN2_HIGH + _LN2_LOW)
    return where((x > 0) & (x < inf), result, where(x == 0, -inf, where(x < 0, nan, x)))


def _log1p(x: Value) -> Value:
    rounded = x + 1
    return where((rounded == 1) | (x == inf), x, _log(rounded) * (x / (rounded - 1)))


def _tanh(x: Value) -> Value:
    """A rational minimax fit on [-9, 9], within 3e-7 in float32. It never leaves [-1, 1]."""
    x = _clamp(x, -9, 9)
    square = x * x
    above = _polynomial(square, [1, 0.133839819, 0.00349899798, 2.06612939e-05, 1.34198651e-08])
    below = _polynomial(square, [1, 0.467173034, 0.0258902136, 0.000329104149, 7.80474709e-07])
    return _clamp(x * above / below, -1, 1)


def _erf(x: Value) -> Value:
    """Formula 7.1.26 of Abramowitz and Stegun, within 1.5e-7."""
    t = 1 / (math("fabs", x) * 0.3275911 + 1)
    tail = t * _polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    return math("copysign", 1 - tail * _exp(-x * x), x)


def _floor_divide(a: Value, b: Value) -> Value:
    """An integer over 0 gives the end of its type's range, as in MindSpore, or 0 if it is 0 too."""
    if a.real:  # in float32, 1 / 0.1 would round up to 10
        return math("floor", a.to("float64") / b.to("float64"))
    dividend, divisor = a.to("int64"), where((b == 0) | (b.to("int64") == -1), 1, b.to("int64"))  # those would trap
    inexact = (dividend % divisor != 0) & ((dividend < 0) ^ (divisor < 0))
    quotient = where(b.to("int64") == -1, -dividend, dividend // divisor - inexact.to("int64"))
    limits = np.iinfo(a.dtype)
    return where(b == 0, where(a > 0, limits.max, where(a < 0, limits.min, dividend)), quotient)


def _remainder(a: Value, b: Value) -> Value:
    """An integer modulo 0 gives what x86 makes of NaN in that type, as in MindSpore."""
    if not a.real:
        undefined = np.iinfo(a.dtype).min if a.dtype in ("int32", "int64") else 0
        return where(b == 0, undefined, a - _floor_divide(a, b).to(a.dtype) * b)
    return a.to("float64") - _floor_divide(a, b) * b.to("float64")


def _locate(wrap: bool, start: Value, index: Value, size: Value, stride: Value) -> Value:
    """Advance an offset by `index` strides. If the index is out of range it becomes negative, as `faults` describes."""
    given = index.to("int64")
    index = where(given < 0, given + size, given) if wrap else given
    fault = (size << 32) | (_clamp(given, -(2**31), 2**31 - 1) & 2**32 - 1) | -(2**63)
    fault = fault if wrap else where(given < 0, SKIPPED, fault)
    return where(start < 0, start, where((index >= 0) & (index < size), start + index * stride, fault))


def _adam(weight: Value, mean: Value, square: Value, gradient: Value, *settings: Value) -> tuple[Value, ...]:
    rate, beta1, beta2, epsilon = settings
    mean = mean + (gradient - mean) * (1 - beta1)
    square = square + (gradient * gradient - square) * (1 - beta2)
    return weight - rate * mean / (math("sqrt", square) + epsilon), mean, square


def _lstm(i: Value, f: Value, g: Value, o: Value, cell: Value) -> tuple[Value, ...]:
    """Return the new hidden and cell states, the tanh of the latter, and the gates after their activations."""
    i, f, o = (_tanh(gate * 0.5) * 0.5 + 0.5 for gate in (i, f, o))  # the sigmoid, in half the instructions
    g = _tanh(g)
    cell = f * cell + i * g
    squashed = _tanh(cell)
    return o * squashed, cell, squashed, i, f, g, o


def _lstm_grad(d_hidden: Value, d_cell: Value, cell_before: Value, squashed: Value, *gates: Value) -> tuple[Value, ...]:
    """Return the gradients of the earlier cell state, and of the gates before their activations."""
    i, f, g, o = gates
    d_cell = d_cell + d_hidden * o * (1 - squashed * squashed)
    di, df, do = d_cell * g * i * (1 - i), d_cell * cell_before * f * (1 - f), d_hidden * squashed * o * (1 - o)
    return d_cell * f, di, df, d_cell * i * (1 - g * g), do


FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("sub", "mul", "truediv", "and_", "or_", "xor")},
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")},
    **{name: functools.partial(math, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "sin", "cos", "pow")},
    "add": lambda a, b: a | b if a.dtype == "bool" else a + b,
    "copy": lambda x: x,
    "where": where,
    "maximum": lambda a, b: where((a > b) | (a != a), a, b),
    "minimum": lambda a, b: where((a < b) | (a != a), a, b),
    "abs": lambda x: math("fabs", x) if x.real else where(x < 0, -x, x),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "erf": _erf,
    "tanh": _tanh,
    "tanh_grad": lambda dy, y: dy * (1 - y * y),
    "relu": lambda x: at_least(x, 0),
    "relu_grad": lambda dy, y: where(y > 0, dy, 0),
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "sigmoid_grad": lambda dy, y: dy * y * (1 - y),
    "softplus": lambda x: at_least(x, 0) + _log1p(_exp(-math("fabs", x))),
    "locate": functools.partial(_locate, True),
    "locate_or_skip": functools.partial(_locate, False),
    "adam": _adam,
    "lstm": _lstm,
    "lstm_grad": _lstm_grad,
}


class Expression(NamedTuple):
    """Formulas in one kernel. An operand is the position of an input, or an expression and the type of its result."""

    formula: str
    operands: tuple[Any, ...]

    def __call__(self, *inputs: Value) -> Any:
        values = (inputs[item] if isinstance(item, int) else item[0](*inputs).to(item[1]) for item in self.operands)
        return FORMULAS[self.formula](*values)

    def formulas(self) -> list[str]:
        """Return the name of each formula in it."""
        return [
            self.formula,
            *(name for item in self.operands if not isinstance(item, int) for name in item[0].formulas()),
        ]

    def substituted(self, inputs: Sequence[Any]) -> "Expression":
        """Return it with these operands in place of its inputs."""
        items = (
            inputs[item] if isinstance(item, int) else (item[0].substituted(inputs), item[1]) for item in self.operands
        )
        return Expression(self.formula, tuple(items))
