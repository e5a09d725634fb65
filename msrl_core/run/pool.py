"""Shares jobs out among worker processes, and keeps track of how they end."""

import collections
import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Literal

import psutil

from msrl_core.errors import InputError, TrainingError
from msrl_core.notices import log
from msrl_core.process import usable_cpus
from msrl_core.run.directory import Run
from msrl_core.run.display import Display, progress_display, result_text
from msrl_core.run.worker import Job, Outcome, Tell, Worker
from msrl_core.signals import on_interrupt

_SECONDS_BETWEEN_LOOKS = 0.1
_WORKER_BYTES = 700 << 20
"""About what a process holds once it has imported MindSpore and exported a graph."""


def worker_count(asked: int | None) -> int:
    """Return the number asked for, by default one for each core as far as memory allows."""
    if asked is not None and asked < 1:
        raise InputError(f"There cannot be {asked} workers. Ask for at least 1.")
    return asked or max(min(usable_cpus(), psutil.virtual_memory().available // _WORKER_BYTES), 1)


class Workers(ThreadPoolExecutor):
    """An executor whose calls run in `count` lasting processes, each fed by a thread.

    A process that dies fails its own call only, and is replaced. A call fails with `InputError` or `TrainingError`.
    Leaving the `with` block interrupts the calls that are still running.
    """

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._alone, self._own, self._stopping = count == 1, threading.local(), threading.Event()
        self._workers, self._notices = list[Worker](), set[str]()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Call an importable function in one of the processes."""
        return super().submit(self._call, functools.partial(function, *args, **kwargs))

    def begin(self, job: Job, tell: Tell) -> Future[Outcome]:
        """Run a seed in one of the processes."""
        return super().submit(self._run, job, tell)

    def stop(self) -> None:
        """Ask the processes to leave, and begin nothing more."""
        self._stopping.set()
        for worker in self._workers:
            worker.stop()

    def kill(self) -> None:
        """End the processes at once."""
        for worker in self._workers:
            worker.process.kill()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Let the calls finish, and end the processes. It always waits."""
        super().shutdown(cancel_futures=cancel_futures)
        self.stop()
        for worker in self._workers:
            worker.close()

    def __exit__(self, *error: Any) -> Literal[False]:
        self.stop()
        with on_interrupt(self.kill):
            self.shutdown()
        return False

    def _run(self, job: Job | Callable[[], Any], tell: Tell) -> Outcome:
        worker = getattr(self._own, "worker", None)
        if not self._stopping.is_set() and (worker is None or worker.process.poll() is not None):
            if worker:
                worker.close()
            worker = self._own.worker = Worker(self._alone)
            self._workers.append(worker)
        return ("interrupted", "") if worker is None or self._stopping.is_set() else worker.run(job, tell)

    def _call(self, function: Callable[[], Any]) -> Any:
        kind, content = self._run(function, self._notice)
        if kind == "done":
            return content
        raise (InputError if kind in ("refused", "foreign") else TrainingError)(content or "It was interrupted.")

    def _notice(self, _: str, text: str) -> None:
        if text not in self._notices and not self._stopping.is_set():
            self._notices.add(text)
            log.info("%s", text)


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

    def run(self, workers: int) -> None:
        """Use that many processes, or for one, this process."""
        with self._display, on_interrupt(self._interrupt):
            if workers > 1:
                self._share_out(workers)
            while self._waiting and not self.interrupted:
                job = self._waiting.popleft()
                self._finish(job, *job.run(functools.partial(self._hear_here, job), self._stopping))
            self._display.update()

    def _share_out(self, count: int) -> None:
        running: dict[Future[Outcome], Job] = {}
        with Workers(count) as self._workers:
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
