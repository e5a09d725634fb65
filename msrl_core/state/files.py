"""Atomic file writes, and strict JSON."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

__all__ = ["DRAFT", "atomic_write", "to_json"]

DRAFT = ".draft"
"""The prefix of the names of files and folders that are still being written."""
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|NaN|Infinity')
_SPELLINGS = {"NaN": "null", "Infinity": "1e999"}


def to_json(data: Any, indent: int | None = None) -> str:
    """Return `data` as JSON, with NaN as null and infinity as 1e999, which is read back as infinity."""
    return _STRING_OR_CONSTANT.sub(lambda match: _SPELLINGS.get(match[0], match[0]), json.dumps(data, indent=indent))


@contextlib.contextmanager
def atomic_write(path: Path, *, locked: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` if the block succeeds.

    Args:
        locked: Whether no other process writes in that folder. Any leftover temporary file is then removed.
        durable: Whether to wait until it is on the disk.
    """
    draft = path.with_name(DRAFT if locked else f"{DRAFT}-{os.urandom(6).hex()}{path.suffix}")
    _remove(draft)
    try:
        yield draft
        for written in (*draft.rglob("*"), draft) if durable else ():
            _sync(written)
        draft.replace(path)
        if durable:
            _sync(path.parent)
    finally:
        _remove(draft)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
