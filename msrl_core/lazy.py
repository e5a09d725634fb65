"""Exports that are imported on first use, so that listing plugins stays quick."""

import pkgutil
from collections.abc import Callable
from typing import Any

from msrl_core.process import mindspore_lock


def import_name(name: str) -> Any:
    """Import `module:name`. Threads take turns: two that enter one package by different modules can deadlock."""
    with mindspore_lock:
        return pkgutil.resolve_name(name)


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """Return a module `__getattr__` that finds each name in its module, given relative to `package`."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_name(f"{package}.{modules[name]}:{name}")

    return find
