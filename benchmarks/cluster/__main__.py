"""Time PPO on workers, beside one process and RLlib; time messages; and project from both. It prints Markdown."""

import argparse
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.cluster import messages, waiting
from benchmarks.speed import peers, processes, table
from benchmarks.speed.contestants.protocol import Job, Result
from benchmarks.speed.workloads import Workload
from scripts.reference import DOCS, fill, markdown_table

RLLIB = ("ray[rllib]==2.61.*", "torch==2.13.0", "psutil")
SCALING, OVER_RLLIB = 6.5, 2
_LOCK_STEP = "deploy.type=MultiActorSingleLearnerDP"
_WAITING = ("env.type=benchmarks.cluster.waiting:Waiting", "env.number=8", _LOCK_STEP)
_GYM, _TWO = "env.type=gym:CartPole-v1", (_LOCK_STEP, "deploy.worker_num=2")
RUNS = {
    "waiting 1": ("5 ms a step, 8 copies", "msrl, 1 actor", (*_WAITING, "deploy.worker_num=1")),
    "waiting 8": ("5 ms a step, 8 copies", "msrl, 8 actors", (*_WAITING, "deploy.worker_num=8")),
    "alone": ("CartPole-v1, 4 copies", "msrl, one process", ()),
    "compiled": ("CartPole-v1, 4 copies", "msrl, 2 actors", _TWO),
    "gym": ("gym:CartPole-v1, 4 copies", "msrl, 2 actors", (_GYM, *_TWO)),
    "rllib": ("gym:CartPole-v1, 4 copies", "RLlib, 2 env runners", (_GYM, *_TWO)),
}


def train(name: str, python: Path, seconds: float) -> Result:
    """Run the standard PPO workload with the changes of `RUNS[name]`."""
    print(", ".join(RUNS[name][:2]), file=sys.stderr)
    job = Job(Workload("ppo", RUNS[name][2]).config, 10**9, limit=seconds)
    return processes.run(python, "benchmarks.cluster.rllib" if name == "rllib" else "ours", job)


def ratios(results: Mapping[str, Result]) -> Iterator[tuple[str, float, float]]:
    """Yield each comparison with its target."""
    yield "8 actors over 1", results["waiting 8"].rate / results["waiting 1"].rate, SCALING
    if "rllib" in results:
        yield "msrl over RLlib, both on Gymnasium's CartPole", results["gym"].rate / results["rllib"].rate, OVER_RLLIB


def tables(results: Mapping[str, Result], costs: Mapping[int, messages.Cost]) -> dict[str, str]:
    """Return the tables by the names of their places in the docs."""
    runs = [
        (*RUNS[name][:2], f"{run.rate:,.0f}", f"{1000 * run.updates / run.steps:.1f}", f"{run.startup:.1f}")
        for name, run in results.items()
    ]
    speeds = markdown_table(("Environment", "Contestant", "Steps/s", "Updates in 1,000 steps", "Start-up, s"), runs)
    verdicts = "".join(f"- {name}: {ratio:.2f} (target {target}).\n" for name, ratio, target in ratios(results))
    sizes = [
        (f"{size:,}", like, *(f"{seconds * 1e3:.2f}" for seconds in costs[size]))
        for like, size in messages.SIZES.items()
    ]
    return {
        "speeds": f"{speeds}\n\n{verdicts}- Measured on {table.machine()}.",
        "messages": markdown_table(("Bytes each way", "As for", "Round trip, ms", "The learner's CPU, ms"), sizes),
        "projection": _projection(1 / results["alone"].rate, costs),
    }


def _projection(learning: float, costs: Mapping[int, messages.Cost]) -> str:
    small, weights, _ = costs.values()
    modes = {"Lock step": (Workload("ppo").config["algorithm"]["rollout"], weights), "Remote environments": (1, small)}
    columns = {f"{name}, {workers}": (workers, *mode) for name, mode in modes.items() for workers in (8, 64)}
    rows = [
        (f"{step * 1e3:g} ms", *(f"{messages.speedup(step, learning, *each):.1f}" for each in columns.values()))
        for step in (1e-6, 1e-5, 1e-4, 1e-3, waiting.SECONDS, 5e-2)
    ]
    note = f"Projected, not measured: times faster than one process, with {learning * 1e6:.1f} µs of learning a step."
    return f"{note}\n\n{markdown_table(('A step takes', *columns), rows)}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--seconds", type=float, default=6, help="of steady state in each run (default: %(default)s)")
    parser.add_argument("--no-peer", action="store_true", help="leave RLlib out")
    parser.add_argument("--write", action="store_true", help="also put the tables into docs/clusters.md")
    peers.add_folder_option(parser)
    options = parser.parse_args()
    if not 0 < options.seconds <= 600:
        parser.error("--seconds must be above 0 and at most 600")
    pythons = {name: Path(sys.executable) for name in RUNS if name != "rllib"}
    try:
        if not options.no_peer:
            pythons["rllib"] = peers.interpreter("rllib", options.peers_dir, RLLIB)
        results = {name: train(name, python, options.seconds) for name, python in pythons.items()}
    except (processes.RunError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    for name, text in tables(results, messages.measure(options.seconds / 6)).items():
        print(text, end="\n\n")
        if options.write:
            fill(DOCS / "clusters.md", name, text)
    return int(any(ratio < target for _, ratio, target in ratios(results)))


if __name__ == "__main__":
    sys.exit(main())
