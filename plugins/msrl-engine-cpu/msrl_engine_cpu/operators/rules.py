"""The table of rules.

A rule takes a `Use` and the operator's inputs, and returns its result. That may have another type than MindSpore's, or
another shape of the same size, or one that broadcasts to it. A rule puts what it writes to its inputs in
`Use.written`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from msrl_engine_cpu.program import DTYPES, Program, UnsupportedError
from msrl_engine_cpu.view import StridedView

Rule = Callable[..., Any]

RULES: dict[str, Rule] = {}
"""The rule of each operator."""

ELEMENTWISE: set[str] = set()
"""The operators whose rules only apply formulas to operands that broadcast together."""


class Use(NamedTuple):
    """One use of an operator: the type of its output, its attributes, and the new values of inputs, by position.

    All uses of a primitive share its attributes. One that MindSpore derives from a shape, such as a convolution's
    `pad_list`, is right only for the last use, so a rule must derive it again.
    """

    program: Program
    type: Any
    attributes: dict[str, Any]
    written: dict[int, StridedView]

    def tensor(self, value: Any, dtype: str | None = None) -> StridedView:
        """Return a view or a number as a view of `dtype`, which by default is that of the output."""
        dtype = dtype or self.type.dtype.name
        return value.to(dtype) if isinstance(value, StridedView) else self.program.constant(value, dtype)

    def promoted(self, *values: Any) -> list[StridedView]:
        """Return views and numbers as views of float32 if one is real, or else of a type that holds them all."""
        dtypes = [value.dtype if isinstance(value, StridedView) else np.min_scalar_type(value) for value in values]
        real = any(np.dtype(dtype).kind == "f" for dtype in dtypes)
        dtype = "float32" if real else np.result_type(*dtypes).name
        return [self.tensor(value, dtype if dtype in DTYPES else "int64") for value in values]


def rule(names: str, function: Rule | None = None, *, writes: tuple[int, ...] = ()) -> Any:
    """Register `function` for the operators in `names`. Without it, return a decorator.

    With `writes`, the function returns the new values of the inputs at those positions.
    """
    if function is None:
        return lambda decorated: rule(names, decorated, writes=writes)

    def writing(use: Use, *inputs: Any) -> tuple[StridedView, ...]:
        result = function(use, *inputs)
        values = result if isinstance(result, tuple) else (result,)
        use.written.update(zip(writes, values, strict=True))
        return values

    RULES.update(dict.fromkeys(names.split(), writing if writes else function))
    return function


def elementwise(names: str, function: Rule | None = None, *, writes: tuple[int, ...] = ()) -> Any:
    """As `rule`, for operators that belong in `ELEMENTWISE`."""
    ELEMENTWISE.update(names.split())
    return rule(names, function, writes=writes)


def known(value: Any) -> Any:
    """Return a setting, such as an axis or a shape, as plain numbers, even if the graph holds it as a tensor."""
    if isinstance(value, tuple):
        return tuple(known(item) for item in value)
    if not isinstance(value, StridedView):
        return value
    if value.shape:
        return tuple(known(value[index]) for index in range(value.shape[0]))
    if value.number is None:
        raise UnsupportedError("an axis or a size that is computed from tensors")
    return value.number
