"""The disk cache of compiled code. An entry that is missing, damaged or cannot be written only costs time."""

import contextlib
import functools
import os
import tempfile
import zlib
from pathlib import Path

import platformdirs

from msrl_core.notices import log
from msrl_core.state.files import atomic_write

__all__ = ["cache_directory", "read_entry", "write_entry"]


def cache_directory() -> Path:
    """Return the kernel cache: `MSRL_CACHE_DIR`, or the user's cache folder. It is safe to delete."""
    try:
        return Path(os.environ.get("MSRL_CACHE_DIR") or platformdirs.user_cache_dir("msrl")).expanduser()
    except RuntimeError:  # the user has no home
        return Path(_scratch().name)


def read_entry(path: Path) -> bytes | None:
    """Return what `write_entry` stored under this name, or None if the file is not there or is not intact."""
    with contextlib.suppress(OSError, zlib.error):  # zlib has a checksum
        name, _, content = zlib.decompress(path.read_bytes()).partition(b"\0")
        return content if name == path.name.encode() else None
    return None


def write_entry(path: Path, content: bytes) -> None:
    """Store an entry atomically, or say once that the cache cannot be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, durable=False) as draft:
            draft.write_bytes(zlib.compress(path.name.encode() + b"\0" + content, 1))
    except OSError as error:
        say_once(
            f"Compiled code cannot be kept in {cache_directory()} ({error.strerror}), so each run compiles it again. "
            "Set MSRL_CACHE_DIR to a writable folder."
        )


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="msrl-cache-")


@functools.cache
def say_once(message: str) -> None:
    log.info(message)
