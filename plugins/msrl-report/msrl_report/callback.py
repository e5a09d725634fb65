"""The callback that joins every run. It imports its libraries late, so that they do not delay training."""

import time
from pathlib import Path
from typing import Any

from msrl_cache.collector import collector_paused
from msrl_core import InputError
from msrl_core.notices import log
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_report.events import EventFile
from msrl_runs.viewing import using_matplotlib

FLUSH_SECONDS = 10.0


class Report(Callback):
    """Writes the logged metrics to `<run>/tensorboard/`, and `<run>/curve.png` when training ends."""

    _events: EventFile | None = None

    def begin(self, params: CallbackParam) -> None:
        if params.directory is not None:
            first_step = params.total_steps + 1 if params.resumed else 0
            self._events = EventFile(Path(params.directory, "tensorboard"), first_step)
            self._due = time.monotonic() + FLUSH_SECONDS

    def log(self, params: CallbackParam) -> None:
        if self._events is not None:
            self._events.add(params.total_steps, params.metrics)
            if time.monotonic() >= self._due:
                self._events.flush()
                self._due = time.monotonic() + FLUSH_SECONDS

    def end(self, params: CallbackParam) -> None:
        if params.directory is None:
            return
        with using_matplotlib():
            with collector_paused:
                from msrl_report.figures import run_figure, save

            try:
                save(run_figure(params.directory), Path(params.directory, "curve.png"))
            except InputError as error:  # A picture is not worth failing a finished run for.
                log.warning("curve.png was not drawn. %s", error)

    def __exit__(self, *error: Any) -> None:
        if self._events is not None:
            events, self._events = self._events, None
            events.close()
