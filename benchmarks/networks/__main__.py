"""Times an update and the acting of six networks, on the tape and in PyTorch and JAX."""

import argparse
import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.grid.peak import peak_flops
from benchmarks.networks.cases import CASES
from benchmarks.speed.peers import add_folder_option, interpreter
from benchmarks.speed.processes import RunError, launch

PEERS = {"PyTorch": ("sb3", "pytorch"), "JAX": ("rejax", "jitted")}
"""The environment and the module of each."""
_RATIO, _SHARE = 2, 0.75  # either meets the target

Results = Mapping[str, Mapping[str, Mapping[str, float]]]
"""The figures of each library, for each case."""


def run(python: Path, module: str, names: Sequence[str], engine: str = "cpu") -> dict[str, dict[str, float]]:
    """Return one contestant's figures, from a process of its own."""
    with tempfile.TemporaryDirectory(prefix="msrl-networks-") as folder:
        command = [str(python), "-m", f"benchmarks.networks.contestants.{module}", *names]
        return json.loads(launch(command, folder, {"MSRL_ENGINE": engine}).splitlines()[-1])


def table(results: Results, peak: float) -> str:
    """Return the times in microseconds as Markdown. The first library is compared with the fastest of the others."""
    ours, *others = results.values()
    lines = [f"| Network | Task | {' | '.join(results)} | Over the faster peer | Of the limit | Target |"]
    lines.append(f"|---|---|{'--:|' * (len(results) + 2)}---|")
    for task in ("update", "act"):
        for name, figures in ours.items():
            if any(other[name]["weights"] != figures["weights"] for other in others):
                raise RunError(f"The libraries' {name} networks have different numbers of weights.")
            times = " | ".join(f"{1e6 * each[name][task]:,.{each[name][task] < 1e-4:d}f}" for each in results.values())
            ratio = min(other[name][task] for other in others) / figures[task]
            share = CASES[name].operations(task) / figures[task] / peak
            verdict = "met" if ratio >= _RATIO or share > _SHARE else "missed"
            lines.append(f"| `{name}` | {task} | {times} | {ratio:.2f} | {share:.0%} | {verdict} |")
    return "\n".join(lines)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.networks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), help="the networks to time")
    parser.add_argument("--engines", nargs="+", help="compare with these engines of msrl instead of with the peers")
    add_folder_option(parser)
    options, python = parser.parse_args(), Path(sys.executable)
    if options.engines:
        others = {engine: (python, "ours", engine) for engine in options.engines}
    else:
        others = {name: (interpreter(peer, options.peers_dir), module, "") for name, (peer, module) in PEERS.items()}
    results, peak = {}, 0.0
    for name, (where, module, engine) in {"msrl": (python, "ours", "cpu"), **others}.items():
        peak = max(peak, peak_flops())  # one measurement can find a core busy, and would flatter every share
        results[name] = run(where, module, options.only, engine)
    print(f"Microseconds a call. The arithmetic limit is {peak / 1e9:.0f} GFLOP/s.\n\n{table(results, peak)}")


if __name__ == "__main__":
    main()
