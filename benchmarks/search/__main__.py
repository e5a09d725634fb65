"""Count simulations a second beside OpenSpiel's C++ MCTS, and print a Markdown table."""

import argparse
import itertools
import math
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.environments.races import Runner
from benchmarks.speed import peers, table
from benchmarks.speed.contestants.protocol import Job, Result
from benchmarks.speed.processes import RunError

_GAMES, _BUDGETS, _EXPLORATION = ("tictactoe", "connect-four"), (1_000, 100_000), 2.0
_OPENSPIEL = ("open_spiel==2.0.*",)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    try:
        for line in _lines(peers.interpreter("openspiel", options.peers_dir, _OPENSPIEL), options):
            print(line, flush=True)
    except (RunError, subprocess.CalledProcessError) as error:
        print(f"The benchmark failed. {error}", file=sys.stderr)
        return 1
    return 0


def _lines(peer: Path, options: argparse.Namespace) -> Iterator[str]:
    yield "| Game | Budget of a search | msrl, simulations/s | OpenSpiel, simulations/s | Ratio |"
    yield "|---|--:|--:|--:|--:|"
    for game, budget in itertools.product(_GAMES, _BUDGETS):
        job = Job({"game": game, "exploration": _EXPLORATION}, budget, 1, options.seconds)
        ours = Runner(Path(sys.executable), f"{__package__}.contestants.ours", job)
        theirs = Runner(peer, f"{__package__}.contestants.openspiel", job)
        rounds = [(ours.run(), theirs.run()) for _ in range(options.repeats)]
        our_rate, their_rate = map(_rate, zip(*rounds, strict=True))
        yield f"| {game} | {budget:,} | {our_rate:,.0f} | {their_rate:,.0f} | {our_rate / their_rate:.1f} |"
    versions = ", ".join(f"{name} {version}" for result in rounds[0] for name, version in result.versions.items())
    yield f"\nMedians of {options.repeats} runs, each on one CPU of {table.machine()}; {versions}."


def _rate(results: Sequence[Result]) -> float:
    return median(result.rate for result in results)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    add = parser.add_argument
    add("--repeats", type=int, default=3, metavar="N", help="runs of each contestant (default: 3)")
    add("--seconds", type=float, default=2, metavar="S", help="how long a run lasts (default: 2)")
    peers.add_folder_option(parser)
    options = parser.parse_args(arguments)
    if options.repeats < 1 or not 0 < options.seconds < math.inf:
        parser.error("--repeats and --seconds must be positive")
    return options


if __name__ == "__main__":
    sys.exit(main())
