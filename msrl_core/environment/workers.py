"""Shares the copies of a batch out among worker processes."""

import mmap
import os
import select
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array, even_shares
from msrl_core.environment.members import Description
from msrl_core.environment.process import Copies, WorkerProcess
from msrl_core.errors import TrainingError
from msrl_core.notices import log
from msrl_core.state import State

_SECONDS_TO_CLOSE = 3
_MILLISECONDS_BETWEEN_LOOKS = 500
_SECONDS_UNTIL_NOTICE = 60


class Workers:
    """Does what `Members` does, in `num_proc` processes whose shares differ by one copy at most.

    Args:
        copies: Gives what the worker of these rows is sent.
        timeout: The seconds after which a worker that has not answered is ended, and the call fails.
    """

    def __init__(self, copies: Callable[[range], Copies], number: int, num_proc: int, timeout: float) -> None:
        self._timeout, self._noticed = timeout, False
        self.processes: list[WorkerProcess] = []
        self._file, self._poll = _nameless_file(), select.poll()
        try:
            for index, rows in enumerate(even_shares(number, num_proc)):
                worker = WorkerProcess(index, rows, copies(rows))
                worker.start(self._file.fileno())
                self.processes.append(worker)
                self._poll.register(worker)
            self._by_pipe = {worker.fileno(): worker for worker in self.processes}
            for worker in self.processes:
                worker.build()
            self._described = [each for share in self._gather() for each in share]
        except BaseException:
            self.close()
            raise

    def describe(self) -> list[Description]:
        return self._described

    def allocate(self, number: int, size: int) -> Array:
        self._file.truncate(size)
        memory = np.frombuffer(mmap.mmap(self._file.fileno(), size), np.uint8)
        self._call("attach", number)
        self._file.close()
        return memory

    def restart(self) -> None:
        self._call("restart")

    def advance(self) -> list[Any]:
        infos = []
        for share in self._call("advance"):
            infos += share
        return infos

    def seed(self, seed: int) -> None:
        self._call("seed", seed)

    def render(self) -> Array:
        return self._call_first("render")

    def render_final(self) -> Array | None:
        return self._call_first("render_final")

    def faults(self) -> list[str]:
        return [fault for share in self._call("faults") for fault in share]

    def save_state(self) -> State:
        return {name: array for share in self._call("save_state") for name, array in share.items()}

    def restore_state(self, state: State) -> None:
        for worker in self.processes:
            own = {name: array for name, array in state.items() if int(name.partition("/")[0]) in worker.rows}
            worker.ask("restore_state", own)
        self._gather()

    def close(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        for worker in self.processes:
            worker.stop()
        for worker in self.processes:
            worker.join(max(deadline - time.monotonic(), 0))
        self._file.close()

    def _call_first(self, method: str) -> Any:
        self.processes[0].ask(method)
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
            ready = self._poll.poll(_MILLISECONDS_BETWEEN_LOOKS)
            for pipe, _ in ready:
                worker = self._by_pipe[pipe]
                answers[worker.proc_no] = worker.answer()
                missing -= 1
            if not ready:  # A process that a dead worker forked keeps its pipe open.
                for worker in self.processes:
                    worker.check_alive()
                waited += _MILLISECONDS_BETWEEN_LOOKS / 1000  # Unlike a clock, this stops while the job is suspended.
                self._check_patience(waited)
        return answers

    def _check_patience(self, waited: float) -> None:
        late = [worker for worker in self.processes if worker.is_busy()]
        if waited >= self._timeout:
            for worker in late:
                worker.process.kill()
            raise TrainingError(
                f"{late[0]} has not answered for {self._timeout:g} s, so it was ended. "
                "If the environment is slow rather than stuck, raise env.timeout."
            )
        if waited >= _SECONDS_UNTIL_NOTICE and not self._noticed:
            self._noticed = True
            log.info("Waiting for: %s. The run stops if it takes %g s (env.timeout).", late[0], self._timeout)


def _nameless_file() -> Any:
    """The system frees it with its last user, however that ends."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("msrl-environments"), "r+b")
    return tempfile.TemporaryFile()
