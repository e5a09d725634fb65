"""The directory that a run leaves."""

import contextlib
import csv
import errno
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import filelock
import numpy as np

from msrl_core.arrays import Array
from msrl_core.checkpoint import Checkpoints
from msrl_core.errors import InputError, TrainingError

RunPath = str | os.PathLike[str]
PLAN = "seeds.json"
"""The config that the runs in a folder of seeds share."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@attrs.frozen
class Run:
    """A run's directory. It can be passed wherever a path can."""

    directory: Path = attrs.field(converter=Path)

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
        header, *rows = self._lines("episodes.csv") or ["step,return,length"]  # empty until the first flush
        names = header.split(",")
        table = np.loadtxt(rows, delimiter=",", ndmin=2) if rows else np.zeros((0, len(names)))
        return {name: table[:, i].astype(int if name in ("step", "length") else float) for i, name in enumerate(names)}

    @property
    def metrics(self) -> dict[str, Array]:
        """For each name in metrics.csv, its rows of `(step, value)`."""
        series: dict[str, list[tuple[str, str]]] = {}
        for step, name, value in csv.reader(self._lines("metrics.csv")[1:]):
            series.setdefault(name, []).append((step, value))
        return {name: np.array(points, float) for name, points in series.items()}

    @property
    def checkpoints(self) -> Checkpoints:
        """The saved moments of the run."""
        return Checkpoints(self.directory / "checkpoints")

    def write_json(self, name: str, data: Any) -> None:
        """Replace a JSON file in one move, so that a reader never sees half of it."""
        draft = self.directory / f".{name}.draft"
        with needing_room(self):
            with draft.open("w", encoding="utf-8") as file:
                file.write(json.dumps(data, indent=2) + "\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.directory / name)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other training out of the directory. The system frees the lock if the process dies."""
        lock = filelock.FileLock(self.directory / ".lock")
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

    def _lines(self, name: str) -> list[str]:
        try:
            return (self.directory / name).read_text(encoding="utf-8").split("\n")[:-1]  # the last may be half written
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Give the folder of a run.") from None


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
def new_run(out: RunPath | None, label: str) -> Iterator[Run]:
    """Make and lock the directory `out`, or a new one under runs/ that is named after `label` and the time."""
    with creating():
        run = Run(out or new_directory(label))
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


def new_directory(label: str) -> Path:
    """Make an empty directory under runs/ that no other process has."""
    name = re.sub(r"[^\w.]+", "-", f"{label[-100:]} {time.strftime('%Y%m%d-%H%M%S')}")
    for attempt in itertools.count(1):
        path = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        path.parent.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            break
    return path


def _is_leftover(path: Path) -> bool:
    if path.name == "checkpoints" and path.is_dir():
        return not any(path.iterdir())
    return path.name in (".lock", ".config.json.draft", f".{PLAN}.draft")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from None
