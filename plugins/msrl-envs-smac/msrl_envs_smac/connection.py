"""The worker process that holds the real game, and the errors that it can report."""

import contextlib
import json
import os
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any

import psutil

from msrl_core import InputError
from msrl_core.errors import suggest

_CLOSING_SECONDS = 30
_INSTALL = (
    "SMAC needs a protobuf that MindSpore rejects, so give it a virtual environment of its own, run "
    "`pip install git+https://github.com/oxwhirl/smac.git` there, and set env.python to that environment's python."
)
_PROBLEMS = {
    "start": "The interpreter {python} cannot run SMAC's worker: {details}. Set env.python to a working Python.",
    "missing": "{python} has no package `smac`. " + _INSTALL,
    "unrelated": "The `smac` in {python} is PyPI's AutoML tool of that name, not the StarCraft challenge. " + _INSTALL,
    "broken": "SMAC cannot be imported in {python}: {details}. " + _INSTALL,
    "arguments": "SMAC refuses env.sc2_args: {details}. Give only arguments of its StarCraft2Env.",
    "launch": (
        "StarCraft II did not start: {details}. Install the game, set SC2PATH to its folder, and put SMAC's maps in "
        "its Maps/SMAC_Maps."
    ),
}


class Connection:
    """A worker under the interpreter `python`, with SMAC's environment built but the game not yet launched.

    Attributes:
        sizes: What SMAC's `get_env_info` returned.
    """

    def __init__(self, python: str, arguments: dict[str, Any]) -> None:
        self._python, self._map = python, arguments["map_name"]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by _stop)
        # msrl asks for a protobuf backend that the version in SMAC's environment does not have.
        variables = {key: value for key, value in os.environ.items() if key != "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"}
        try:
            self._process = subprocess.Popen(
                [python, str(Path(__file__).with_name("worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=variables,
                start_new_session=True,  # Ctrl-C must reach the trainer alone, which then saves and closes.
            )
        except OSError as error:
            self._log.close()
            raise self._error("start", error.strerror) from None
        self._games: set[psutil.Process] = set()
        self.close = weakref.finalize(self, _stop, self._process, self._games, self._log)
        with contextlib.ExitStack() as unless_built:
            unless_built.callback(self.close)
            reply = self.ask("build", arguments)
            if reply is None:
                raise self._error("start", self.last_output())
            self.sizes: dict[str, Any] = reply["sizes"]
            unless_built.pop_all()

    def ask(self, *request: Any) -> dict[str, Any] | None:
        """Return the worker's reply, or None if the game or the worker has crashed."""
        assert self._process.stdin and self._process.stdout
        try:
            line = json.dumps(request)
        except TypeError as error:
            raise self._error("arguments", error) from None
        try:
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()
            # An interpreter's start-up scripts may print before the worker takes its output over.
            reply = json.loads(next(answer for answer in self._process.stdout if answer.startswith(b'{"')))
        except (OSError, ValueError, StopIteration):
            return None
        if request[0] == "reset":
            _note_children(self._process, self._games)
        if "refused" in reply:
            raise self._error(*reply["refused"])
        return None if "crashed" in reply else reply

    def last_output(self) -> str:
        """Return the end of what the worker and the game have printed."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 1000))
        return self._log.read().decode(errors="replace").strip() or "it printed nothing"

    def _error(self, kind: str, details: Any) -> InputError:
        if kind == "map":
            return InputError(f"SMAC has no map {self._map!r}. {suggest(self._map, details)}")
        problem = _PROBLEMS[kind].format(python=self._python, details=details)
        return InputError(problem if kind == "arguments" else f"{problem} smac-sim:{self._map} needs no game.")


def _note_children(process: "subprocess.Popen[bytes]", games: set[psutil.Process]) -> None:
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            games.update(psutil.Process(process.pid).children(recursive=True))


def _stop(process: "subprocess.Popen[bytes]", games: set[psutil.Process], log: IO[bytes]) -> None:
    """At the end of its input the worker closes the game. If it is dead or stuck, that falls to us."""
    _note_children(process, games)
    try:
        process.communicate(timeout=_CLOSING_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    for game in games:
        with contextlib.suppress(psutil.Error):
            game.kill()
    log.close()
