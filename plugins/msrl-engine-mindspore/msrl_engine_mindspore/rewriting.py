"""Rewrites the expressions that mean one thing in eager MindSpore and another to its compiler.

This only keeps Cells on the fast path. What it misses, the comparison with eager MindSpore finds.
"""

import ast
import functools
import inspect
import types
from typing import Any

_mindspores_lines = functools.lru_cache(4096)(inspect.getsourcelines)  # its long docstrings are slow to tokenise


def source_lines(function: Any, in_place: bool) -> tuple[list[str], int]:
    """Return what `inspect.getsourcelines` does, with such expressions spelled so that both agree."""
    if function.__module__.startswith("mindspore."):
        return _mindspores_lines(getattr(function, "__func__", function))
    lines, first = inspect.getsourcelines(function)
    if inspect.isclass(function) or function.__name__ == "<lambda>":  # a class is read to word an error
        return lines, first
    code, cells = function.__code__, dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    owner = (cells["__class__"].cell_contents.__name__, *code.co_varnames[:1]) if "__class__" in cells else ()
    modules = frozenset(name for name, value in function.__globals__.items() if isinstance(value, types.ModuleType))
    instance = code.co_varnames[0] if _takes_instance(function, lines) else "self"
    return _rewritten("".join(lines), modules, owner, instance, in_place) or lines, first


def _takes_instance(function: Any, lines: list[str]) -> bool:
    """Return whether it is defined in a class, with no decorator such as `staticmethod`. It arrives unbound."""
    scope = function.__qualname__.rpartition(".")[0]
    in_class = bool(scope) and not scope.endswith("<locals>")
    return in_class and function.__code__.co_argcount > 0 and lines[0].lstrip().startswith("def ")


@functools.lru_cache(4096)
def _rewritten(
    source: str, modules: frozenset[str], owner: tuple[str, ...], instance: str, in_place: bool
) -> list[str]:
    """Return the new lines, or none if nothing changes. `instance` is a method's own name for `self`."""
    tree: Any = ast.parse(f"if True:\n{source}").body[0] if source[0].isspace() else ast.parse(source)
    tree = tree.body[0]
    before = ast.unparse(tree)
    after = ast.unparse(_with_self(_Rewriter(modules, owner, in_place).visit(tree), instance))
    return [] if after == before else f"{after}\n".splitlines(keepends=True)


def _with_self(tree: ast.AST, instance: str) -> ast.AST:
    """Rename `instance` to `self`, unless that name is taken. The compiler knows a method's instance by no other."""
    fields = {ast.Name: "id", ast.arg: "arg"}
    names = [(node, fields[type(node)]) for node in ast.walk(tree) if type(node) in fields]
    if all(getattr(node, field) != "self" for node, field in names):
        for node, field in names:
            if getattr(node, field) == instance:
                setattr(node, field, "self")
    return tree


class _Rewriter(ast.NodeTransformer):
    """`modules` are the globals that name modules, and `owner` the arguments that a bare `super()` stands for."""

    def __init__(self, modules: frozenset[str], owner: tuple[str, ...], in_place: bool) -> None:
        self._modules, self._owner, self._in_place = modules, owner, in_place

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        """Eagerly, `h += x` makes a new tensor. Compiled, it overwrites one that a gradient or an alias may need."""
        self.generic_visit(node)
        if self._in_place or not isinstance(node.target, ast.Name):
            return node
        return ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value), lineno=node.lineno)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """So does the statement `h.add_(x)`."""
        self.generic_visit(node)
        match node.value:
            case ast.Call(ast.Attribute(ast.Name() as name, "add_" | "sub_" | "mul_" | "div_") as method) as call:
                if not self._in_place:
                    method.attr = method.attr[:-1]
                    return ast.Assign([name], call, lineno=node.lineno)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Compiled, a negative power of an integer is an integer: `2**-1` is 0."""
        self.generic_visit(node)
        match node:
            case ast.BinOp(op=ast.Pow(), right=ast.UnaryOp(op=ast.USub())):
                node.right = ast.BinOp(node.right, ast.Mult(), ast.Constant(1.0))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        method, arguments = node.func, node.args
        if isinstance(method, ast.Name) and method.id == "super" and not arguments and self._owner:
            # Compiled, a bare `super()` starts from the instance's class, so in a subclass it calls itself.
            node.args = [ast.Name(name) for name in self._owner]
        if not isinstance(method, ast.Attribute) or self._is_module(method.value):
            return node
        if any(isinstance(argument, ast.Starred | ast.Tuple | ast.List) for argument in arguments):
            return node
        keywords = {keyword.arg for keyword in node.keywords}
        if method.attr in ("max", "min") and arguments and keywords <= {"keepdim"}:  # compiled: values alone
            named = [ast.keyword(*pair) for pair in zip(("dim", "keepdim"), arguments, strict=False)]
            return ast.Call(method, [], named + node.keywords)
        if method.attr == "argmax" and not arguments and not keywords:  # compiled: along the last axis
            flat = ast.Call(ast.Attribute(method.value, "reshape"), [ast.Constant(-1)], [])
            return ast.Call(ast.Attribute(flat, "argmax"), [ast.Constant(0)], [])
        if method.attr in ("max", "min") and not arguments and not keywords:  # compiled, its gradient branches
            method.attr = f"a{method.attr}"
        if method.attr in ("std", "argmin") and "dim" in keywords <= {"dim", "keepdim"}:  # compiled: other operators
            for keyword in node.keywords:
                keyword.arg = "axis" if keyword.arg == "dim" else "keepdims"
        if method.attr == "transpose" and len(arguments) == 2:  # compiled: the order of all axes
            method.attr = "swapaxes"
        return node

    def _is_module(self, node: ast.AST) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id in self._modules
