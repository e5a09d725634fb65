"""Tells a user's code from that of libraries, and of packages whose graphs may be cached."""

import sys
import types
from typing import Any

_PROMISE = "MSRL_CACHE_GRAPHS"
_LIBRARIES = {"mindspore", "numpy", "attr", "attrs", *sys.stdlib_module_names} - {"__main__"}


def module_of(code: Any) -> str:
    """Return the module in which a class, a function or a module was written, whatever a decorator says."""
    if isinstance(code, types.ModuleType):
        return code.__name__
    return str(code.__globals__.get("__name__") if isinstance(code, types.FunctionType) else code.__module__)


def is_users(code: Any) -> bool:
    """Return whether a class, a function or a module may read state that changes without notice."""
    package = module_of(code).partition(".")[0]
    return package not in _LIBRARIES and not promises(sys.modules.get(package))


def promises(package: Any) -> bool:
    """Return whether a package has set `MSRL_CACHE_GRAPHS`. See `graph_cache` for what that says."""
    return getattr(package, "__dict__", {}).get(_PROMISE) is True


def names_in(code: types.CodeType) -> set[str]:
    """Return the globals, attributes and strings that a function's code names, inner functions included."""
    names = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    return names.union(*(names_in(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))
