"""Shows progress: a live bar in a terminal or a notebook, and a line now and then anywhere else."""

import html
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from msrl_core import Run
from msrl_core.notices import log
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs.selection import limit_checks

__all__ = ["in_notebook", "progress_display"]

SECONDS_BETWEEN_LINES = 30
SECONDS_BETWEEN_REDRAWS = 0.25

Reading = Callable[[], tuple[float, str]]
"""Returns the share of the work that is done, and a line of figures."""


class Display(AbstractContextManager["Display"]):
    """Shows a reading while it is entered. This base shows nothing."""

    def __init__(self, read: Reading) -> None:
        self._read, self._began, self._first_share = read, time.perf_counter(), read()[0]

    def __exit__(self, *error: Any) -> None:
        pass

    def update(self) -> None:
        """Some more work has been done."""

    def _time_left(self, done: float) -> str:
        gained = done - self._first_share
        if gained <= 0 or done >= 1:
            return ""
        return "{}:{:02} left".format(*divmod(round((time.perf_counter() - self._began) * (1 - done) / gained), 60))


class Lines(Display):
    """For a log file: a line for each tenth of the budget, and at least every half minute."""

    _tenth, _printed = 0, 0.0

    def update(self) -> None:
        (done, text), elapsed = self._read(), time.perf_counter() - self._began
        if int(done * 10) > self._tenth or elapsed > self._printed + SECONDS_BETWEEN_LINES:
            self._tenth, self._printed = int(done * 10), elapsed
            log.info("%3.0f%%  %s", 100 * done, text)


class Bar(Lines):
    """For a terminal. Rich's own thread redraws it, so it moves even while an iteration is slow.

    There is room for one. While another thread has it, this shows lines.
    """

    _terminal = threading.Lock()

    def __enter__(self) -> "Bar":
        from rich.console import Console
        from rich.live import Live

        with ExitStack() as stack:
            self._is_live = self._terminal.acquire(blocking=False)
            if self._is_live:
                stack.callback(self._terminal.release)
                console, shared = Console(stderr=True), sys.stdout.isatty()
                stack.enter_context(Live(get_renderable=self._draw, console=console, redirect_stdout=shared)).refresh()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def update(self) -> None:
        if not self._is_live:
            super().update()

    def _draw(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        done, text = self._read()
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(1, done, width=16), f"{done:4.0%}", text, self._time_left(done))
        return row


class NotebookBar(Display):
    """For a Jupyter kernel: one output, replaced in place. It needs no widgets, and stays in a saved notebook."""

    def __enter__(self) -> "NotebookBar":
        from IPython.display import display

        self._output, self._due = display(self._draw(), raw=True, display_id=True), 0.0
        return self

    def __exit__(self, *error: Any) -> None:
        self._output.update(self._draw(), raw=True)

    def update(self) -> None:
        if time.perf_counter() > self._due:
            self._due = time.perf_counter() + SECONDS_BETWEEN_REDRAWS
            self._output.update(self._draw(), raw=True)

    def _draw(self) -> dict[str, str]:
        done, text = self._read()
        line = f"{done:4.0%}  {text}  {self._time_left(done)}".rstrip()
        bar = f'<progress value="{done:.3f}" max="1"></progress>'
        return {"text/plain": line, "text/html": f"<pre>{bar} {html.escape(line)}</pre>"}


class Status(Callback):
    """Shows a run's newest figures. `unit` is what its steps are."""

    _due = 0.0

    def __init__(self, unit: str = "steps") -> None:
        self._unit = unit

    def __enter__(self) -> "Status":
        self._stack = ExitStack()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def begin(self, params: CallbackParam) -> None:
        self._progress, self._latest = params.progress, dict[str, float]()
        self._began, self._first_step = time.perf_counter(), params.total_steps
        self._metric = params.eval_settings.metric
        self._starting, self._first_update = True, params.updates
        self._display = self._stack.enter_context(progress_display(self._read))

    def log(self, params: CallbackParam) -> None:
        self._latest.update(params.metrics)
        self._display.update()

    def iteration_end(self, params: CallbackParam) -> None:
        if self._starting and params.updates > self._first_update:  # the rate leaves out the time spent compiling
            self._starting, self._began, self._first_step = False, time.perf_counter(), params.total_steps
        if time.perf_counter() > self._due:
            self._due = time.perf_counter() + SECONDS_BETWEEN_REDRAWS
            self._display.update()

    def _read(self) -> tuple[float, str]:
        steps, seconds = self._progress.steps, max(time.perf_counter() - self._began, 1e-9)
        parts = [f"{steps:,} {self._unit}"]
        if timed := steps - self._first_step:
            parts.append(f"{timed / seconds:,.{0 if timed >= 10 * seconds else 2}f}/s")
        labels = {"episode/return": "return", "eval/mean_return": "eval"}
        labels.setdefault(f"eval/{self._metric}", self._metric)
        for name, label in labels.items():
            if name in self._latest:
                value = self._latest[name]
                parts.append(f"{label} {f'{value:,.1f}' if abs(value) >= 10 else figure(value, 3)}")
        return min(self._progress.done, 1), "  ".join(parts)


def figure(value: float, decimals: int = 2) -> str:
    """Format a score with that many decimals, or with three significant digits if it would round to about zero."""
    return f"{value:.3g}" if 0 < abs(value) < 10 ** (1 - decimals) else f"{value:.{decimals}f}"


def in_notebook() -> bool:
    """Return whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def progress_display(read: Reading, shown: bool = True) -> Display:
    """Return the display that suits where output goes or, unless it is to be `shown`, a silent one."""
    if not shown:
        return Display(read)
    return NotebookBar(read) if in_notebook() else Bar(read) if sys.stderr.isatty() else Lines(read)


def steps_text(run: Run) -> str:
    """Say how far a run has come."""
    return f"{run.summary['steps']:,} {'updates' if run.config.get('updates') else 'steps'}"


def result_text(run: Run) -> str:
    """Sum a finished run up in one line."""
    summary = run.summary
    text = f"{steps_text(run)} in {summary['train_seconds']:.1f} s"
    best = summary["best"]
    if not best:
        return text
    text += f", best {best['metric']} {best['score']:.4g} at step {best['steps']:,}"
    return "; ".join([text, *map(str, limit_checks(best))])
