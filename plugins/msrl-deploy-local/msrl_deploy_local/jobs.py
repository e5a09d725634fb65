"""What a pool's worker holds: a caller of one function after another."""

import contextvars
import logging
import os
import pickle
import signal
import threading
from collections.abc import Callable
from typing import Any

from msrl_core import InputError
from msrl_core.notices import log
from msrl_core.system.signals import request_stop
from msrl_deploy_local.worker import Send

__all__ = ["listener"]

listener = contextvars.ContextVar[Callable[[Any], None]]("listener")
"""While a job runs, what passes its reports of progress on to the caller of `open_pool`."""


class Jobs(logging.Handler):
    """Sends the jobs' notices to the parent. When the lifeline ends it interrupts the job, so that a run saves."""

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
