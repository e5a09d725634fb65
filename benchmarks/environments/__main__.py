"""Time the environments beside their peers, or calibrate the battle simulator, and print Markdown tables."""

import argparse
import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.environments import classic, races, solo
from benchmarks.environments.contestants.mappo import SCRIPT
from benchmarks.speed import peers, table
from benchmarks.speed.processes import RunError

_USUAL = ("simulator", "tag", "classic")
_PARTS = (*_USUAL, "calibration", "mappo")
_JAXMARL = ("jaxmarl==0.2.0", "distrax", "hydra-core")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)

    def jaxmarl() -> Path:
        return peers.interpreter("jaxmarl", options.peers_dir, _JAXMARL)

    parts: dict[str, Callable[[], Iterator[str]]] = {
        "simulator": lambda: races.simulator(jaxmarl(), options.repeats, options.seconds),
        "tag": lambda: solo.tag(options.repeats),
        "classic": lambda: classic.race(options.peers_dir, options.repeats),
        "calibration": lambda: solo.calibration(options.battles),
        "mappo": lambda: races.mappo(jaxmarl(), options.jaxmarl, options.repeats),
    }
    failed = False
    for name in options.parts or _USUAL:
        try:
            for line in parts[name]():
                print(line, flush=True)
        except (RunError, subprocess.CalledProcessError) as error:
            print(f"{name} failed. {error}", file=sys.stderr)
            failed = True
        print()
    print(f"Measured on {table.machine()}.")
    return int(failed)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.environments", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)} (default: {', '.join(_USUAL)})")
    add("--repeats", type=int, default=3, metavar="N", help="runs of each contestant (default: 3)")
    add("--seconds", type=float, default=3, metavar="S", help="how long a run of simulator lasts (default: 3)")
    add(
        "--battles",
        type=int,
        default=256,
        metavar="N",
        help="for calibration, of each policy on each map (default: 256)",
    )
    add("--jaxmarl", type=Path, metavar="DIR", help="for mappo, a checkout of JaxMARL")
    peers.add_folder_option(parser)
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.parts if name not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(_PARTS)}")
    if min(options.repeats, options.battles) < 1 or not 0 < options.seconds < math.inf:
        parser.error("--repeats, --seconds and --battles must be positive")
    if "mappo" in options.parts and not (options.jaxmarl and (options.jaxmarl / SCRIPT).is_file()):
        parser.error(f"mappo needs --jaxmarl DIR, a checkout of github.com/FLAIROx/JaxMARL that has {SCRIPT}")
    return options


if __name__ == "__main__":
    sys.exit(main())
