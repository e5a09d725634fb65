"""Tells a user's code, whose state must be searched for, from library code, which names its own.

MindSpore and the core are library code. So is a package with `MSRL_NAMES_STATE = True` in its `__init__`, which
promises that its classes list all their state in `state_parts` and keep their layers where MindSpore finds them.
"""

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from msrl_core.walk import package_of


def is_library(code: Any) -> bool:
    """Return whether a class or a function is library code."""
    package = package_of(code)
    promised = getattr(sys.modules.get(package), "__dict__", {}).get("MSRL_NAMES_STATE")
    return package in ("mindspore", "msrl_core") or promised is True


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
