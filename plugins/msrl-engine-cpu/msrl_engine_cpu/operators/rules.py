"""The table of rules.

A rule takes a `Use` and the operator's inputs, and returns its result. That may have another type than MindSpore's, or
another shape of the same size, or one that broadcasts to it. The rule of an operator that writes to its inputs returns
their new values.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from msrl_engine_cpu.program import DTYPES, Program, UnsupportedError
from msrl_engine_cpu.view import View

Rule = Callable[..., Any]

RULES: dict[str, tuple[Rule, tuple[int, ...]]] = {}
"""For each operator, its rule and the positions of the inputs that it writes."""


class Use(NamedTuple):
    """One use of an operator: the type of its output, and its attributes."""

    program: Program
    type: Any
    attributes: dict[str, Any]

    def tensor(self, value: Any, dtype: str | None = None) -> View:
        """Return a view or a number as a view of `dtype`, which by default is that of the output."""
        dtype = dtype or self.type.dtype.name
        return value.to(dtype) if isinstance(value, View) else self.program.constant(value, dtype)

    def promoted(self, *values: Any) -> list[View]:
        """Return views and numbers as views of one type that suits them all."""
        dtypes = [value.dtype for value in values if isinstance(value, View)]
        dtypes += ["float32" for value in values if isinstance(value, float)]
        dtype = min(dtypes, key=DTYPES.index)
        if dtype != "float32" and any(isinstance(value, int) and not 0 <= value <= 1 for value in values):
            dtype = "int64"
        return [self.tensor(value, dtype) for value in values]


def rule(names: str, function: Rule | None = None, *, writes: tuple[int, ...] = ()) -> Any:
    """Register `function` for the operators in `names`. Without it, return a decorator."""
    if function is None:
        return lambda decorated: rule(names, decorated, writes=writes)
    RULES.update(dict.fromkeys(names.split(), (function, writes)))
    return function


def known(value: Any) -> Any:
    """Return a setting, such as an axis or a shape, as plain numbers, even if the graph holds it as a tensor."""
    if isinstance(value, tuple):
        return tuple(known(item) for item in value)
    if not isinstance(value, View):
        return value
    if value.shape:
        return tuple(known(value[index]) for index in range(value.shape[0]))
    if value.number is None:
        raise UnsupportedError("an axis or a size that is computed from tensors")
    return value.number
