"""Guards that reach inside MindSpore. Each holds only for a `with` block, and leaves MindSpore as it was."""

import ast
import contextlib
from collections.abc import Iterator
from typing import Any

from mindspore import nn, ops
from mindspore.graph._parse.parser import Parser
from mindspore.ops.auto_generate import gen_ops_def

from msrl_core.errors import InputError

_tanh = ops.Tanh()


def _bounded(x: Any) -> Any:
    y = _tanh(x)
    return ops.where(y.abs() > 1, ops.sign(y), y)  # `ops.clamp` would turn a NaN into a number


def _bounded_layer(self: Any, x: Any) -> Any:
    return _bounded(x)


@contextlib.contextmanager
def bounded_tanh() -> Iterator[None]:
    """Keep `ops.tanh` and `nn.Tanh` within [-1, 1]. MindSpore's reaches 1.00001, and then `log(1 - a * a)` is NaN."""
    with _replaced(gen_ops_def, "tanh_op", _bounded), _replaced(nn.Tanh, "construct", _bounded_layer):
        yield


@contextlib.contextmanager
def unambiguous_extremes() -> Iterator[None]:
    """Refuse `x.max(1)[0]` in the source that the block compiles.

    Called eagerly, `x.max(1)` returns values and positions. Compiled, it returns only values, and `[0]` is the first.
    """
    parse = Parser.parse
    found: list[tuple[str, ast.AST]] = []

    def checking(parser: Any) -> Any:
        tokens, tree = parse(parser)
        if tree is not None and not parser.function_module.startswith("mindspore."):
            found.extend((parser.function_name, node) for node in ast.walk(tree) if _is_ambiguous(node))
        return tokens, tree

    try:
        with _replaced(Parser, "parse", checking):
            yield
    finally:
        if found:  # also the likely cause of any error from the compiler
            raise InputError(
                f"`{ast.unparse(found[0][1])}` in {found[0][0]} means one thing in eager MindSpore and another when "
                "it is compiled. Name the argument: `axis=` gives the values, and `dim=` gives values and positions."
            )


def _is_ambiguous(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(
            ast.Call(ast.Attribute(attr="max" | "min"), [ast.Constant() | ast.UnaryOp(operand=ast.Constant()), *_], [])
        ):
            return True
    return False


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
