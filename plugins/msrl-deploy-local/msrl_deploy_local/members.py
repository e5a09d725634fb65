"""What an environment worker holds: some of a batch's copies, which act from shared memory and write there."""

import mmap
import os
import pickle
import signal
import sys
import threading

import numpy as np

from msrl_core.environment.members import Description, Members
from msrl_deploy_local.worker import Send


class WorkerMembers(Members):
    """Dies with the parent, even in the middle of a step, and takes with it whatever its copies have started."""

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
