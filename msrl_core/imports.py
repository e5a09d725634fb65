"""Imports names on first use, so that listing plugins stays quick, and in one thread at a time."""

import pkgutil
import threading
from collections.abc import Callable
from typing import Any

__all__ = ["import_name", "mindspore_lock"]

mindspore_lock = threading.RLock()
"""Held while a thread imports, builds networks or calls MindSpore, none of which is safe in two threads at once."""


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
