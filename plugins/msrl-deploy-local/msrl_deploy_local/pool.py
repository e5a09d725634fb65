"""Runs independent jobs, such as seeds and trials, in persistent worker processes if possible."""

import contextlib
import contextvars
import functools
import io
import itertools
import logging
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import psutil

from msrl_core import InputError, MsrlError, TrainingError
from msrl_core.notices import log
from msrl_deploy_local.cgroups import memory_limits, usable_cpus
from msrl_deploy_local.signals import on_interrupt, request_stop
from msrl_deploy_local.worker import Send, Worker, portable_error

__all__ = ["Pool", "listener", "open_pool", "worker_count"]

Key = TypeVar("Key")
Result = TypeVar("Result")
_SECONDS_BETWEEN_TICKS = 0.1
_WORKER_BYTES = 700 << 20
"""About what a process holds once it has imported MindSpore and exported a graph."""
listener = contextvars.ContextVar[Callable[[Any], None]]("listener")
"""While a job runs, the function that forwards its progress reports to the caller of `open_pool`."""


class Pool(NamedTuple):
    """An executor, and how many calls it runs at a time."""

    executor: Executor
    width: int

    def run(
        self, jobs: Iterable[tuple[Key, Callable[[], Result]]], tick: Callable[[], None]
    ) -> Iterator[tuple[Key, Result | MsrlError]]:
        """Call each job, and yield its key with its result or its failure. Meanwhile call `tick` now and then.

        A job is taken only once a worker is free, so it can depend on all that has been yielded.
        """
        waiting, running = iter(jobs), dict[Future[Result], Key]()
        while True:
            for key, job in itertools.islice(waiting, self.width - len(running)):
                running[self.executor.submit(job)] = key
            if not running:
                return
            for future in wait(running, _SECONDS_BETWEEN_TICKS, FIRST_COMPLETED).done:
                if isinstance(error := future.exception(), BrokenExecutor):  # no fault of the job's
                    raise TrainingError(f"The workers are lost: {error} The work can be resumed.") from error
                yield running.pop(future), portable_error(error) if isinstance(error, Exception) else future.result()
            tick()

    def rehearse(self, rehearsal: Callable[[], Any]) -> "Pool":
        """Call `rehearsal` once for each worker, as a check, and raise its first failure."""
        for future in [self.executor.submit(rehearsal) for _ in range(self.width)]:
            future.result()
        return self


@contextlib.contextmanager
def open_pool(
    what: str, count: int, home: Path, rehearsal: Callable[[], Any], needs: Any, on_progress: Callable[[Any], Any] = id
) -> Iterator[Pool]:
    """Start `count` workers in the folder `home`. With 0, or if they cannot do the work, jobs run in this process.

    Args:
        what: The name of the jobs in messages, such as "seeds".
        rehearsal: A check that each worker calls first. It fails if the process lacks something that the jobs need.
        needs: All that the jobs will be sent.
        on_progress: Takes the jobs' reports of progress, in any thread.
    """
    reason = (
        "the config holds a class or function that workers cannot import. Move that into a module to use every core."
    )
    if count and os.name == "posix" and is_importable(needs):
        with _ProcessExecutor(count, home, on_progress) as executor:
            try:
                pool = Pool(executor, count).rehearse(rehearsal)
            except MsrlError as error:
                reason = f"a worker process fails: {str(error).splitlines()[0]}"
            else:
                yield pool
                return
    if count:
        rehearsal()
        log.info("The %s run in this process, one after another, since %s", what, reason)
    listener.set(on_progress)
    yield Pool(_InlineExecutor(), 1)


def worker_count(asked: int | None) -> int:
    """Return the number asked for, by default one for each core as far as memory allows."""
    if asked is not None and asked < 1:
        raise InputError(f"There cannot be {asked} workers. Ask for at least 1.")
    held = psutil.Process().memory_info().rss
    room = min([psutil.virtual_memory().available, *(limit - held for limit in memory_limits())])
    return asked or max(min(usable_cpus(), room // _WORKER_BYTES), 1)


def is_importable(value: Any) -> bool:
    """Return whether another process could import all that `value` holds."""
    try:
        _ImportableOnly(io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


class _ProcessExecutor(ThreadPoolExecutor):
    """A thread for each worker hands it a call and waits. A worker that dies fails its own call only, and is replaced.

    Leaving the `with` block interrupts the calls that are still running, and waits while they save.
    """

    def __init__(self, count: int, home: Path, on_progress: Callable[[Any], Any]) -> None:
        super().__init__(count)
        self._home, self._variables = home, os.environ if count == 1 else {**os.environ, "MSRL_THREADS": "1"}
        self._own, self._starting, self._stopping = threading.local(), threading.Lock(), False
        self._workers, self._notices, self._on_progress = list[Worker](), set[str](), on_progress

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, functools.partial(function, *args, **kwargs))

    def __exit__(self, *error: Any) -> Literal[False]:
        if error[0] is KeyboardInterrupt:
            log.info("Stopping. Interrupt again to stop without saving.")
        with on_interrupt(self._kill):
            with self._starting:
                self._stopping = True
            for worker in self._workers:
                worker.cut_lifeline()
                worker.stop()
            self.shutdown(cancel_futures=True)
            for worker in self._workers:
                worker.close()
        return False

    def _kill(self) -> None:
        for worker in self._workers:
            worker.process.kill()

    def _call(self, function: Callable[[], Any]) -> Any:
        with self._starting:
            if self._stopping:
                raise KeyboardInterrupt
            if not hasattr(self._own, "worker") or self._own.worker.process.poll() is not None:
                self._own.worker = Worker(Jobs, cwd=self._home, env=self._variables)
                self._workers.append(self._own.worker)
        self._own.worker.ask("call", pickle.dumps(function))
        return self._own.worker.answer(self._take_message)

    def _take_message(self, kind: str, content: Any) -> None:
        if kind == "progress":
            self._on_progress(content)
        elif content not in self._notices and not self._stopping:
            self._notices.add(content)
            log.info("%s", content)


class Jobs(logging.Handler):
    """What a worker holds: it calls one function after another, and sends their notices to the parent.

    When the lifeline ends it interrupts the job, so that a run saves.
    """

    def __init__(self, send: Send, lifeline: int) -> None:
        super().__init__()
        self._send, self._busy, self._stopped = send, False, False
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits that it is ignored.
        log.handlers[:] = [self]
        listener.set(lambda report: send("progress", report))
        threading.Thread(target=self._watch, args=(lifeline,), daemon=True).start()

    def call(self, packed: bytes) -> Any:
        """Return what a pickled function returns."""
        self._busy = True
        try:
            if self._stopped:
                raise KeyboardInterrupt
            try:
                function = pickle.loads(packed)  # noqa: S301 (from the parent)
            except Exception as error:  # This process lacks what the parent had set up.
                raise InputError(str(error)) from None
            return function()
        finally:
            self._busy = False

    def emit(self, record: logging.LogRecord) -> None:
        self._send("notice", record.getMessage())

    def _watch(self, lifeline: int) -> None:
        os.read(lifeline, 1)
        self._stopped = True
        if self._busy:
            request_stop()


class _InlineExecutor(Executor):
    """Calls at once, in the caller's thread, where Ctrl-C reaches the call."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = Future[Any]()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class _ImportableOnly(pickle.Pickler):
    def persistent_id(self, value: Any) -> None:
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError
