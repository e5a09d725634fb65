"""The one kind of child process: a fresh interpreter that holds an object, and answers calls of its methods.

It inherits none of MindSpore's threads and never imports the parent's main script. Calls go down its standard input,
and answers come up its standard output.
"""

import contextlib
import os
import pickle
import select
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle

from msrl_core import InputError, MsrlError, TrainingError

__all__ = ["Worker"]

Send = Callable[[str, Any], None]
"""Passes a message of some kind from a worker to its parent."""
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_SECONDS_AWAKE = 300e-6
"""How long after taking a call a worker stays awake for the next, since waking a core costs more than a cheap step.

After a longer one it sleeps at once: the system spreads workers over the cores as they wake.
"""


class Worker:
    """A worker process that holds an object and runs its methods. It has its own session, so Ctrl-C does not reach it.

    Args:
        service: The class of the object, which has `close`. It is built there from a `Send` and the lifeline: a
            descriptor that reaches its end when the parent calls `cut_lifeline`, or dies.
        files: Further descriptors to pass on.
        options: As `subprocess.Popen` takes them.

    Attributes:
        pending: How many calls it has yet to answer.
    """

    def __init__(self, service: type, files: Sequence[int] = (), **options: Any) -> None:
        watched, held = os.pipe()
        # With the watched end open here too, closing the other also ends what a dead worker had started.
        self._lifeline, self.pending = (os.fdopen(held, "wb"), os.fdopen(watched, "rb")), 0
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _SERVE, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=(watched, *files),
            start_new_session=True,
            **options,
        )
        self._answers = _received(self.process.stdout)
        self._post((service, watched))

    def ask(self, method: str, *arguments: Any) -> None:
        """Ask the worker to call `method`, without waiting for the result."""
        while self.pending:  # from a call that was given up when another worker failed
            self._read()
        self.pending += 1
        self._post((method, arguments))

    def answer(self, on_message: Send | None = None) -> Any:
        """Wait for what the call returned, or raise its failure here. Messages on the way go to `on_message`."""
        kind, content = self._read(on_message)
        if kind == "raised":
            raise content
        return content if kind == "returned" else pickle.loads(content)  # noqa: S301 (from our own child)

    def check_alive(self) -> None:
        """Raise `TrainingError` if the process has ended."""
        if (status := self.process.poll()) is not None:
            cause = f" ({signal.strsignal(-status)})" if status < 0 else ""
            raise TrainingError(f"Its process died with status {status}{cause}.")

    def stop(self) -> None:
        """Ask the worker to close its object and exit, after its current call."""
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def cut_lifeline(self) -> None:
        """Make the worker act as if the parent process had died."""
        for end in self._lifeline:
            end.close()

    def close(self, seconds: float | None = None) -> None:
        """Wait up to `seconds` for the worker to exit, and then kill it."""
        self.stop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        self.cut_lifeline()
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def _post(self, message: Any) -> None:
        try:
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()
        except (BrokenPipeError, ValueError):  # It has died or been stopped, which reading finds out.
            pass

    def _read(self, on_message: Send | None = None) -> tuple[str, Any]:
        while (message := next(self._answers, None)) is None or message[0] not in ("returned", "packed", "raised"):
            if message is None:
                self.stop()
                self.process.wait()
                self.check_alive()
            elif on_message:
                on_message(*message)
        self.pending -= 1
        return message


def portable_error(error: BaseException) -> MsrlError:
    """Return a failure as one of msrl's own errors, which any process can read. A foreign one keeps its traceback."""
    if isinstance(error, MsrlError):
        return (InputError if isinstance(error, InputError) else TrainingError)(str(error))
    return TrainingError(f"{error!r:.200}\n{''.join(traceback.format_exception(error)).strip()}")


def serve() -> None:
    """Be the worker."""
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # keeps an environment's prints out of the pipe
    sys.stdout, calls, poll = sys.stderr, _received(inbox), select.poll()
    poll.register(inbox, select.POLLIN)

    def send(kind: str, content: Any) -> None:
        try:
            message = pickle.dumps((kind, content))
        except (pickle.PicklingError, AttributeError):  # it holds a class from the user's script
            message = pickle.dumps(("packed", cloudpickle.dumps(content)))
        try:
            outbox.write(message)
            outbox.flush()
        except OSError:  # The parent has died.
            pass

    with contextlib.suppress(StopIteration, KeyboardInterrupt):
        cls, lifeline = next(calls)
        with contextlib.closing(cls(send, lifeline)) as service:
            for method, arguments in calls:
                until = time.perf_counter() + _SECONDS_AWAKE
                try:
                    send("returned", getattr(service, method)(*arguments))
                except KeyboardInterrupt:
                    send("raised", KeyboardInterrupt())
                except (Exception, SystemExit) as error:
                    send("raised", portable_error(error))
                while not poll.poll(0) and time.perf_counter() < until:
                    os.sched_yield()


def _received(pipe: Any) -> Iterator[Any]:
    """Yield messages until the other end closes."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)  # noqa: S301 (a pipe between our own two processes)
