"""Makes, locks and writes the directory of a run."""

import contextlib
import errno
import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from msrl_core import InputError, Run, TrainingError
from msrl_core.run import RunPath
from msrl_core.state.files import DRAFT, atomic_write, to_json

__all__ = ["check_unused", "creating", "explain_disk_full", "locked", "new_directory", "write_json"]

PLAN = "seeds.json"
"""The config that the runs in a folder of seeds share."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_json(run: Run, name: str, data: Any) -> None:
    """Replace a JSON file in the run's directory atomically."""
    write_text(run, name, to_json(data, indent=2) + "\n")


def write_text(run: Run, name: str, text: str) -> None:
    """Replace a file in one move, so that a reader never sees half of it."""
    with explain_disk_full(run), atomic_write(run.path / name, locked=True) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


@contextlib.contextmanager
def locked(run: Run) -> Iterator[None]:
    """Lock the run's directory against other training processes. The lock is released if the process dies."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(run.path / ".lock").acquire(blocking=False))
        except filelock.Timeout:
            raise InputError(f"Another process is training in {run.directory}. Wait for it, or stop it.") from None
        except PermissionError:
            raise InputError(f"Cannot write in {run.directory}. Copy the run to a folder of your own.") from None
        yield


def check_unused(out: RunPath) -> None:
    """Refuse a path that holds anything, except what a run leaves if it is killed before it has written its config."""
    path = Path(out)
    if path.exists() and not (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        resumable = any((path / name).exists() for name in ("config.json", PLAN))
        resume = f", or continue it with --resume {path}" if resumable else ""
        raise InputError(f"{path} exists already, and is never overwritten. Choose another --out{resume}.")


@contextlib.contextmanager
def new_run(out: Run | None, label: str, home: Path) -> Iterator[Run]:
    """Make and lock the directory `out`, or a new one under `home`/runs that is named after `label` and the time."""
    with creating():
        run = out or new_directory(label, home)
        check_unused(run)
        run.checkpoints.folder.mkdir(parents=True, exist_ok=True)
    with locked(run):
        check_unused(run)  # Another process may have chosen the same path.
        yield run


@contextlib.contextmanager
def creating() -> Iterator[None]:
    """Return a context that turns a failure to create a run's directory into a clear error."""
    try:
        with explain_disk_full("a new run"):
            yield
    except OSError as error:
        raise InputError(f"Cannot create {error.filename}: {error.strerror}. Choose another --out.") from None


@contextlib.contextmanager
def explain_disk_full(folder: RunPath) -> Iterator[None]:
    """Return a context that turns a full disk, while writing in `folder`, into a one-line error."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        place = error.filename or f"the files of {os.fspath(folder)}"
        raise TrainingError(
            f"Cannot write {place}: {error.strerror}. Any checkpoints are intact: make room, then resume."
        ) from None


def new_directory(label: str, home: Path) -> Run:
    """Make an empty directory under `home`/runs that no other process has."""
    name = re.sub(r"[^\w.]+", "-", f"{label[-100:]} {time.strftime('%Y%m%d-%H%M%S')}")
    for attempt in itertools.count(1):
        run = Run(Path("runs", name if attempt == 1 else f"{name}-{attempt}"), home)
        run.directory.parent.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            run.directory.mkdir()
            break
    return run


def _is_leftover(path: Path) -> bool:
    if path.name == "checkpoints" and path.is_dir():
        return not any(path.iterdir())
    return path.name in (".lock", DRAFT)
