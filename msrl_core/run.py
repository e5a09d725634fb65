"""Reads the directory of a run."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from msrl_core.arrays import Array
from msrl_core.discovery import backend
from msrl_core.errors import InputError
from msrl_core.state import Checkpoints

__all__ = ["RunPath", "runs_in"]

RunPath = str | os.PathLike[str]


class Run:
    """Reads a run's directory: its config, logs and checkpoints. It can be passed wherever a path can.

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
            if self.checkpoints.folder.is_dir() and not any(self.checkpoints.folder.iterdir()):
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
        return self._log("episodes.csv").numbers()

    @property
    def metrics(self) -> dict[str, Array]:
        """For each name in metrics.csv, its rows of `(step, value)`."""
        return self._log("metrics.csv").series()

    @property
    def checkpoints(self) -> Checkpoints:
        """The run's checkpoints."""
        return Checkpoints(self.path / "checkpoints")

    def _log(self, name: str) -> Any:
        saved_steps = max((checkpoint.steps for checkpoint in self.checkpoints.all("step")), default=-1)
        return backend("log")(self.directory / name, saved_steps)


def runs_in(folder: RunPath) -> list[Run]:
    """Return the runs directly inside `folder`, with seed-2 before seed-10. A run itself has none."""
    if Path(folder, "config.json").is_file():
        return []
    paths = (path.parent for path in Path(folder).glob("*/config.json"))
    return [Run(path) for path in sorted(paths, key=lambda path: (len(path.name), path.name))]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from None
