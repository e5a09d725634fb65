"""Writes a run's logs, checkpoints and summary, so that they always agree."""

import csv
import os
import re
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from msrl_core.checkpoint import Checkpoint
from msrl_core.config.run import RunSettings
from msrl_core.errors import InputError
from msrl_core.notices import log
from msrl_core.run.directory import Run
from msrl_core.run.selection import best_so_far, prune_best, rewind_best
from msrl_core.utils.callback import Callback, CallbackParam

SECONDS_BETWEEN_CHECKPOINTS = 60
SAVING_SHARE = 0.02
"""The share of the time that timed checkpoints may take."""


class Recorder(Callback):
    """Each checkpoint notes how long the logs were. Going on from it cuts them back to that length."""

    def __init__(self, run: Run, settings: RunSettings, start: Checkpoint | None) -> None:
        self._run, self._settings = run, settings
        self._start: dict[str, Any] = start.manifest if start else {"steps": 0, "log_bytes": {}, "train_seconds": 0.0}

    def __enter__(self) -> "Recorder":
        headers = {
            "episodes.csv": ("step", "return", "length", *self._settings.log_info),
            "metrics.csv": ("step", "name", "value"),
        }
        rewind_best(self._run.checkpoints, self._start["steps"])
        settle(self._run)
        self._stack, self._files, writers = ExitStack(), {}, []
        for name, header in headers.items():
            file = self._stack.enter_context((self._run.directory / name).open("a", encoding="utf-8", newline=""))
            self._files[name] = file
            kept = self._start["log_bytes"].get(name, 0)
            if file.tell() < kept:
                log.warning("%s is shorter than it was at the checkpoint, so it will lack some rows.", file.name)
                kept = Path(file.name).read_bytes().rfind(b"\n") + 1
            file.truncate(kept)
            writers.append(csv.writer(file, lineterminator="\n"))
            if not kept:
                writers[-1].writerow(header)
        self._episodes, self._metrics = writers
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def begin(self, params: CallbackParam) -> None:
        params.directory = self._run.directory
        self._began, self._saved_steps = time.perf_counter(), params.total_steps
        self._next_save = self._began + SECONDS_BETWEEN_CHECKPOINTS
        if self._settings.checkpoint.every:
            params.progress.pause_every(self._settings.checkpoint.every)

    def episodes_end(self, params: CallbackParam) -> None:
        steps, returns, lengths, infos = zip(*params["episodes"], strict=True)
        extra = ([info.get(key, "nan") for info in infos] for key in self._settings.log_info)
        self._episodes.writerows(zip(steps, [f"{total:.8g}" for total in returns], lengths, *extra, strict=True))

    def log(self, params: CallbackParam) -> None:
        for name, value in params.metrics.items():
            if not re.match(r"\w", name):  # a spreadsheet would run it as a formula
                raise InputError(f"A metric cannot be named {name!r}. Begin its name with a letter or a digit.")
            self._metrics.writerow((params["total_steps"], name, f"{value:.8g}"))
        for file in self._files.values():
            file.flush()

    def iteration_end(self, params: CallbackParam) -> None:
        every = self._settings.checkpoint.every
        if (
            params["total_steps"] // every > self._saved_steps // every
            if every
            else time.perf_counter() > self._next_save
        ):
            self._save(params)

    def end(self, params: CallbackParam) -> None:
        self._save(params)

    def _save(self, params: CallbackParam) -> None:
        began, progress, engine = time.perf_counter(), params.progress, params.trainer.msrl.engine
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        seconds = round(self._start["train_seconds"] + began - self._began, 3)
        sizes = {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}
        checkpoints, keep = self._run.checkpoints, self._settings.checkpoint.keep
        checkpoints.write(
            "step",
            progress.steps,
            params.trainer.snapshot(),
            keep,
            episodes=progress.episodes,
            updates=progress.updates,
            engine=engine.name if engine else "none",
            log_bytes=sizes,
            train_seconds=seconds,
        )
        settle(self._run)
        now, self._saved_steps = time.perf_counter(), progress.steps
        self._next_save = now + seconds_until_next_save(now - began)


def seconds_until_next_save(took: float) -> float:
    """Return the default pause after a checkpoint that took that many seconds."""
    return max(SECONDS_BETWEEN_CHECKPOINTS, took / SAVING_SHARE)


def settle(run: Run) -> None:
    """Bring summary.json and the best policies into line with the last checkpoint, if there is one."""
    for last in run.checkpoints.all("step")[-1:]:
        noted = last.manifest
        summary = {key: noted.get(key) for key in ("steps", "episodes", "updates", "train_seconds", "engine")}
        run.write_json("summary.json", summary | {"best": best_so_far(run.checkpoints, last.steps)})
        prune_best(run.checkpoints)
