"""Reads the Python expressions in an RL Zoo file as data, without running them."""

import ast
from typing import Any

import attrs

from msrl_core import InputError


@attrs.frozen(repr=False)
class Code:
    """A part of an expression that only running it would give a value, such as `nn.ReLU`."""

    text: str

    def __repr__(self) -> str:
        return self.text


def read_table(key: str, value: Any) -> dict[str, Any]:
    """Return a table that is given as one, or as the text `dict(...)` or `{...}`."""
    try:
        table = _value(ast.parse(value.strip(), mode="eval").body) if isinstance(value, str) else value
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last is the parser's, for deep nesting
        table = value
    if not isinstance(table, dict | None):
        raise InputError(f'{key} is {value!r:.200}. Write it as a table, or as "dict(name=value, ...)".')
    return dict(table or {})


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("dict"), [], keywords) if all(each.arg for each in keywords):
            return {each.arg: _value(each.value) for each in keywords}
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return Code(ast.unparse(node))
