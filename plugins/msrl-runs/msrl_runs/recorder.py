"""Writes a run's logs, checkpoints and summary, so that they always agree."""

import contextlib
import csv
import io
import os
import re
import time
from contextlib import ExitStack
from typing import Any

from msrl_core import InputError, Run
from msrl_core.notices import log
from msrl_core.state import Checkpoint
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs import curriculum
from msrl_runs.config.settings import RunSettings
from msrl_runs.directory import write_json, write_text
from msrl_runs.logs import COLUMNS, EPISODES, METRICS, Log
from msrl_runs.selection import best_so_far, prune_best, rewind_best

SECONDS_BETWEEN_CHECKPOINTS = 60
SAVING_SHARE = 0.02
"""The share of the time that timed checkpoints may take."""
_TOTALS = ("steps", "episodes", "updates", "train_seconds", "engine")


class Recorder(Callback):
    """Takes the run's files back to the checkpoint `start`, and goes on writing them.

    It changes nothing until it is entered, which is after the checkpoint has been restored.

    Args:
        config: What config.json is to hold.

    Attributes:
        saved_on_failure: Whether training ended early, and the last checkpoint holds all of it.
    """

    def __init__(self, run: Run, settings: RunSettings, start: Checkpoint | None, config: dict[str, Any]) -> None:
        self._run, self._settings, self._start, self._config = run, settings, start, config
        self.saved_on_failure = False
        self._unfinished = 0  # writes that have begun and not ended

    def __enter__(self) -> "Recorder":
        run, start = self._run, self._start
        self._seconds = _summary(run, start)["train_seconds"] if start else 0.0
        logs = {EPISODES: self._rewound(EPISODES, *self._settings.log_info), METRICS: self._rewound(METRICS)}
        write_json(run, "config.json", self._config)
        rewind_best(run.checkpoints, start.steps if start else -1)
        sync_summary(run)
        with ExitStack() as stack:
            self._files = {}
            for name, text in logs.items():
                if text is not None:
                    write_text(run, name, text)
                self._files[name] = stack.enter_context((run.path / name).open("a", encoding="utf-8", newline=""))
            self._stack = stack.pop_all()
        self._episodes, self._metrics = (csv.writer(file, lineterminator="\n") for file in self._files.values())
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def begin(self, params: CallbackParam) -> None:
        params.directory = self._run.path
        self._began, self._saved_steps = time.perf_counter(), params.total_steps
        self._next_save = self._began + SECONDS_BETWEEN_CHECKPOINTS
        if self._settings.checkpoint.every:
            params.progress.pause_every(self._settings.checkpoint.every)

    def episodes_end(self, params: CallbackParam) -> None:
        steps, returns, lengths, infos = zip(*params["episodes"], strict=True)
        extra = ([info.get(key, "nan") for info in infos] for key in self._settings.log_info)
        self._unfinished += 1
        self._episodes.writerows(zip(steps, [f"{total:.8g}" for total in returns], lengths, *extra, strict=True))
        self._unfinished -= 1

    def log(self, params: CallbackParam) -> None:
        for name in params.metrics:
            if not re.match(r"\w", name):  # a spreadsheet would run it as a formula
                raise InputError(f"A metric cannot be named {name!r}. Begin its name with a letter or a digit.")
        self._unfinished += 1
        self._metrics.writerows((params["total_steps"], name, f"{x:.8g}") for name, x in params.metrics.items())
        for file in self._files.values():
            file.flush()
        self._unfinished -= 1

    def iteration_begin(self, params: CallbackParam) -> None:
        """Save if it is time to. Every callback has finished with the iteration before."""
        every, steps = self._settings.checkpoint.every, params["total_steps"]
        due = steps // every > self._saved_steps // every if every else time.perf_counter() > self._next_save
        if due:
            self._unfinished += 1
            self._save(params)
            self._unfinished -= 1

    def end(self, params: CallbackParam) -> None:
        if self._unfinished:  # The logs may lack rows that a new checkpoint would count.
            return
        self._save(params)
        self.saved_on_failure = params.interrupted

    def _rewound(self, name: str, *info_keys: str) -> str | None:
        """Return the text of a log without the rows after the checkpoint, or None if that is what it holds."""
        path, header = self._run.path / name, io.StringIO()
        csv.writer(header, lineterminator="\n").writerow([*COLUMNS[name], *info_keys])
        text, rows = header.getvalue(), 0
        if start := self._start:
            if path.exists():
                data = path.read_bytes()
                as_written = data.startswith(text.encode()) and data.endswith(b"\n")
                if as_written and len(data) == start.manifest.get("log_bytes", {}).get(name):
                    return None
                text, rows = Log(path, start.steps, info_keys).until(start.steps)
            if name == EPISODES and rows < start.manifest["episodes"]:
                log.warning("%s is shorter than it was at the checkpoint, so it will lack some rows.", path)
        return text

    def _save(self, params: CallbackParam) -> None:
        began, progress, engine = time.perf_counter(), params.progress, params.trainer.msrl.engine
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        params.trainer.save(
            self._run.checkpoints,
            self._settings.checkpoint.keep,
            episodes=progress.episodes,
            updates=progress.updates,
            engine=engine.name if engine else "none",
            log_bytes={name: os.fstat(file.fileno()).st_size for name, file in self._files.items()},
            train_seconds=round(self._seconds + began - self._began, 3),
            **({curriculum.KEY: changed} if (changed := params.get(curriculum.KEY)) else {}),
        )
        sync_summary(self._run)
        now, self._saved_steps = time.perf_counter(), progress.steps
        self._next_save = now + seconds_until_next_save(now - began)


def seconds_until_next_save(took: float) -> float:
    """Return the default pause after a checkpoint that took that many seconds."""
    return max(SECONDS_BETWEEN_CHECKPOINTS, took / SAVING_SHARE)


def sync_summary(run: Run) -> None:
    """Bring summary.json and the best policies into line with the last checkpoint, if there is one."""
    for last in run.checkpoints.all("step")[-1:]:
        summary, written = _summary(run, last), None
        with contextlib.suppress(InputError):
            written = run.summary
        if written != summary:
            write_json(run, "summary.json", summary)
        prune_best(run.checkpoints)


def _summary(run: Run, last: Checkpoint) -> dict[str, Any]:
    noted = last.manifest
    return {key: noted[key] for key in _TOTALS} | {"best": best_so_far(run.checkpoints, last.steps)}
