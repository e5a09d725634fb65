"""The results as Markdown."""

import contextlib
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from benchmarks.speed.contest import Entry
from benchmarks.speed.workloads import CEILING, OURS
from msrl_deploy_local.cgroups import usable_cpus

NAMES = {
    OURS: "msrl",
    "sb3": "Stable-Baselines3",
    "sbx": "SBX",
    "tianshou": "Tianshou",
    "rltools": "RLtools, MKL",
    "rltools_openblas": "RLtools, OpenBLAS",
    "maskable": "MaskablePPO",
    CEILING: "bare JAX (no environment or buffer)",
}
_FIGURES = ("Steps/s", "Range", "msrl's ratio", "Start-up, s", "Cold start-up, s", "Peak MB", "Threads")


def header(labels: Sequence[str], figures: Sequence[str]) -> str:
    """Return the first two lines of a table. Figures are aligned to the right."""
    return f"{row(*labels, *figures)}\n|{'---|' * len(labels)}{'--:|' * len(figures)}"


def row(*cells: str) -> str:
    """Return one line of a table."""
    return f"| {' | '.join(cells)} |"


def figure(value: float) -> str:
    """Write a positive number with at least three significant digits."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def credit(contestant: str, versions: Mapping[str, str]) -> str:
    """Return the line under a table that lists a contestant's packages."""
    packages = ", ".join(f"{package} {version}" for package, version in versions.items())
    return f"- {NAMES.get(contestant, contestant)}: {packages}."


def machine() -> str:
    """Describe the CPU and the interpreter."""
    cpu = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            cpu = match[1]
    return f"{cpu}, {usable_cpus()} CPUs, {platform.system()}, Python {platform.python_version()}"


def markdown(entries: Sequence[Entry], imports: Sequence[float]) -> str:
    """Return the table of medians, and under it the machine and versions."""
    finished = [entry for entry in entries if entry.error is None]
    ours = {entry.workload: _rate(entry) for entry in finished if entry.contestant == OURS}
    lines = [header(("Workload", "Contestant"), _FIGURES)]
    lines += [*(_row(entry, ours.get(entry.workload)) for entry in entries), ""]
    lines.append(f"- Medians of {len(imports)} runs on {machine()}. A cold start-up is one run.")
    lines.append(f"- `import mindspore` in a fresh process: {median(imports):.2f} s.")
    for contestant, versions in {entry.contestant: entry.results[0].versions for entry in finished}.items():
        lines.append(credit(contestant, versions))
    return "\n".join(lines)


def _rate(entry: Entry) -> float:
    return median(result.rate for result in entry.results)


def _row(entry: Entry, our_rate: float | None) -> str:
    cells = ["failed", *[""] * 6]
    if entry.error is None:
        rates = [result.rate for result in entry.results]
        cells = [
            f"{_rate(entry):,.0f}",
            f"{min(rates):,.0f} to {max(rates):,.0f}",
            f"{our_rate / _rate(entry):.2f}" if our_rate and entry.contestant != OURS else "",
            f"{median(result.startup for result in entry.results):.1f}",
            "" if entry.cold_startup is None else f"{entry.cold_startup:.1f}",
            f"{median(result.megabytes for result in entry.results):,.0f}",
            str(entry.threads or "default"),
        ]
    return row(entry.workload, NAMES.get(entry.contestant, entry.contestant), *cells)
