"""Shares jobs out among worker processes, and keeps track of how they end."""

import collections
import functools
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from msrl_core.notices import log
from msrl_core.run.directory import Run
from msrl_core.run.display import Display, progress_display, result_text
from msrl_core.run.executor import Workers
from msrl_core.run.worker import Job, Outcome
from msrl_core.signals import on_interrupt

_SECONDS_BETWEEN_LOOKS = 0.1


class Pool:
    """Runs each job once, unless it is interrupted.

    Attributes:
        outcomes: For the directory name of each job that was begun, what `Job.run` returned.
    """

    def __init__(self, jobs: Sequence[Job], progress: bool) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._waiting = collections.deque(jobs)
        self._shares = dict.fromkeys((job.directory.name for job in jobs), 0.0)
        self._display = (progress_display if progress else Display)(self._status)
        self._progress, self._notices = progress, set[str]()
        self._workers: Workers | None = None
        self._stopping, self._foreign = threading.Event(), False

    @property
    def interrupted(self) -> bool:
        """Whether a signal ended the work early."""
        return self._stopping.is_set()

    def run(self, workers: int, home: Path) -> None:
        """Use that many processes, started in `home`, or for one, this process."""
        with self._display, on_interrupt(self._interrupt):
            if workers > 1:
                self._share_out(workers, home)
            while self._waiting and not self.interrupted:
                job = self._waiting.popleft()
                self._finish(job, *job.run(functools.partial(self._hear_here, job), self._stopping))
            self._display.update()

    def _share_out(self, count: int, home: Path) -> None:
        running: dict[Future[Outcome], Job] = {}
        with Workers(count, home) as self._workers:
            while True:
                while self._waiting and len(running) < count and not (self.interrupted or self._foreign):
                    job = self._waiting.popleft()
                    running[self._workers.begin(job, functools.partial(self._hear, job))] = job
                if not running:
                    break
                for future in wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                    self._finish(running.pop(future), *future.result())
                self._display.update()
                if self.interrupted:
                    self._workers.stop()
        self._workers = None

    def _hear(self, job: Job, kind: str, content: Any) -> None:
        if kind == "progress":
            self._shares[job.directory.name] = min(content, 1)
        elif content not in self._notices and not self.interrupted:
            self._notices.add(content)
            log.info("%s: %s", job.directory.name, content)

    def _hear_here(self, job: Job, kind: str, content: Any) -> None:
        self._hear(job, kind, content)
        self._display.update()

    def _finish(self, job: Job, outcome: str, reason: Any) -> None:
        name = job.directory.name
        if outcome == "foreign":
            self._waiting.appendleft(job)
            if not self._foreign:
                self._foreign = True
                log.info("The seeds run in this process, one after another, since a new one fails: %s", reason)
            return
        self.outcomes[name] = outcome, reason
        if outcome == "interrupted":
            self._stopping.set()
            return
        self._shares[name] = 1.0
        if outcome != "done":
            log.warning("%s failed: %s", name, reason)
        elif self._progress:
            log.info("%s: %s", name, result_text(Run(job.directory)))

    def _status(self) -> tuple[float, str]:
        done = sum(outcome == "done" for outcome, _ in list(self.outcomes.values()))
        return sum(self._shares.values()) / len(self._shares), f"{done} of {len(self._shares)} seeds done"

    def _interrupt(self) -> None:
        if self._workers is None:
            raise KeyboardInterrupt  # Between two runs in this process. A run takes the signal itself.
        if self.interrupted:
            self._workers.kill()
        else:
            self._stopping.set()
            log.info("Stopping. Interrupt again to stop without saving.")
