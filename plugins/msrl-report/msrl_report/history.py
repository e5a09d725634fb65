"""Finds runs, and reads what they have recorded so far."""

import contextlib
import csv
import functools
import io
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from msrl_core import InputError, Run
from msrl_core.arrays import Array

Location = str | os.PathLike[str]


class Series(NamedTuple):
    """Finite values, and the steps at which they were recorded."""

    steps: Array
    values: Array


class History:
    """The records of one run.

    Attributes:
        title: The algorithm and environment.
        env_config: The environment's `config`.
        episode_keys: The columns of episodes.csv, after `step`.
    """

    def __init__(self, location: Location) -> None:
        self._run = Run(Path(location))
        config = self._run.config
        with self._reading("config.json"):
            self.title = f"{config['algorithm']['type']} on {config['env']['type']}"
            self.env_config = config["recorded"]["env_config"]
        with self._reading("episodes.csv") as path, path.open(encoding="utf-8", newline="") as file:
            self.episode_keys = next(csv.reader(file), ["step", "return", "length"])[1:]

    @property
    def keys(self) -> list[str]:
        """All that `series` has values for."""
        return [*self.episode_keys, *self._metrics]

    def series(self, key: str) -> Series:
        """Return a column of episodes.csv or a name in metrics.csv. It is empty if the run has neither."""
        rows = self._column(key) if key in self.episode_keys else self._metrics.get(key, np.empty((0, 2)))
        return Series(*rows[np.isfinite(rows).all(axis=1)].T)

    @functools.cached_property
    def _metrics(self) -> dict[str, Array]:
        with self._reading("metrics.csv"):
            return self._run.metrics

    def _column(self, key: str) -> Array:
        """Parse one column beside the steps, since a run can have millions of episodes."""
        index = self.episode_keys.index(key) + 1
        converters: dict[Any, Any] = {index: lambda cell: float(cell or math.nan)}
        with self._reading("episodes.csv") as path:
            data = path.read_bytes()
            rows = data[data.find(b"\n") + 1 : data.rfind(b"\n") + 1]  # The last line may be half written.
            if not rows:
                return np.empty((0, 2))
            return np.loadtxt(io.BytesIO(rows), delimiter=",", usecols=(0, index), converters=converters, ndmin=2)

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        path = self._run.directory / name
        try:
            yield path
        except (OSError, ValueError, LookupError, TypeError, csv.Error) as error:
            raise InputError(f"Cannot read {path} ({error}). Restore the file as msrl wrote it.") from error


def is_run(path: Path) -> bool:
    """Return whether `path` is a run directory."""
    return (path / "config.json").is_file()


def find_runs(location: Location) -> list[History]:
    """Return the run at `location`, or the runs directly inside it."""
    path = Path(location)
    if is_run(path):
        return [History(path)]
    if not path.is_dir():
        raise InputError(f"There is no folder {path}. Give a run's folder, or a folder of runs.")
    if runs := [History(child) for child in sorted(path.iterdir()) if is_run(child)]:
        return runs
    raise InputError(f"{path} holds no run. Give a folder that `msrl train` wrote, or the folder just above such runs.")
