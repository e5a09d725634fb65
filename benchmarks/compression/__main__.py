"""Compress and export 256-256 agents, print Markdown tables, and exit with 1 if a target is missed."""

import argparse
import json
import math
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msrl_compress
import msrl_core
from msrl_compress.commands import read_words
from msrl_core import Run
from msrl_runs.directory import write_json
from scripts.reference import markdown_table

AGENTS = {"CartPole-v1": "dqn", "Pendulum-v1": "sac", "LunarLander-v3": "ppo"}
FORMATS = ("onnx", "mindir")
TARGETS = {"quantize": 3.5, "distill width=32 quantize": 20.0}
"""How many times smaller each chain must make the file, in both formats."""
STATES, EPISODES, TOLERANCE = 10_000, 100, 1e-4

Figures = dict[str, Any]


def keeps_return(before: Figures, after: Figures) -> bool:
    """Return whether the return fell by at most 5%, or by at most two standard errors of the difference."""
    noise = 2 * math.hypot(before["return_error"], after["return_error"])
    return before["mean_return"] - after["mean_return"] <= max(0.05 * abs(before["mean_return"]), noise)


def is_exact(export: Figures) -> bool:
    """Return whether a file gave every discrete action of its agent, and the continuous ones within the tolerance."""
    return export["states"] == STATES and export["agreement"] in (None, 1) and (export["error"] or 0) <= TOLERANCE


def trained(env: str, out: Path) -> Run:
    """Return the run of the preset with two layers of 256, and train it if `out` does not hold it."""
    run = Run(out / env / "original")
    if not run.directory.exists():
        draft = run.directory.with_name("unfinished")
        shutil.rmtree(draft, ignore_errors=True)
        config = {"algorithm": {"type": AGENTS[env], "hidden": [256, 256]}, "env": env, "seed": 0}
        msrl_core.train(config, out=draft, progress=False)
        draft.rename(run)
    return run


def compressed(original: Run, chain: str) -> tuple[Run, Figures]:
    """Return the run that `msrl compress` makes with these words, and its figures."""
    run = Run(original.directory.with_name("-".join(shlex.split(chain))))
    if not run.directory.exists():
        msrl_compress.compress(original, read_words(shlex.split(chain))[0], run, episodes=EPISODES)
    return run, json.loads((run.directory / "compression.json").read_bytes())


def exported(run: Run) -> dict[str, Figures]:
    """Write the run in each format, and return the size on disk and the check of each file."""
    record = run.directory / "exports.json"
    if not record.exists():
        figures = {}
        for format in FORMATS:
            file = msrl_compress.export(run, run.directory / f"policy.{format}", states=STATES, overwrite=True)
            checked = {"states": file.states, "agreement": file.agreement, "error": file.error}
            figures[format] = {"bytes": file.path.stat().st_size, **checked}
        write_json(run, record.name, figures)
    return json.loads(record.read_bytes())


def measure(env: str, chains: list[str], out: Path) -> Iterator[tuple[list[str], bool]]:
    """Yield the row of the original agent and of each chain, with whether it meets its targets."""
    original = trained(env, out)
    results = {chain: compressed(original, chain) for chain in chains}
    whole, before = exported(original), results[chains[0]][1]["before"]
    yield [f"{AGENTS[env]} on {env}", *_cells(whole, whole, before)], all(map(is_exact, whole.values()))
    for chain, (run, figures) in results.items():
        files, after = exported(run), figures["after"]
        met = all(map(is_exact, files.values()))
        if chain in TARGETS:
            ratio = min(whole[format]["bytes"] / files[format]["bytes"] for format in FORMATS)
            met &= ratio >= TARGETS[chain] and keeps_return(before, after)
        yield [f"`{chain}`", *_cells(files, whole, after)], met


def _cells(files: dict[str, Figures], whole: dict[str, Figures], agent: Figures) -> list[str]:
    sizes = [f"{file['bytes']:,} ({whole[name]['bytes'] / file['bytes']:.1f})" for name, file in files.items()]
    checks = [
        f"{file['agreement']:.2%}" if file["error"] is None else f"{file['error']:.0e}" for file in files.values()
    ]
    alike = f"{agent['action_error']:.2g}" if agent["agreement"] is None else f"{agent['agreement']:.1%}"
    return [*sizes, f"{agent['mean_return']:.1f} ± {agent['return_error']:.1f}", alike, ", ".join(checks)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compression", description=__doc__)
    add = parser.add_argument
    add("--env", action="append", choices=AGENTS, help="only this environment")
    add("--chain", action="append", default=[*TARGETS], metavar="WORDS", help='one more, such as "prune amount=0.9"')
    add("--out", type=Path, default=Path("runs/compression"), help="where runs and figures are kept, and reused from")
    options = parser.parse_args()
    results = [row for env in options.env or AGENTS for row in measure(env, options.chain, options.out)]
    header = "Agent", "ONNX bytes", "MindIR bytes", "Return", "Against the original", "Files against their agent"
    print(markdown_table(header, [[f"{row[0]}{'' if met else ' (MISSED)'}", *row[1:]] for row, met in results]))
    return 0 if all(met for _, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
