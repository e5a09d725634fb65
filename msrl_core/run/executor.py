"""Lasting worker processes, as an executor."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from msrl_core.errors import InputError, TrainingError
from msrl_core.memory import available_memory
from msrl_core.notices import log
from msrl_core.process import usable_cpus
from msrl_core.run.worker import Job, Outcome, Tell, Worker
from msrl_core.signals import on_interrupt

_WORKER_BYTES = 700 << 20
"""About what a process holds once it has imported MindSpore and exported a graph."""


def worker_count(asked: int | None) -> int:
    """Return the number asked for, by default one for each core as far as memory allows."""
    if asked is not None and asked < 1:
        raise InputError(f"There cannot be {asked} workers. Ask for at least 1.")
    return asked or max(min(usable_cpus(), available_memory() // _WORKER_BYTES), 1)


class Workers(ThreadPoolExecutor):
    """An executor whose calls run in `count` lasting processes, each started in `home` and fed by a thread.

    A process that dies fails its own call only, and is replaced. A call fails with `InputError` or `TrainingError`.
    Leaving the `with` block interrupts the calls that are still running.
    """

    def __init__(self, count: int, home: Path | None = None) -> None:
        super().__init__(count)
        self._home = home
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
            worker = self._own.worker = Worker(self._alone, self._home)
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
