"""Runs measurements in a fresh process and an empty working directory."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE

from benchmarks.speed.contestants.protocol import Job, Result

_HAND_TUNING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
_TIMEOUT, _POLL = 900, 0.25


class RunError(Exception):
    """A contestant crashed, hung or did the wrong amount of work."""


class OutOfTimeError(RunError):
    """A command was killed at its limit."""


def run(python: Path, contestant: str, job: Job, cold: bool = False) -> Result:
    """Run `job`. With `cold`, msrl's kernel cache starts empty."""
    with tempfile.TemporaryDirectory(prefix="msrl-speed-") as folder:
        variables = {"MSRL_CACHE_DIR": str(Path(folder, "cache"))} if cold else {}
        (result,) = _results(python, contestant, [job], folder, variables)
    return result


def run_all(python: Path, contestant: str, jobs: Sequence[Job]) -> Iterator[Result | RunError]:
    """Run `jobs` in one process, and yield each outcome as it comes. After a failure, a new process does the rest."""
    done = 0
    while done < len(jobs):
        with tempfile.TemporaryDirectory(prefix="msrl-speed-") as folder:
            try:
                for result in _results(python, contestant, jobs[done:], folder, {}):
                    done += 1
                    yield result
            except RunError as error:
                done += 1
                yield error


def import_seconds() -> float:
    """Return the time from the start of a process to the end of its `import mindspore`."""
    with tempfile.TemporaryDirectory(prefix="msrl-speed-") as folder:
        launched = time.time()
        output = launch([sys.executable, "-c", "import mindspore, time; print(time.time())"], folder, {})
    return float(output.split()[-1]) - launched


def launch(command: Sequence[str], folder: str, variables: Mapping[str, str], limit: float = _TIMEOUT) -> str:
    """Run `command` in `folder` with nothing to read, and return what it printed."""
    environment = _environment(variables)
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input="", capture_output=True, text=True, timeout=limit
        )
    except subprocess.TimeoutExpired:
        raise OutOfTimeError(f"It did not finish in {limit:.0f} seconds.") from None
    if done.returncode:
        raise _exited(done.returncode, done.stderr)
    return done.stdout


def timed(
    command: Sequence[str], folder: str, variables: Mapping[str, str], limit: float = _TIMEOUT
) -> tuple[float, str]:
    """Return the seconds from launching `command` to its exit, and what it printed."""
    began = time.perf_counter()
    output = launch(command, folder, variables, limit)
    return time.perf_counter() - began, output


def _results(
    python: Path, contestant: str, jobs: Sequence[Job], folder: str, variables: Mapping[str, str]
) -> Iterator[Result]:
    """`contestant` is a module's full name, or the last part of one in benchmarks.speed.contestants."""
    module = contestant if "." in contestant else f"benchmarks.speed.contestants.{contestant}"
    results, log = Path(folder, "result.json"), Path(folder, "log.txt")
    results.touch()
    command = [str(python), "-m", module, str(time.time()), *map(json.dumps, jobs)]
    with log.open("w") as errors:
        process = subprocess.Popen(command, cwd=folder, env=_environment(variables), stdout=PIPE, stderr=errors)
    try:
        done, deadline = 0, time.monotonic() + _TIMEOUT
        while process.returncode is None:
            if time.monotonic() > deadline:
                raise RunError(f"It did not finish in {_TIMEOUT} seconds.")
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_POLL)
            for line in results.read_text().split("\n")[done:-1]:
                done, deadline = done + 1, time.monotonic() + _TIMEOUT
                yield Result(*json.loads(line))
    finally:
        process.kill()
        process.wait()
    if done < len(jobs):
        raise _exited(process.returncode, log.read_text(errors="replace"))


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _HAND_TUNING}
    return {**inherited, "PYTHONPATH": str(Path(__file__).parents[2]), "JAX_PLATFORMS": "cpu", **variables}


def _exited(status: int, output: str) -> RunError:
    return RunError(f"It exited with status {status}:\n{output[-2000:].strip()}")
