"""Shares jobs out among worker processes, and keeps track of how they end."""

import collections
import contextlib
import functools
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from msrl_core.notices import log
from msrl_core.run.directory import Run
from msrl_core.run.display import Display, progress_display, result_text
from msrl_core.run.worker import Job, Worker
from msrl_core.signals import on_interrupt

_SECONDS_BETWEEN_LOOKS = 0.1


class Pool:
    """Runs each job once, unless it is interrupted.

    Attributes:
        outcomes: For the directory name of each job that was begun, what `Job.run` returned.
    """

    def __init__(self, jobs: Sequence[Job], progress: bool) -> None:
        self.outcomes: dict[str, tuple[str, str]] = {}
        self._waiting = collections.deque(jobs)
        self._shares = dict.fromkeys((job.directory.name for job in jobs), 0.0)
        self._display = (progress_display if progress else Display)(self._status)
        self._progress, self._notices = progress, set[str]()
        self._workers: list[Worker] = []
        self._stopping, self._foreign = threading.Event(), False

    @property
    def interrupted(self) -> bool:
        """Whether a signal ended the work early."""
        return self._stopping.is_set()

    def run(self, workers: int) -> None:
        """Use that many processes, or for one, this process."""
        with self._display, on_interrupt(self._interrupt):
            if workers > 1:
                with ThreadPoolExecutor(workers) as threads:
                    feeding = [threads.submit(self._feed) for _ in range(workers)]
                    try:
                        while wait(feeding, _SECONDS_BETWEEN_LOOKS).not_done:
                            self._display.update()
                            if self.interrupted:
                                self._stop_workers()
                    except BaseException:
                        self._stopping.set()
                        self._stop_workers()
                        raise
                for future in feeding:
                    future.result()
            while self._waiting and not self.interrupted:
                job = self._waiting.popleft()
                self._finish(job, *job.run(functools.partial(self._hear_here, job), self._stopping))
            self._display.update()

    def _feed(self) -> None:
        """Keep one process busy, and replace it if it dies."""
        while self._waiting and not (self.interrupted or self._foreign):
            with contextlib.closing(Worker()) as worker:
                self._workers.append(worker)
                while worker.process.poll() is None and not (self.interrupted or self._foreign):
                    try:
                        job = self._waiting.popleft()
                    except IndexError:
                        return
                    self._finish(job, *worker.run(job, functools.partial(self._hear, job)))

    def _hear(self, job: Job, kind: str, content: Any) -> None:
        if kind == "progress":
            self._shares[job.directory.name] = min(content, 1)
        elif content not in self._notices and not self.interrupted:
            self._notices.add(content)
            log.info("%s: %s", job.directory.name, content)

    def _hear_here(self, job: Job, kind: str, content: Any) -> None:
        self._hear(job, kind, content)
        self._display.update()

    def _finish(self, job: Job, outcome: str, reason: str) -> None:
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

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _interrupt(self) -> None:
        if not self._workers or self._foreign:
            raise KeyboardInterrupt  # Between two runs in this process. A run takes the signal itself.
        if self.interrupted:
            for worker in self._workers:
                worker.process.kill()
        else:
            self._stopping.set()
            log.info("Stopping. Interrupt again to stop without saving.")
