"""Draws a run's curve.png. Importing Matplotlib takes a sixth of a short run, so a second core does it meanwhile."""

import contextlib
import io
import os
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

from msrl_cache.collector import collector_paused
from msrl_core import TrainingError
from msrl_core.discovery import installed_plugins
from msrl_deploy_local.cgroups import usable_cpus
from msrl_deploy_local.worker import Worker
from msrl_runs.viewing import using_matplotlib


class Painter:
    """Starts a worker if this process has yet to import both Matplotlib and MindSpore, and has a core to spare."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        has_a_core = os.name == "posix" and usable_cpus() > 1 and os.environ.get("MSRL_THREADS") != "1"
        if has_a_core and not sys.modules.keys() & {"matplotlib", "mindspore"}:
            self._worker = Worker(_Easel, stderr=subprocess.DEVNULL)
            self._worker.ask("rehearse")
            self._dismiss = weakref.finalize(self, self._worker.close, 0)

    def draw(self, run: Path) -> None:
        """Write the picture."""
        if self._worker:
            with contextlib.suppress(TrainingError):  # then it is drawn here, and any error shows in full
                self._worker.ask("draw", run)
                return self._worker.answer()
        return _Easel().draw(run)

    def dismiss(self) -> None:
        """End the worker."""
        if self._worker:
            self._worker = self._dismiss()


class _Easel:
    def __init__(self, *_: Any) -> None:
        with using_matplotlib(), collector_paused:
            from msrl_report import figures
        self._figures = figures

    def rehearse(self) -> None:
        installed_plugins()  # one of them reads the logs
        self._figures.new_figure().savefig(io.BytesIO())

    def draw(self, run: Path) -> None:
        with using_matplotlib():
            self._figures.save(self._figures.run_figure(run), run / "curve.png")

    def close(self) -> None:
        pass
