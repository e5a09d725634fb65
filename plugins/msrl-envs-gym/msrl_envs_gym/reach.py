"""Finds the environments that cannot reach `np.random` or `random`, whose steps need no swap of those generators."""

import dis
import gc
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

_TRUSTED = {"ale_py", "Box2D", "gymnasium", "msrl_envs_gym", "mujoco", "numpy", *sys.stdlib_module_names}
_TRUSTED -= {"importlib", "random", "runpy", "statistics"}
"""Packages whose code does not draw from the global generators."""
_MOST_OBJECTS = 5000


def may_use_global_random(env: Any) -> bool:
    """Follow all that `env` holds and that its code names. Whatever is in doubt counts as a use.

    The task's constructor, which may load data with any library, has run. It counts only if other code may call it.
    """
    task = env.unwrapped
    is_gymnasiums = _module(type(task)).startswith("gymnasium.envs.")  # Some of these hold large tables.
    seen: dict[int, Any] = {id(task): task} if is_gymnasiums else {}
    classes = [cls for cls in type(task).__mro__ if "__init__" in vars(cls)]
    constructors = {id(function): function for function in (vars(cls)["__init__"] for cls in classes)}
    seen |= constructors
    if _finds_suspect([env], seen):
        return True
    named = {name for value in seen.values() if isinstance(value, types.CodeType) for name in value.co_names}
    if named.isdisjoint({"__init__", "__class__", "type", *(cls.__name__ for cls in type(task).__mro__)}):
        return False
    return _finds_suspect([seen.pop(key) for key in constructors], seen)


def _finds_suspect(waiting: list[Any], seen: dict[int, Any]) -> bool:
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, int | float | str):
            continue
        seen[id(value)] = value
        if len(seen) > _MOST_OBJECTS or _is_suspect(value):
            return True
        waiting += _reachable(value)
    return False


def _is_suspect(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return not _is_trusted(value.__name__) or value.__name__.startswith("numpy.random")
    if isinstance(value, types.CodeType):
        imports = dis.opmap["IMPORT_NAME"] in value.co_code[::2]
        return imports or not {"random", "eval", "exec", "globals", "modules", "__import__"}.isdisjoint(value.co_names)
    if isinstance(value, type):
        return not _is_trusted(_module(value)) and not _has_python_source(value)
    if isinstance(value, np.random.RandomState | random.Random):
        return True
    return isinstance(value, np.ndarray) and value.dtype.hasobject


def _reachable(value: Any) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        yield from (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
        if not _is_trusted(value.__globals__.get("__name__")):
            for code in _nested(value.__code__):
                yield from (code, *map(value.__globals__.get, code.co_names))
    elif isinstance(value, type):
        if not _is_trusted(_module(value)):
            yield from (*value.__bases__, *vars(value).values())
    elif not isinstance(value, types.ModuleType | types.CodeType):
        yield from (type(value), *gc.get_referents(value))


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _module(cls: type) -> str:
    return str(getattr(cls, "__module__", None))  # Some types written in C have none.


def _is_trusted(module: Any) -> bool:
    return str(module).partition(".")[0] in _TRUSTED


def _has_python_source(cls: type) -> bool:
    return str(getattr(sys.modules.get(_module(cls)), "__file__", "")).endswith(".py")
