"""Child processes, for environments and for seeds.

A child is a fresh interpreter: it inherits none of MindSpore's threads and never imports the parent's main script.
Messages go down its standard input and come up its standard output.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any


def start_child(serve: Callable[[], None], **options: Any) -> tuple["subprocess.Popen[bytes]", IO[bytes], IO[bytes]]:
    """Run `serve` in a session of its own, which Ctrl-C does not reach. Return the process, its input and output."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {serve.__module__} import {serve.__name__} as serve; serve()"
    process = subprocess.Popen(
        [sys.executable, "-c", code, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        **options,
    )
    assert process.stdin and process.stdout
    return process, process.stdin, process.stdout


def take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """In the child, return the pipes from and to the parent, and keep an environment's prints out of them."""
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return inbox, outbox


def send(pipe: IO[bytes], message: Any) -> None:
    """Write one message."""
    pipe.write(pickle.dumps(message))
    pipe.flush()


def received(pipe: IO[bytes]) -> Iterator[Any]:
    """Yield messages until the other end closes."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)  # noqa: S301 (a pipe between our own two processes)
