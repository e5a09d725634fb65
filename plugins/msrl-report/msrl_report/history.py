"""Finds runs, and reads what they have recorded so far."""

import contextlib
import csv
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from msrl_core import InputError, Run
from msrl_core.agent import is_flag
from msrl_core.arrays import Array
from msrl_core.run import runs_in

Location = str | os.PathLike[str]


class Series(NamedTuple):
    """Finite values, and the steps at which they were recorded."""

    steps: Array
    values: Array


class History:
    """The records of one run.

    Attributes:
        title: The algorithm and environment.
        offline: Whether it learned from data alone. It then has no episodes, and its steps are updates.
        env_config: The environment's `config`.
    """

    def __init__(self, location: Location) -> None:
        self._run = Run(location)
        config = self._run.config
        with self._reading("config.json"):
            self.title = f"{config['algorithm']['type']} on {config['env']['type'] or 'data'}"
            self.offline = bool(config.get("updates"))
            self.env_config = config["recorded"]["env_config"]

    @property
    def episode_keys(self) -> list[str]:
        """The columns of episodes.csv, after `step`."""
        return [] if self.offline else list(self._episodes)[1:]

    @property
    def main_key(self) -> str:
        """What shows its learning best: the return, or offline its evaluations, or else its loss."""
        scores = (key for key in ("eval/mean_return", "eval/held_out") if key in self._metrics)
        return next(scores, "loss") if self.offline else "return"

    @property
    def keys(self) -> list[str]:
        """All that `series` has values for."""
        return [*self.episode_keys, *self._metrics]

    def series(self, key: str) -> Series:
        """Return a column of episodes.csv or a name in metrics.csv. It is empty if the run has neither."""
        if key in self.episode_keys:
            steps, values = self._episodes["step"], self._episodes[key]
            given = np.unique(values[~np.isnan(values)])[:3].tolist()  # three tell that it is no flag
            values = np.nan_to_num(values) if given and is_flag(given) else values
        else:
            steps, values = self._metrics.get(key, np.empty((0, 2))).T
        finite = np.isfinite(values)
        return Series(steps[finite].astype(float), values[finite].astype(float, copy=False))

    @functools.cached_property
    def _episodes(self) -> dict[str, Array]:
        with self._reading("episodes.csv"):
            return self._run.episodes

    @functools.cached_property
    def _metrics(self) -> dict[str, Array]:
        with self._reading("metrics.csv"):
            return self._run.metrics

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, csv.Error) as error:
            path = self._run.directory / name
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
    if runs := [History(run) for run in runs_in(path)]:
        return runs
    raise InputError(f"{path} holds no run. Give a folder that `msrl train` wrote, or the folder just above such runs.")
