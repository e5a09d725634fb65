"""Runs the copies of a batched environment in worker processes."""

import mmap
import os
import pickle
import select
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from msrl_core import InputError, MsrlError, TrainingError
from msrl_core.arrays import Array, even_shares
from msrl_core.environment import BatchedEnvironment
from msrl_core.environment.members import Description, Members
from msrl_core.notices import log
from msrl_core.state import State
from msrl_core.system.memory import require_memory
from msrl_deploy_local.worker import Send, Worker

__all__ = ["EnvironmentWorkers"]

_SECONDS_TO_CLOSE = 3
_POLL_MILLISECONDS = 500
_SECONDS_UNTIL_NOTICE = 60
_WORKER_BYTES = 30 << 20
"""The least that an interpreter with NumPy holds."""


class EnvironmentWorkers:
    """Steps environments as `Members` does, but in `num_proc` worker processes with nearly equal shares.

    Args:
        copies: Gives what the worker of these rows is sent: environments, or a function that builds them.
        timeout: The seconds after which a worker that has not answered is ended, and the call fails.
    """

    def __init__(self, copies: Callable[[range], Any], number: int, num_proc: int, timeout: float) -> None:
        self._timeout, self._noticed, self._shares = timeout, False, even_shares(number, num_proc)
        try:
            packed = [cloudpickle.dumps(copies(rows)) for rows in self._shares]
        except (pickle.PicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"The environment cannot be sent to a worker process: {error}. "
                "Open files and connections in `reset`, or leave num_proc out."
            ) from None
        self.processes: list[Worker] = []
        self._file, self._poll = _nameless_file(), select.poll()
        try:
            for _ in self._shares:
                self.processes.append(Worker(WorkerMembers, [self._file.fileno()]))
                self._poll.register(self.processes[-1].process.stdout)
            self._by_pipe = {worker.process.stdout.fileno(): index for index, worker in enumerate(self.processes)}
            for worker, rows, share in zip(self.processes, self._shares, packed, strict=True):
                worker.ask("build", rows.start, share)
            self._described = [each for share in self._gather() for each in share]
        except BaseException:
            self.close()
            raise

    @staticmethod
    def check(environment: Any, number: int, num_proc: Any) -> None:
        """Refuse to step `number` copies of a class in that many processes, if that cannot be done."""
        if isinstance(environment, type) and issubclass(environment, BatchedEnvironment):
            raise InputError(
                f"{environment.__name__} steps all its copies in one call, so it takes no worker processes. Leave "
                "env.num_proc (num_parallel) out. To run Gymnasium's version of a task in workers, name it as gym:ID."
            )
        if not (isinstance(num_proc, int | np.integer) and 1 <= num_proc <= number):
            raise InputError(
                f"num_proc is {num_proc!r}, but each process needs a copy of the environment, and there are {number}. "
                "Give a whole number from 1 to that, or raise env.number."
            )
        if os.name != "posix":
            raise InputError("Environment workers need Linux or macOS. Leave num_proc out.")
        require_memory(int(num_proc) * _WORKER_BYTES, f"Starting {num_proc:,} workers", "Lower env.num_proc.")

    def describe(self) -> list[Description]:
        return self._described

    def allocate(self, number: int, size: int) -> Array:
        self._file.truncate(size)
        memory = np.frombuffer(mmap.mmap(self._file.fileno(), size), np.uint8)
        self._call("attach_file", number, self._file.fileno())
        self._file.close()
        return memory

    def restart(self) -> None:
        self._call("restart")

    def advance(self) -> list[Any]:
        infos = []
        for share in self._call("advance"):
            infos += share
        return infos

    def seed_each(self, seeds: Sequence[Any]) -> None:
        self._call("seed_each", seeds)

    def set_attr(self, name: str, value: Any) -> None:
        self._call("set_attr", name, value)

    def render(self) -> Array:
        return self._call_first("render")

    def render_final(self) -> Array | None:
        return self._call_first("render_final")

    def faults(self) -> list[str]:
        return [fault for share in self._call("faults") for fault in share]

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        return self._call_first("map_method", name, *columns)

    def save_state(self) -> State:
        return {name: array for share in self._call("save_state") for name, array in share.items()}

    def restore_state(self, state: State) -> None:
        for worker, rows in zip(self.processes, self._shares, strict=True):
            own = {name: array for name, array in state.items() if int(name.partition("/")[0]) in rows}
            worker.ask("restore_state", own)
        self._gather()

    def close(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        for worker in self.processes:
            worker.stop()
        for worker in self.processes:
            worker.close(max(deadline - time.monotonic(), 0))
        self._file.close()

    def _call_first(self, method: str, *arguments: Any) -> Any:
        self.processes[0].ask(method, *arguments)
        return self._gather(1)[0]

    def _call(self, method: str, *arguments: Any) -> Sequence[Any]:
        for worker in self.processes:
            worker.ask(method, *arguments)
        return self._gather()

    def _gather(self, count: int = 0) -> Sequence[Any]:
        """Take the answers as they come, so that a slow worker does not hide one that has failed."""
        answers: list[Any] = [None] * len(self.processes)
        missing, waited = count or len(answers), 0.0
        while missing:
            ready = self._poll.poll(_POLL_MILLISECONDS)
            try:
                for pipe, _ in ready:
                    index = self._by_pipe[pipe]
                    answers[index] = self.processes[index].answer()
                    missing -= 1
                # A process that a dead worker forked keeps its pipe open.
                for index in () if ready else range(len(answers)):
                    self.processes[index].check_alive()
            except MsrlError as error:
                raise type(error)(f"{self._name(index)}: {error}") from None
            if not ready:
                waited += _POLL_MILLISECONDS / 1000  # Unlike a clock, this stops while the job is suspended.
                self._check_timeout(waited)
        return answers

    def _name(self, index: int) -> str:
        first, last = self._shares[index][0], self._shares[index][-1]
        return f"Environment worker {index} ({f'copy {first}' if first == last else f'copies {first} to {last}'})"

    def _check_timeout(self, waited: float) -> None:
        late = {self._name(index): worker for index, worker in enumerate(self.processes) if worker.pending}
        if waited >= self._timeout:
            for worker in late.values():
                worker.process.kill()
            raise TrainingError(
                f"{min(late)} has not answered for {self._timeout:g} s, so it was ended. "
                "If the environment is slow rather than stuck, raise env.timeout."
            )
        if waited >= _SECONDS_UNTIL_NOTICE and not self._noticed:
            self._noticed = True
            log.info("Waiting for: %s. The run stops if it takes %g s (env.timeout).", min(late), self._timeout)


class WorkerMembers(Members):
    """What a worker holds: some of a batch's copies, which act from shared memory and write there.

    It dies with the parent, even in the middle of a step, and takes with it whatever its copies have started.
    """

    def __init__(self, _: Send, lifeline: int) -> None:
        super().__init__([])
        for number in (signal.SIGINT, signal.SIGTERM):
            # A scheduler signals every process of a job, and the parent needs this one in order to save. Unlike
            # SIG_IGN, a handler is not passed on to the programs that an environment starts.
            signal.signal(number, lambda *_: None)
        threading.Thread(target=_kill_group_at_end, args=(lifeline,), daemon=True).start()
        if sys.platform == "linux":  # Its kernel can do it, which also ends native code that holds Python's lock.
            import fcntl

            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def build(self, first: int, packed: bytes) -> list[Description]:
        """Unpack the copies from row `first` on, or a function that builds them."""
        self.first, copies = first, pickle.loads(packed)  # noqa: S301 (from the parent)
        self.envs += copies() if callable(copies) else copies
        return self.describe()

    def attach_file(self, number: int, descriptor: int) -> None:
        """As `attach`, in the memory of a shared file."""
        self.attach(number, np.frombuffer(mmap.mmap(descriptor, 0), np.uint8))


def _kill_group_at_end(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _nameless_file() -> Any:
    """The system frees it with its last user, however that ends."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("msrl-environments"), "r+b")
    return tempfile.TemporaryFile()
