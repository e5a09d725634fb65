"""Tells a user's code, which must be searched and watched, from library code, which vouches for itself.

A package vouches in its `__init__`. `MSRL_NAMES_STATE = True` promises that its classes list all their state in
`state_parts` and keep their layers where MindSpore finds them. `MSRL_CACHE_GRAPHS = True` promises that its Cells read
no hidden state: see `msrl_engine_mindspore.graph_cache`.
"""

import dis
import functools
import inspect
import itertools
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from msrl_state.walk import package_of

__all__ = ["is_installed", "is_library", "may_read_state", "module_of", "names_in", "promises"]

_STATELESS = {"mindspore", "numpy", "attr", "attrs", *sys.stdlib_module_names} - {"__main__"}


def promises(package: str, flag: str) -> bool:
    """Return whether an imported package has set `flag`, such as `MSRL_NAMES_STATE`."""
    return getattr(sys.modules.get(package), "__dict__", {}).get(flag) is True


def module_of(code: Any) -> str:
    """Return the module in which a class, a function or a module was written, whatever a decorator says."""
    if isinstance(code, ModuleType):
        return code.__name__
    return str(code.__globals__.get("__name__") if isinstance(code, FunctionType) else code.__module__)


def names_in(code: CodeType) -> set[str]:
    """Return the globals, attributes and strings that a function's code names, inner functions included."""
    names = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    return names.union(*(names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def may_read_state(code: Any) -> bool:
    """Return whether a class, a function or a module may read values that change without notice."""
    package = module_of(code).partition(".")[0]
    return package not in _STATELESS and not promises(package, "MSRL_CACHE_GRAPHS")


def is_library(code: Any) -> bool:
    """Return whether a class or function comes from a package that declares its own state."""
    package = package_of(code)
    return package == "mindspore" or promises(package, "MSRL_NAMES_STATE")


def is_users(holder: Any, attribute: str) -> bool:
    """Return whether an attribute is a user's, and not one that a library class, or base class, keeps for itself."""
    if isinstance(holder, FunctionType):
        return not is_library(holder) and not hasattr(holder, "__wrapped__")  # a wrapper takes the module of another
    cls: Any = type(holder)
    return not is_library(cls) and attribute not in _library_attributes(cls)


def methods(classes: Iterable[type]) -> Iterator[CodeType]:
    """Yield the code of each method that `classes` define."""
    for cls in classes:
        for member in vars(cls).values():
            if isinstance(member, FunctionType):
                yield getattr(inspect.unwrap(member), "__code__", member.__code__)


def shared_values(cls: type) -> dict[str, Any]:
    """Return the class attributes of a user's class, and the globals that its methods other than `__init__` name."""
    values: dict[str, Any] = {}
    for base in (each for each in reversed(cls.__mro__) if not is_library(each)):
        module = getattr(sys.modules.get(base.__module__), "__dict__", {})
        names = (name for method in methods([base]) if method.co_name != "__init__" for name in method.co_names)
        values |= {name: module[name] for name in names if name in module} | dict(vars(base))
    return values


@functools.cache
def assigned(method: CodeType) -> frozenset[str]:
    """Return the attributes that a method assigns to `self`."""
    own = set(method.co_varnames[:1])
    return frozenset(
        store.argval
        for load, store in itertools.pairwise(dis.get_instructions(method))
        if store.opname == "STORE_ATTR" and isinstance(load.argval, str) and load.argval in own
    )


@functools.lru_cache(1024)
def _library_attributes(cls: type) -> set[str]:
    bases = [base for base in cls.__mro__ if is_library(base)]
    cached = {
        name for base in bases for name, member in vars(base).items() if type(member) is functools.cached_property
    }
    # `walk` leaves out what MindSpore keeps on every Cell, and its many methods would take long to read.
    theirs = methods(base for base in bases if base.__module__ != "mindspore.nn.cell")
    own = methods(base for base in cls.__mro__ if base not in bases)
    return cached.union(*map(assigned, theirs)).difference(*map(assigned, own))


_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def is_installed(code: Any) -> bool:
    """Return whether a class, a function or a module comes with Python or with an installed package."""
    file = getattr(sys.modules.get(module_of(code)), "__file__", None) or ""
    return module_of(code) == "builtins" or "site-packages" in file or file.startswith(_INSTALLED)
