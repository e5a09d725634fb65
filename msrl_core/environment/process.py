"""A process that steps some of a batch's copies, and its handle in the parent."""

import contextlib
import mmap
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from msrl_core.environment.base import Environment
from msrl_core.environment.children import received, send, start_child, take_pipes
from msrl_core.environment.members import Description, Members
from msrl_core.errors import InputError, TrainingError

Copies = Sequence[Environment] | Callable[[], Sequence[Environment]]
"""Environments to send to a worker, or a function with which it builds them."""

_SECONDS_AWAKE = 300e-6
"""How long after taking an order a worker stays awake for the next, since waking a core costs more than a cheap step.

After a longer step it sleeps at once: the system spreads workers over the cores as they wake.
"""


class WorkerProcess:
    """A worker of `MultiEnvironmentWrapper`. It reads actions from shared memory and writes the results there.

    Args:
        proc_no: Its index among the workers.
        rows: Which of the batch's copies it holds.
        envs: Those copies, or a function that builds them.
    """

    def __init__(self, proc_no: int, rows: range, envs: Copies) -> None:
        self.proc_no, self.rows, self._owed = proc_no, rows, 0
        try:
            self._packed = cloudpickle.dumps(envs)
        except (pickle.PicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"The environment cannot be sent to a worker process: {error}. "
                "Open files and connections in `reset`, or leave num_proc out."
            ) from None

    def start(self, memory: int) -> None:
        """Start the process. `memory` is the descriptor of the shared file."""
        watched, held = os.pipe()
        # With the watched end open here too, closing the other also ends what a dead worker had started.
        self._lifeline = os.fdopen(held, "wb"), os.fdopen(watched, "rb")
        self.process, self._orders, self._pipe = start_child(serve, pass_fds=(memory, watched))
        self._answers, self._files = received(self._pipe), (memory, watched)

    def build(self) -> None:
        """Have it build its copies. The answer is their `Description`s."""
        self._post((*self._files, self.rows.start, self._packed))
        self._packed = b""

    def ask(self, method: str, *arguments: Any) -> None:
        """Have it call a method of its `Members`, without waiting for the answer."""
        while self._owed:  # from a call that was given up when another worker failed
            self._read()
        self._post((method, arguments))

    def answer(self) -> Any:
        """Wait for what the call returned, or raise its failure here."""
        kind, content = self._read()
        if kind == "done":
            return content
        if kind == "packed":
            return pickle.loads(content)  # noqa: S301 (from our own child)
        if kind == "refused":
            raise InputError(f"{self}: {content}")
        raise TrainingError(f"{self} raised an exception.\n{content}")

    def is_busy(self) -> bool:
        """Return whether it owes an answer."""
        return self._owed > 0

    def fileno(self) -> int:
        """The descriptor that becomes readable with an answer."""
        return self._pipe.fileno()

    def check_alive(self) -> None:
        """Raise `TrainingError` if the process has ended."""
        if (status := self.process.poll()) is not None:
            cause = f" ({signal.strsignal(-status)})" if status < 0 else ""
            raise TrainingError(f"{self} died with exit code {status}{cause}.")

    def stop(self) -> None:
        """Ask it to close its copies and leave."""
        with contextlib.suppress(OSError):
            self._orders.close()

    def join(self, seconds: float) -> None:
        """Wait that long for it to leave, then kill it and whatever it started."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        for end in self._lifeline:
            end.close()
        self.process.kill()
        self.process.wait()
        self._pipe.close()

    def __str__(self) -> str:
        first, last = self.rows[0], self.rows[-1]
        copies = f"copy {first}" if first == last else f"copies {first} to {last}"
        return f"Environment worker {self.proc_no} ({copies})"

    def _post(self, message: Any) -> None:
        self._owed += 1
        try:  # noqa: SIM105 (this is on the path of every step)
            send(self._orders, message)
        except BrokenPipeError:  # It has died, which reading finds out.
            pass

    def _read(self) -> tuple[str, Any]:
        message = next(self._answers, None)
        if message is None:
            self.stop()
            self.process.wait()
            self.check_alive()
        self._owed -= 1
        return message  # type: ignore[return-value]


def serve() -> None:
    """Be the worker."""
    for number in (signal.SIGINT, signal.SIGTERM):
        # A scheduler signals every process of a job, and the parent needs this one in order to save. Unlike
        # SIG_IGN, a handler is not passed on to the programs that an environment starts.
        signal.signal(number, lambda *_: None)
    inbox, outbox = take_pipes()
    orders = received(inbox)

    def reply(work: Callable[..., Any], *arguments: Any) -> None:
        try:
            outcome = work(*arguments)
            try:
                message = pickle.dumps(("done", outcome))
            except (pickle.PicklingError, AttributeError):  # it holds a class from the user's script
                message = pickle.dumps(("packed", cloudpickle.dumps(outcome)))
        except InputError as error:
            message = pickle.dumps(("refused", str(error)))
        except (Exception, SystemExit):
            message = pickle.dumps(("failed", traceback.format_exc().strip()))
        outbox.write(message)
        outbox.flush()

    with contextlib.suppress(StopIteration, BrokenPipeError), contextlib.ExitStack() as stack:
        memory, lifeline, first, packed = next(orders)
        _end_with_parent(lifeline)
        members = Members([], first)
        stack.callback(members.close)

        def build() -> list[Description]:
            copies = pickle.loads(packed)  # noqa: S301 (from the parent)
            members.envs += copies() if callable(copies) else copies
            return members.describe()

        reply(build)
        _, (number,) = next(orders)
        reply(members.attach, number, np.frombuffer(mmap.mmap(memory, 0), np.uint8))
        poll = select.poll()
        poll.register(inbox, select.POLLIN)
        for method, arguments in orders:
            until = time.perf_counter() + _SECONDS_AWAKE
            reply(getattr(members, method), *arguments)
            while not poll.poll(0) and time.perf_counter() < until:
                os.sched_yield()


def _end_with_parent(lifeline: int) -> None:
    """Kill this process and its children once the other end of `lifeline` closes, even in the middle of a step."""

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform == "linux":  # Its kernel can do it, which also ends native code that holds the interpreter's lock.
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
