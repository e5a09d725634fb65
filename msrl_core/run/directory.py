"""The directory that a run leaves."""

import contextlib
import errno
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from msrl_core import strict_json
from msrl_core.arrays import Array
from msrl_core.checkpoint import Checkpoints
from msrl_core.errors import InputError, TrainingError
from msrl_core.run.logs import EPISODES, METRICS, Log

RunPath = str | os.PathLike[str]
PLAN = "seeds.json"
"""The config that the runs in a folder of seeds share."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Run:
    """A run's directory. It can be passed wherever a path can, and stays the same if the working directory changes.

    Args:
        home: What a relative `directory` is relative to. By default the working directory.

    Attributes:
        path: The directory's absolute path.
    """

    def __init__(self, directory: RunPath, home: Path | None = None) -> None:
        self._given = Path(directory)
        self.path: Path = directory.path if isinstance(directory, Run) else Path(home or "", directory).absolute()

    @property
    def directory(self) -> Path:
        """The path as it was given, or the absolute one if that no longer leads here."""
        with contextlib.suppress(OSError):  # The working directory may have been removed.
            if self._given.absolute() == self.path:
                return self._given
        return self.path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.directory)!r})"

    def __fspath__(self) -> str:
        return str(self.directory)

    @property
    def config(self) -> dict[str, Any]:
        """The resolved config, with the versions and spaces under `recorded`."""
        path = self.directory / "config.json"
        if not path.is_file():
            if (self.directory / "checkpoints").is_dir() and all(map(_is_leftover, self.directory.iterdir())):
                raise InputError(
                    f"{self.directory} ended before it began training. Repeat the command that started it."
                )
            if runs := runs_in(self):
                raise InputError(
                    f"{self.directory} is a folder of runs. Give one of them, such as {runs[0].directory}."
                )
            raise InputError(
                f"{self.directory} is not a run: it has no config.json. Give the folder that training made."
            )
        config = _read_json(path)
        if not isinstance(config, dict) or "recorded" not in config:
            raise InputError(f"{self.directory} is not a run: training did not write its config.json.")
        return config

    @property
    def summary(self) -> dict[str, Any]:
        """The totals at the last checkpoint: `steps`, `episodes`, `updates`, `train_seconds`, `engine` and more."""
        return _read_json(self.directory / "summary.json")

    @property
    def episodes(self) -> dict[str, Array]:
        """The columns of episodes.csv: `step`, `return`, `length` and each key of `log_info`."""
        return Log(self.directory / EPISODES, self._saved_steps()).numbers()

    @property
    def metrics(self) -> dict[str, Array]:
        """For each name in metrics.csv, its rows of `(step, value)`."""
        series: dict[str, list[tuple[str, str]]] = {}
        for step, name, value, *_ in Log(self.directory / METRICS, self._saved_steps()).rows():
            series.setdefault(name, []).append((step, value))
        return {name: np.array(points, float) for name, points in series.items()}

    @property
    def checkpoints(self) -> Checkpoints:
        """The saved moments of the run."""
        return Checkpoints(self.path / "checkpoints")

    def write_json(self, name: str, data: Any) -> None:
        """Replace a JSON file in one move."""
        self.write_text(name, strict_json.dumps(data, indent=2) + "\n")

    def write_text(self, name: str, text: str) -> None:
        """Replace a file in one move, so that a reader never sees half of it."""
        draft = self.path / f".{name}.draft"
        with needing_room(self):
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path / name)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other training out of the directory. The system frees the lock if the process dies."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is training in {self.directory}. Wait for it, or stop it.") from None
        except PermissionError:
            raise InputError(f"Cannot write in {self.directory}. Copy the run to a folder of your own.") from None
        try:
            yield
        finally:
            lock.release()

    def _saved_steps(self) -> int:
        return max((checkpoint.steps for checkpoint in self.checkpoints.all("step")), default=-1)


def runs_in(folder: RunPath) -> list[Run]:
    """Return the runs directly inside `folder`, with seed-2 before seed-10. A run itself has none."""
    if Path(folder, "config.json").is_file():
        return []
    paths = (path.parent for path in Path(folder).glob("*/config.json"))
    return [Run(path) for path in sorted(paths, key=lambda path: (len(path.name), path.name))]


def check_unused(out: RunPath) -> None:
    """Refuse a path that holds anything, except what a run leaves if it is killed before it has written its config."""
    path = Path(out)
    if path.exists() and not (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        resume = (
            f", or go on with --resume {path}" if any((path / name).exists() for name in ("config.json", PLAN)) else ""
        )
        raise InputError(f"{path} exists already, and is never overwritten. Choose another --out{resume}.")


@contextlib.contextmanager
def new_run(out: Run | None, label: str, home: Path) -> Iterator[Run]:
    """Make and lock the directory `out`, or a new one under `home`/runs that is named after `label` and the time."""
    with creating():
        run = out or new_directory(label, home)
        check_unused(run)
        run.checkpoints.folder.mkdir(parents=True, exist_ok=True)
    with run.locked():
        check_unused(run)  # Another process may have chosen the same path.
        yield run


@contextlib.contextmanager
def creating() -> Iterator[None]:
    """Explain why the directory of a run cannot be made."""
    try:
        with needing_room("a new run"):
            yield
    except OSError as error:
        raise InputError(f"Cannot create {error.filename}: {error.strerror}. Choose another --out.") from None


@contextlib.contextmanager
def needing_room(folder: RunPath) -> Iterator[None]:
    """Turn a full disk into one line, whichever file in `folder` meets it."""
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
    return path.name in (".lock", ".config.json.draft", f".{PLAN}.draft")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from None
