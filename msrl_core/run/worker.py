"""A process that does one job after another, and its handle in the parent.

The end of its input tells it to leave, so it also does that if the parent is killed. A seed's run is saved first.
"""

import _thread
import contextlib
import functools
import io
import logging
import os
import pickle
import queue
import signal
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msrl_core.config.layers import Table
from msrl_core.environment.children import received, send, start_child, take_pipes
from msrl_core.errors import InputError, MsrlError
from msrl_core.notices import log
from msrl_core.run.training import check_run, resume, train
from msrl_core.signals import SECONDS_FOR_COMPILING, main_thread_is_compiling
from msrl_core.utils.callback import Callback, CallbackParam

_SECONDS_BETWEEN_REPORTS = 0.2

Tell = Callable[[str, Any], None]
"""Takes a message about a job: `notice` with text, `progress` with a share, or last an `Outcome`."""
Outcome = tuple[str, Any]
"""`done` with a result, `interrupted`, or with the reason, `refused` for bad input or `failed`."""


class Job(NamedTuple):
    """One seed's run: a new one from `config`, or with `changes` one that goes on."""

    directory: Path
    config: Table
    changes: Table | None = None

    def run(self, tell: Tell, stopping: threading.Event) -> Outcome:
        """Train until the budget is used or `stopping` is set."""
        options: Table = {"callbacks": [_Link(tell, stopping)], "progress": False}
        if self.changes is None:
            return _attempt(functools.partial(train, self.config, out=self.directory, **options))
        return _attempt(functools.partial(resume, self.directory, self.changes, **options))


def can_travel(value: Any) -> bool:
    """Return whether another process could import all that `value` holds."""
    try:
        _ImportableOnly(io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


class Worker:
    """Starts the process, in the folder `home`. Unless it is `alone`, it keeps to one thread."""

    def __init__(self, alone: bool, home: Path | None = None) -> None:
        variables = os.environ if alone else {**os.environ, "MSRL_THREADS": "1"}
        self.process, self._jobs, self._messages = start_child(serve, env=variables, cwd=home)

    def run(self, job: Job | Callable[[], Any], tell: Tell) -> Outcome:
        """Run a seed or call a function. The outcome is `foreign` if the process lacks what the parent had set up."""
        packed = pickle.dumps(job)
        with contextlib.suppress(OSError, ValueError):  # It has died or been stopped, which reading finds out.
            send(self._jobs, packed)
        for kind, content in received(self._messages):
            if kind not in ("notice", "progress"):
                return kind, content
            tell(kind, content)
        status = self.process.wait()
        return ("interrupted", "") if self._jobs.closed else ("failed", f"Its process died with status {status}.")

    def stop(self) -> None:
        """Ask the process to save its run and leave."""
        with contextlib.suppress(OSError):
            self._jobs.close()

    def close(self) -> None:
        """Stop the process and wait for it."""
        self.stop()
        self.process.wait()
        self._messages.close()


def serve() -> None:
    """Be the worker."""
    inbox, outbox = take_pipes()
    jobs: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    stopping, calling = threading.Event(), threading.Event()

    def listen() -> None:
        for job in received(inbox):
            jobs.put(job)
        stopping.set()
        jobs.put(None)
        if calling.is_set():
            _thread.interrupt_main()
            return
        time.sleep(SECONDS_FOR_COMPILING)
        if main_thread_is_compiling():  # A seed's run looks at `stopping` only between iterations.
            _thread.interrupt_main()

    def tell(kind: str, content: Any) -> None:
        with contextlib.suppress(OSError):  # the parent has died
            send(outbox, (kind, content))

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits that it is ignored.
    threading.Thread(target=listen, daemon=True).start()
    log.handlers[:] = [_Notices(tell)]
    with contextlib.suppress(KeyboardInterrupt):
        for packed in iter(jobs.get, None):
            try:
                job = pickle.loads(packed)  # noqa: S301 (from the parent)
                if isinstance(job, Job):
                    check_run(job.config)
                else:
                    calling.set()
            except Exception as error:  # The parent passed this very check.
                tell("foreign", str(error))
                continue
            if not stopping.is_set():
                outcome = job.run(tell, stopping) if isinstance(job, Job) else _attempt(job)
                calling.clear()
                tell(*outcome)


def _attempt(function: Callable[[], Any]) -> Outcome:
    try:
        return "done", function()
    except KeyboardInterrupt:
        return "interrupted", ""
    except MsrlError as error:
        return "refused" if isinstance(error, InputError) else "failed", str(error)
    except Exception as error:
        return "failed", f"{error!r:.200}\n{traceback.format_exc().strip()}"


class _Link(Callback):
    def __init__(self, tell: Tell, stopping: threading.Event) -> None:
        self._tell, self._stopping, self._due = tell, stopping, 0.0

    def iteration_end(self, params: CallbackParam) -> None:
        if self._stopping.is_set():
            params.interrupted = True
            params.stop()
        if time.monotonic() > self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            self._tell("progress", params.progress.done)


class _Notices(logging.Handler):
    def __init__(self, tell: Tell) -> None:
        super().__init__()
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self._tell("notice", record.getMessage())


class _ImportableOnly(pickle.Pickler):
    def persistent_id(self, value: Any) -> None:
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError
