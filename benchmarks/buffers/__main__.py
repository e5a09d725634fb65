"""Time inserting into and sampling from replay buffers, and print a Markdown table."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.speed import peers, sprints, table
from benchmarks.speed.processes import RunError
from benchmarks.speed.sprints import Sprinter
from msrl_deploy_local.cgroups import usable_cpus

CONTESTANT = "benchmarks.buffers.contestant"
_SECONDS = 0.2
# An observation's shape and type, the capacity, and the rows in a call that inserts and in one that samples.
_SIZES = {
    "4 floats": ([4], "float32", 131_072, (1, 1024), (32, 4096)),
    "376 floats": ([376], "float32", 32_768, (16,), (256,)),
    "4x84x84 bytes": ([4, 84, 84], "uint8", 2048, (1, 64), (32, 256)),
}
TASKS = {
    f"{kind}, {label}, {operation} {rows:,}": {
        "kind": kind,
        "operation": operation,
        "rows": rows,
        "shape": shape,
        "dtype": dtype,
        "capacity": capacity,
    }
    for kind in ("uniform", "priority")
    for label, (shape, dtype, capacity, inserts, samples) in _SIZES.items()
    for operation, counts in (("insert", inserts), ("sample", samples))
    for rows in counts
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.buffers", description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="runs of each measurement (default: 1)")
    peers.add_folder_option(parser)
    options, here = parser.parse_args(), Path(sys.executable)
    if options.repeats < 1:
        parser.error("--repeats must be positive")
    try:
        sb3, tianshou = (peers.interpreter(peer, options.peers_dir) for peer in ("sb3", "tianshou"))
        sprinters = [
            Sprinter("msrl", here, is_peer=False),
            Sprinter(
                "msrl, checked", here, False, enters=lambda task: task["operation"] == "sample" or task["rows"] == 1
            ),
            Sprinter(
                "Stable-Baselines3", sb3, True, sorted({1, usable_cpus()}), lambda task: task["kind"] == "uniform"
            ),
            Sprinter("Tianshou", tianshou),
            Sprinter("Memory copy", here, is_peer=False),
        ]
        print(*sprints.hold("Rows a second", CONTESTANT, sprinters, TASKS, options.repeats, _SECONDS), sep="\n")
    except (RunError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    print(f"- Measured on {table.machine()}.")


if __name__ == "__main__":
    main()
