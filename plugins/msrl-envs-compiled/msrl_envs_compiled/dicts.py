"""Compiles the dicts that a function returns, such as observations, as tuples with named members.

Numba does that by itself only if the values differ in type. Otherwise it builds a hash table at each step, which takes
seconds to compile and over 100 ns for each key.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import impl_ret_borrowed
from numba.core.ir_utils import build_definitions, find_const, guard
from numba.extending import intrinsic


@register_pass(mutates_CFG=False, analysis_only=False)
class ReturnedDicts(FunctionPass):
    """Rewrites each dict with constant string keys that the function only returns, alone or in a tuple or a dict."""

    _name = "msrl_returned_dicts"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        statements = [statement for block in code.blocks.values() for statement in block.body]

        def rewritten(block: Any) -> Iterator[Any]:
            for statement in block.body:
                if _operation(statement) == "build_map" and _is_only_returned(statement.target.name, statements, set()):
                    items, place = statement.value.items, statement.loc
                    keys = tuple(guard(find_const, code, key) for key, _ in items)
                    if keys and all(type(key) is str for key in keys) and len(set(keys)) == len(keys):
                        maker = block.scope.redefine("$make_dict", place)
                        yield ir.Assign(ir.Global("make_dict", _maker(keys), place), maker, place)
                        statement.value = ir.Expr.call(maker, [value for _, value in items], (), place)
                yield statement

        for block in code.blocks.values():
            block.body = list(rewritten(block))
        code._definitions = build_definitions(code.blocks)
        state.typingctx.refresh()  # to learn of new makers
        return True


def _operation(statement: Any) -> str | None:
    """Return the kind of expression that a statement assigns, or None if it assigns none."""
    if not isinstance(statement, ir.Assign):
        return None
    return "cast" if isinstance(statement.value, ir.Var) else vars(statement.value).get("op")


def _is_only_returned(name: str, statements: Sequence[Any], seen: set[str]) -> bool:
    if name in seen:
        return True
    seen.add(name)
    for statement in statements:
        defines_it = isinstance(statement, ir.Assign) and statement.target.name == name
        if defines_it or isinstance(statement, ir.Return) or name not in {each.name for each in statement.list_vars()}:
            continue
        passes_it_on = _operation(statement) in ("cast", "build_tuple", "build_map")
        if not passes_it_on or not _is_only_returned(statement.target.name, statements, seen):
            return False
    return True


@functools.cache
def _maker(keys: tuple[str, ...]) -> Any:
    """Return a function for compiled code, which makes a dict with these keys from its arguments."""

    @intrinsic(prefer_literal=True)
    def make_dict(_: Any, *values: Any) -> Any:
        kinds = [each if isinstance(each, types.LiteralStrKeyDict) else types.unliteral(each) for each in values]
        made = types.LiteralStrKeyDict(dict(zip(map(types.literal, keys), kinds, strict=True)))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            members = [builder.extract_value(arguments[0], index) for index in range(len(keys))]
            return impl_ret_borrowed(context, builder, made, context.make_tuple(builder, made, members))

        return made(types.StarArgTuple.from_types(kinds)), generate

    return make_dict
