"""One-line notices for the user, sent through the logger named `msrl`."""

import logging
import sys

__all__ = ["log"]


class _CurrentStderr(logging.Handler):
    """Looks `sys.stderr` up for each record, so that a line appears above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


log = logging.getLogger("msrl")
log.setLevel(logging.INFO)
log.addHandler(_CurrentStderr())
log.propagate = False
