"""Elementwise arithmetic, comparisons and logic."""

import functools
import math
import operator
from typing import Any

from msrl_engine_cpu.operators.rules import Rule, Use, elementwise
from msrl_engine_cpu.operators.shapes import add
from msrl_engine_cpu.program import UnsupportedError
from msrl_engine_cpu.view import StridedView


def _binary(formula: str) -> Rule:
    return lambda use, a, b, *_: use.tensor(a).then(formula, use.tensor(b))


def _scaled(formula: str) -> Rule:
    return lambda use, a, b, alpha, *_: use.tensor(a).then(formula, use.tensor(b) * alpha)


def _floored(formula: str) -> Rule:
    def divide(use: Use, a: Any, b: Any) -> StridedView:
        if use.type.dtype == bool:
            raise UnsupportedError("a division of booleans")
        return _binary(formula)(use, a, b)

    return divide


def _real(function: Any) -> Rule:
    return lambda use, x, *_: function(x.to("float32"))


def _comparison(formula: str, *, swap: bool = False) -> Rule:
    return lambda use, a, b: use.program.apply(formula, *use.promoted(*((b, a) if swap else (a, b))), dtype="bool")


def _equals_number(use: Use, x: StridedView, number: Any) -> StridedView:
    """MindSpore casts an integer to the type of an integer tensor, so 300 equals the uint8 44. `<` does not."""
    wraps = isinstance(number, int) and "int" in x.dtype
    return _comparison("eq")(use, x, use.tensor(number, x.dtype) if wraps else number)


def _divide(use: Use, a: Any, b: Any, *_: Any) -> StridedView:
    if use.type.dtype != "float32":
        raise UnsupportedError("a division of integers that is not rounded down")
    return use.tensor(a) / use.tensor(b)


elementwise("Add", lambda use, a, b, *_: add(use.tensor(a), use.tensor(b)))
elementwise("Sub", _binary("sub"))
elementwise("Mul Muls", _binary("mul"))
elementwise("Div Divs RealDiv", _divide)
elementwise("AddExt AddScalar", _scaled("add"))
elementwise("SubExt SubScalar", _scaled("sub"))
elementwise("AddN", lambda use, terms: functools.reduce(add, terms))
elementwise("FloorDiv", _floored("floor_divide"))
elementwise("RemainderScalarTensor RemainderTensorScalar RemainderTensorTensor FloorMod", _floored("remainder"))
elementwise("Maximum", _binary("maximum"))
elementwise("Minimum", _binary("minimum"))
elementwise("LogicalAnd BitwiseAnd", _binary("and_"))
elementwise("LogicalOr BitwiseOr", _binary("or_"))
elementwise("LogicalXor", _binary("xor"))
elementwise("LogicalNot", lambda use, x: use.tensor(x).then("xor", True))

elementwise("Assign InplaceCopy", lambda use, _, value, *rest: use.tensor(value), writes=(0,))
elementwise("AssignAdd", _binary("add"), writes=(0,))
elementwise("AssignSub", _binary("sub"), writes=(0,))
elementwise("InplaceAddExt InplaceAddsExt", _scaled("add"), writes=(0,))
elementwise("InplaceSubExt InplaceSubScalar", _scaled("sub"), writes=(0,))
elementwise("InplaceMul InplaceMuls", _binary("mul"), writes=(0,))
elementwise("InplaceDiv InplaceDivs", _divide, writes=(0,))

elementwise("Equal", _comparison("eq"))
elementwise("EqScalar", _equals_number)
elementwise("NotEqual", _comparison("ne"))
elementwise("Less LessScalar", _comparison("lt"))
elementwise("LessEqual", _comparison("le"))
elementwise("Greater", _comparison("lt", swap=True))
elementwise("GreaterEqual GreaterEqualScalar", _comparison("le", swap=True))
elementwise("IsNan", lambda use, x: use.program.apply("ne", x, x, dtype="bool"))
elementwise("IsFinite", _real(lambda x: x.then("abs") < math.inf))

elementwise("Neg", lambda use, x: -x)
elementwise("Square", lambda use, x: x * x)
elementwise("Abs", lambda use, x: x.then("abs"))
elementwise("Sign", lambda use, x: x.then("sign"))
elementwise("Reciprocal", _real(lambda x: 1 / x))
elementwise("Rsqrt", _real(lambda x: 1 / x.then("sqrt")))
elementwise("Atanh", _real(lambda x: 0.5 * (x.then("log1p") - (-x).then("log1p"))))
for _name in ("Sqrt", "Exp", "Expm1", "Log", "Log1p", "Erf", "Sin", "Cos", "Tanh", "Sigmoid", "Softplus"):
    elementwise(_name, _real(operator.methodcaller("then", _name.lower())))
elementwise("Floor", lambda use, x: x.then("floor") if x.dtype == "float32" else x)
elementwise("Ceil", lambda use, x: x.then("ceil") if x.dtype == "float32" else x)
elementwise("Trunc", lambda use, x: x.then("trunc") if x.dtype == "float32" else x)
elementwise("Tan", _real(lambda x: x.then("sin") / x.then("cos")))
elementwise("SqrtGrad", lambda use, y, dy: dy / (y + y))
elementwise("RsqrtGrad", lambda use, y, dy: dy * -0.5 * y * y * y)
elementwise("Lerp", lambda use, start, end, weight: start + (end - start) * weight)
elementwise("Select", lambda use, condition, yes, no: condition.then("where", use.tensor(yes), use.tensor(no)))
elementwise("MaskedFill MaskedFillScalar", lambda use, x, mask, value: mask.then("where", use.tensor(value), x))


@elementwise("Round")
def _round(use: Use, x: StridedView, decimals: int) -> StridedView:
    if x.dtype != "float32":
        raise UnsupportedError("the rounding of integers")
    return (x * 10.0**decimals).then("rint") / 10.0**decimals


@elementwise("ClampScalar ClampTensor")
def _clamp(use: Use, x: StridedView, low: Any, high: Any) -> StridedView:
    x = use.tensor(x)
    for formula, limit in (("maximum", low), ("minimum", high)):
        if limit is not None:
            x = x.then(formula, use.tensor(limit))
    return x


@elementwise("Pow PowTensorScalar")
def _power(use: Use, base: Any, exponent: Any) -> StridedView:
    base, exponent = use.tensor(base), use.tensor(exponent)
    if exponent.number in (0, 1, 2, 3, 4):
        return functools.reduce(operator.mul, [base] * int(exponent.number), use.tensor(1))
    if base.dtype != "float32":
        raise UnsupportedError("a general power of integers")
    return base.then("pow", exponent)
