"""A process that trains one seed after another, and its handle in the parent.

The end of its input tells it to save and leave, so it also does that if the parent is killed.
"""

import contextlib
import io
import logging
import os
import pickle
import queue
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
from msrl_core.utils.callback import Callback, CallbackParam

_SECONDS_BETWEEN_REPORTS = 0.2

Tell = Callable[[str, Any], None]
"""Takes a message about a job: `notice` with text, `progress` with a share, or last one of `Job.run`'s outcomes."""


class Job(NamedTuple):
    """One seed's run: a new one from `config`, or with `changes` one that goes on."""

    directory: Path
    config: Table
    changes: Table | None = None

    def run(self, tell: Tell, stopping: threading.Event) -> tuple[str, str]:
        """Return `done`, `interrupted`, `refused` for bad input, or `failed`, with the reason for the last two."""
        callbacks = [_Link(tell, stopping)]
        try:
            if self.changes is None:
                train(self.config, out=self.directory, callbacks=callbacks, progress=False)
            else:
                resume(self.directory, self.changes, callbacks=callbacks, progress=False)
        except KeyboardInterrupt:
            return "interrupted", ""
        except MsrlError as error:
            return "refused" if isinstance(error, InputError) else "failed", str(error)
        except Exception as error:
            return "failed", f"{error!r:.200}\n{traceback.format_exc().strip()}"
        return "done", ""

    def can_travel(self) -> bool:
        """Return whether another process could import all that the config holds."""
        try:
            _ImportableOnly(io.BytesIO()).dump(self)
        except (pickle.PicklingError, AttributeError, TypeError):
            return False
        return True


class Worker:
    """Starts the process."""

    def __init__(self) -> None:
        self.process, self._jobs, self._messages = start_child(serve, env={**os.environ, "MSRL_THREADS": "1"})

    def run(self, job: Job, tell: Tell) -> tuple[str, str]:
        """As `Job.run`. The outcome is `foreign` if the process lacks something that the parent had set up."""
        with contextlib.suppress(OSError, ValueError):  # It has died or been stopped, which reading finds out.
            send(self._jobs, pickle.dumps(job))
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
    stopping = threading.Event()

    def listen() -> None:
        for job in received(inbox):
            jobs.put(job)
        stopping.set()
        jobs.put(None)

    def tell(kind: str, content: Any) -> None:
        with contextlib.suppress(OSError):  # the parent has died
            send(outbox, (kind, content))

    threading.Thread(target=listen, daemon=True).start()
    log.handlers[:] = [_Notices(tell)]
    for packed in iter(jobs.get, None):
        try:
            job = pickle.loads(packed)  # noqa: S301 (from the parent)
            check_run(job.config)
        except Exception as error:  # The parent passed this very check.
            tell("foreign", str(error))
        else:
            if not stopping.is_set():
                tell(*job.run(tell, stopping))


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
