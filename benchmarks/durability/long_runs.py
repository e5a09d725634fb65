"""The standard DQN workload for longer than usual, and with a larger buffer."""

import statistics
import time
from pathlib import Path

import psutil

import msrl_core
from benchmarks.durability.figures import Figure
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs.config.files import read_file
from msrl_runs.recorder import seconds_until_next_save

WORKLOAD = Path(__file__).parents[1] / "workloads" / "dqn.toml"


class _Sampler(Callback):
    def __init__(self, every: int) -> None:
        self.every, self.times, self.memory = every, list[float](), list[int]()

    def begin(self, params: CallbackParam) -> None:
        params.progress.pause_every(self.every)

    def iteration_end(self, params: CallbackParam) -> None:
        if params.total_steps % self.every == 0:
            self.times.append(time.perf_counter())
            self.memory.append(psutil.Process().memory_info().rss)


def memory(folder: Path, scale: float) -> list[Figure]:
    """Compare the last tenth of ten times the usual steps with the second, which is the first with a full buffer."""
    usual = read_file(WORKLOAD)
    sampler = _Sampler(int(usual["steps"] * scale) // 10)
    sizes = {"steps": 100 * sampler.every, "algorithm.buffer_size": int(usual["algorithm"]["buffer_size"] * scale)}
    msrl_core.train(WORKLOAD, sizes, out=folder / "run", callbacks=[sampler], progress=False)
    rates = [sampler.every / (end - start) for start, end in zip(sampler.times, sampler.times[1:], strict=False)]
    early, late = statistics.median(rates[9:19]), statistics.median(rates[-10:])
    before, after = sampler.memory[19] / 2**20, sampler.memory[-1] / 2**20
    name = f"{sizes['steps']:,} DQN steps"
    return [
        Figure(f"Memory over {name}", f"{before:,.1f} to {after:,.1f} MiB", "Under 1% more", after < 1.01 * before),
        Figure(f"Steps a second over {name}", f"{early:,.0f} to {late:,.0f}", "Under 10% fewer", late > 0.9 * early),
    ]


class _SaveTimer(Callback):
    """Times from the end of an iteration's work to this callback's turn, which comes after the run has saved."""

    def __init__(self, every: int) -> None:
        self.every, self.seconds, self._began = every, list[float](), 0.0

    def begin(self, params: CallbackParam) -> None:
        iterate = params.trainer.train_one_iteration

        def iterate_and_note_the_time() -> object:
            results = iterate()
            self._began = time.perf_counter()
            return results

        params.trainer.train_one_iteration = iterate_and_note_the_time

    def iteration_end(self, params: CallbackParam) -> None:
        if params.total_steps % self.every == 0:
            self.seconds.append(time.perf_counter() - self._began)


def checkpoints(folder: Path, scale: float) -> list[Figure]:
    """Fill a million-item buffer by random play, time whole saves, and set one against the default interval."""
    size, period = round(1000 * scale) * 1000, 1000
    settings = {"algorithm.buffer_size": size, "algorithm.learning_starts": size, "steps": size + period}
    run = msrl_core.train(WORKLOAD, settings, out=folder / "run", progress=False)
    timer = _SaveTimer(period)
    msrl_core.resume(run, {"steps": size + 9 * period, "checkpoint.every": period}, callbacks=[timer], progress=False)
    seconds = statistics.median(timer.seconds)
    megabytes = sum(path.stat().st_size for path in run.checkpoints.find("last").path.iterdir()) / 1e6
    share = seconds / (seconds + seconds_until_next_save(seconds))
    result = f"{share:.2%}: {seconds:.3f} s for {megabytes:,.1f} MB"
    return [Figure(f"Time in default checkpoints, buffer of {size:,}", result, "Under 5%", share < 0.05)]
