"""Runs one measurement in a fresh process and an empty working directory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.speed.contestants.protocol import Job, Result

_HAND_TUNING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
_TIMEOUT = 900


class RunError(Exception):
    """A contestant crashed, hung or did the wrong amount of work."""


def run(python: Path, contestant: str, job: Job, cold: bool = False) -> Result:
    """Run `job`. With `cold`, msrl's kernel cache starts empty."""
    with tempfile.TemporaryDirectory(prefix="msrl-speed-") as folder:
        variables = {"MSRL_CACHE_DIR": str(Path(folder, "cache"))} if cold else {}
        module = f"benchmarks.speed.contestants.{contestant}"
        launch([str(python), "-m", module, str(time.time()), json.dumps(job)], folder, variables)
        return Result(*json.loads(Path(folder, "result.json").read_text()))


def import_seconds() -> float:
    """Return the time from the start of a process to the end of its `import mindspore`."""
    with tempfile.TemporaryDirectory(prefix="msrl-speed-") as folder:
        launched = time.time()
        output = launch([sys.executable, "-c", "import mindspore, time; print(time.time())"], folder, {})
    return float(output.split()[-1]) - launched


def launch(command: Sequence[str], folder: str, variables: Mapping[str, str]) -> str:
    """Run `command` in `folder`, and return what it printed."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HAND_TUNING}
    environment = {**inherited, "PYTHONPATH": str(Path(__file__).parents[2]), "JAX_PLATFORMS": "cpu", **variables}
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise RunError(f"It did not finish in {_TIMEOUT} seconds.") from None
    if done.returncode:
        raise RunError(f"It exited with status {done.returncode}:\n{done.stderr[-2000:].strip()}")
    return done.stdout
