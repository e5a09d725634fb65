"""Train AlphaZero and judge it, or race its self-play against pgx with mctx. It prints Markdown tables."""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import msrl_core
from benchmarks.environments.races import Runner
from benchmarks.search.alphazero import solved
from benchmarks.search.alphazero.lines import lost_lines
from benchmarks.speed import peers, table
from benchmarks.speed.contestants.protocol import Job
from benchmarks.speed.processes import RunError

_PGX = ("pgx==2.6.*", "mctx==0.0.71")
_SIMULATIONS, _POSITIONS, _OPENINGS = 200, 1000, 200
_NETWORKS: dict[str, dict[str, Any]] = {
    "MLP, 128 and 128": {"hidden": [128, 128], "network": None},
    "4x4 convolution of 64, 128 and 128": {
        "hidden": [128],
        "network": {"type": "grid-cnn", "filters": [64], "kernel": 4, "width": 128},
    },
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    try:
        for line in _PARTS[options.part](options):
            print(line, flush=True)
    except (RunError, subprocess.CalledProcessError) as error:
        print(f"The benchmark failed. {error}", file=sys.stderr)
        return 1
    return 0


def _tictactoe(options: argparse.Namespace) -> Iterator[str]:
    yield "| Seed | Seconds | CPU seconds | Lines lost, with search | Lines lost, network alone |"
    yield "|--:|--:|--:|--:|--:|"
    for seed in options.seeds:
        run, seconds = _trained("tictactoe", seed, options.out)
        agent: Any = msrl_core.load(run)
        losses = ["{} of {}".format(*lost_lines(agent, simulations)) for simulations in (agent.simulations, 0)]
        yield f"| {seed} | {seconds['wall']:.0f} | {seconds['cpu']:.0f} | {' | '.join(losses)} |"


def _connect_four(options: argparse.Namespace) -> Iterator[str]:
    positions = _positions(options.out / "positions.json")
    match = ["env.opponent=search:10000", "env.opening=4", f"algorithm.eval_simulations={_SIMULATIONS}"]
    yield "| Seed | CPU minutes | Score against the search | True value kept | By the network alone |"
    yield "|--:|--:|--:|--:|--:|"
    for seed in options.seeds:
        run, seconds = _trained("connect-four", seed, options.out)
        score = (1 + msrl_core.evaluate(run, match, episodes=2 * _OPENINGS).mean_return) / 2
        agent = msrl_core.load(run)
        shares = [f"{solved.share_kept(agent, positions, simulations):.1%}" for simulations in (_SIMULATIONS, 0)]
        yield f"| {seed} | {seconds['cpu'] / 60:.1f} | {score:.1%} | {' | '.join(shares)} |"
    yield f"\nRandom moves keep the true value in {solved.share_kept_at_random(positions):.1%} of the positions."


def _positions(path: Path) -> list[solved.Position]:
    """Return the positions to judge, which are kept since solving them is slow."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(solved.draw_positions(_POSITIONS, seed=0)))
    return [solved.Position(*each) for each in json.loads(path.read_text())]


def _train_only(options: argparse.Namespace) -> Iterator[str]:
    for seed in options.seeds:
        yield f"{_trained('connect-four', seed, options.out)[0].directory} is trained."


def _trained(game: str, seed: int, folder: Path) -> tuple[msrl_core.Run, dict[str, float]]:
    """Return a run of the command with its defaults, and the seconds that took. A finished one is used again."""
    out, timing = folder / f"{game}-{seed}", folder / f"{game}-{seed}.json"
    if not timing.exists():
        command = [sys.executable, "-m", "msrl_core", "train", "alphazero", game, f"seed={seed}", "--quiet"]
        wall, cpu = time.perf_counter(), _cpu_seconds()
        subprocess.run([*command, "--out", out], check=True, stdout=sys.stderr)
        timing.write_text(json.dumps({"wall": time.perf_counter() - wall, "cpu": _cpu_seconds() - cpu}))
    return msrl_core.Run(out), json.loads(timing.read_text())


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _speed(options: argparse.Namespace) -> Iterator[str]:
    peer, contestants = peers.interpreter("pgx", options.peers_dir, _PGX), "benchmarks.search.contestants"
    yield "| Network | msrl, positions/s | pgx with mctx, positions/s | Ratio |"
    yield "|---|--:|--:|--:|"
    for name, network in _NETWORKS.items():
        job = Job({"games": 256, "simulations": 32, **network}, 10**9, limit=options.seconds, most_settling=30)
        ours = Runner(Path(sys.executable), f"{contestants}.ours_self_play", job)
        theirs = Runner(peer, f"{contestants}.pgx_self_play", job)
        rounds = [(ours.run(), theirs.run()) for _ in range(options.repeats)]
        our_rate, their_rate = (median(result.rate for result in results) for results in zip(*rounds, strict=True))
        yield f"| {name} | {our_rate:,.0f} | {their_rate:,.0f} | {our_rate / their_rate:.1f} |"
    versions = ", ".join(f"{name} {version}" for result in rounds[0] for name, version in result.versions.items())
    yield f"\nMedians of {options.repeats} runs on {table.machine()}; {versions}."


_PARTS: dict[str, Callable[[argparse.Namespace], Iterator[str]]] = {
    "tictactoe": _tictactoe,
    "connect-four": _connect_four,
    "train-connect-four": _train_only,
    "speed": _speed,
}


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search.alphazero", description=__doc__)
    add = parser.add_argument
    add("part", choices=_PARTS)
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], metavar="N", help="(default: 0 1 2)")
    add("--out", type=Path, default=Path("runs/alphazero"), metavar="DIR", help="where the runs are kept")
    add("--repeats", type=int, default=3, metavar="N", help="runs of each contestant (default: 3)")
    add("--seconds", type=float, default=3, metavar="S", help="how long a contestant's run lasts (default: 3)")
    peers.add_folder_option(parser)
    options = parser.parse_args(arguments)
    if options.repeats < 1 or not options.seconds > 0:
        parser.error("--repeats and --seconds must be positive")
    return options


if __name__ == "__main__":
    sys.exit(main())
