"""Runs one job with msrl or with d3rlpy. Each returns the last policy's `score` and the `rate` of updates."""

import contextlib
import functools
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msrl_core
from benchmarks.offline.scoring import mean_return
from benchmarks.speed import peers
from msrl_algos_offline.algorithms import CQLConfig
from msrl_algos_offline.conservative import CONTINUOUS_WEIGHT
from msrl_core.utils.callback import Callback, CallbackParam

Job = dict[str, Any]
Contestant = Callable[[Job], dict[str, float]]

REQUIREMENTS = ("d3rlpy==2.8.*", "torch==2.13.0", "gymnasium[mujoco]")


class _Clock(Callback):
    """Times the last four fifths of the updates, which leaves out compilation."""

    def __init__(self, updates: int) -> None:
        self._period, self.times = max(updates // 5, 1), list[tuple[int, float]]()

    def begin(self, params: CallbackParam) -> None:
        params.progress.pause_every(self._period)

    def iteration_end(self, params: CallbackParam) -> None:
        if params.updates >= self._period:
            self.times.append((params.updates, time.perf_counter()))


def ours(job: Job) -> dict[str, float]:
    """Train with the algorithm's defaults, but for the width."""
    config = {"algorithm": {"type": job["algorithm"], "hidden": job["hidden"]}, "eval.every": 0}
    config |= {key: job[key] for key in ("env", "data", "updates", "seed")}
    clock = _Clock(job["updates"])
    with tempfile.TemporaryDirectory() as folder:
        run = msrl_core.train(config, out=folder, callbacks=[clock], progress=False)
        score = mean_return(msrl_core.load(run).predict, job["env"], job["episodes"])
    (first, began), (last, ended) = clock.times[0], clock.times[-1]
    return {"score": score, "rate": (last - first) / (ended - began)}


@contextlib.contextmanager
def theirs(folder: Path, threads: int) -> Iterator[Contestant]:
    """Yield d3rlpy as a contestant. Its process starts with the first job."""
    defaults: Any = CQLConfig()
    shared = {name: getattr(defaults, name) for name in ("batch_size", "tau", "action_samples")}
    shared |= {"learning_rate": defaults.learning_rate.start, "conservative_weight": CONTINUOUS_WEIGHT}

    @functools.cache
    def process() -> Any:
        python = peers.interpreter("d3rlpy", folder, REQUIREMENTS)
        command = [str(python), "-m", "benchmarks.offline.peer", str(threads)]
        return stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))

    def run(job: Job) -> dict[str, float]:
        print(json.dumps(shared | job), file=process().stdin, flush=True)
        return json.loads(process().stdout.readline())

    with contextlib.ExitStack() as stack:
        yield run
