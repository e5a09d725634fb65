"""Shows progress: a live bar in a terminal, and a line now and then anywhere else."""

import sys
import time
from typing import Any

from msrl_core.notices import log
from msrl_core.utils.callback import Callback, CallbackParam

SECONDS_BETWEEN_LINES = 30


class Status(Callback):
    """Follows a run's newest figures. A subclass shows them."""

    def begin(self, params: CallbackParam) -> None:
        self._progress, self._latest = params.progress, dict[str, float]()
        self._began, self._first_step = time.perf_counter(), params.total_steps

    def log(self, params: CallbackParam) -> None:
        self._latest.update(params.metrics)

    def text(self) -> str:
        """Return the figures as one line."""
        steps = self._progress.steps
        parts = [f"{steps:,} steps", f"{(steps - self._first_step) / (time.perf_counter() - self._began):,.0f}/s"]
        for label, name in (("return", "episode/return"), ("eval", "eval/mean_return")):
            if name in self._latest:
                parts.append(f"{label} {self._latest[name]:,.{1 if abs(self._latest[name]) >= 10 else 3}f}")
        return "  ".join(parts)


class Lines(Status):
    """For a log file: a line for each tenth of the budget, and at least every half minute."""

    _tenth, _printed = 0, 0.0

    def iteration_end(self, params: CallbackParam) -> None:
        done, elapsed = min(self._progress.done, 1), time.perf_counter() - self._began
        if int(done * 10) > self._tenth or elapsed > self._printed + SECONDS_BETWEEN_LINES:
            self._tenth, self._printed = int(done * 10), elapsed
            log.info("%3.0f%%  %s", 100 * done, self.text())


class Bar(Status):
    """For a terminal. Rich's own thread redraws it, so it moves even while an iteration is slow."""

    _live: Any = None

    def begin(self, params: CallbackParam) -> None:
        from rich.console import Console
        from rich.live import Live

        super().begin(params)
        self._first_share = self._progress.done
        self._live = Live(get_renderable=self._draw, console=Console(stderr=True), redirect_stdout=sys.stdout.isatty())
        self._live.start(refresh=True)

    def __exit__(self, *error: Any) -> None:
        if self._live:
            self._live.stop()

    def _draw(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        done, elapsed = min(self._progress.done, 1), time.perf_counter() - self._began
        gained = done - self._first_share
        left = (
            "{}:{:02} left".format(*divmod(round(elapsed * (1 - done) / gained), 60)) if gained > 0 and done < 1 else ""
        )
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(1, done, width=16), f"{done:4.0%}", self.text(), left)
        return row


def progress_display() -> Status:
    """Return the display that suits standard error."""
    return Bar() if sys.stderr.isatty() else Lines()
