"""Time the way to a solved task, `agent.predict` and each command, and print Markdown tables."""

import argparse
import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.commands import solving
from benchmarks.commands.contestants.criterion import TASKS
from benchmarks.speed import peers, sprints, table
from benchmarks.speed.processes import RunError, launch, timed
from benchmarks.speed.sprints import Sprinter
from msrl_core.discovery import installed_registry
from msrl_deploy_local.cgroups import usable_cpus

_PARTS = ("solve", "predict", "cli")
_COMMANDS = (
    "--help",
    "list",
    "describe ppo",
    "plugins",
    "new-plugin env maze",
    "check CartPole-v1",
    "train ppo CartPole-v1 steps=256 eval.every=0",
    "train ppo CartPole-v1 steps=256 eval.every=0 algorithm.network=benchmarks.commands.contestants.network:Residual",
    "train ppo CartPole-v1",
    "eval RUN",
    "plot RUN --out curve.png",
    "export RUN --out policy.onnx",
    "compress RUN quantize --out small",
    "tune ppo CartPole-v1 steps=2560 tune.trials=4 --out study",
    "play tictactoe --second",
)
_SCRIPTS = (
    "import mindspore",
    "import msrl_core; msrl_core.train({'algorithm': 'ppo', 'env': 'CartPole-v1', 'steps': 256, 'eval.every': 0})",
)
_PREDICT_SECONDS = 0.3


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    with tempfile.TemporaryDirectory(prefix="msrl-commands-") as folder:

        @functools.cache
        def run() -> Path:
            launch(solving.our_command("CartPole-v1", 0), folder, {})
            return Path(folder, "run")

        parts: dict[str, Callable[[], Iterator[str]]] = {
            "solve": lambda: solving.race(
                options.tasks, options.peers, options.peers_dir, options.repeats, options.patience
            ),
            "predict": lambda: _predict(run(), options.peers_dir, options.repeats),
            "cli": lambda: _commands(run(), options.repeats),
        }
        try:
            for name in options.parts or _PARTS:
                for line in parts[name]():
                    print(line, flush=True)
                print()
        except (RunError, subprocess.CalledProcessError) as error:
            sys.exit(str(error))
    print(f"Measured on {table.machine()}.")


def _predict(run: Path, peers_dir: Path, repeats: int) -> Iterator[str]:
    sprinters = [
        Sprinter("msrl", Path(sys.executable), is_peer=False),
        Sprinter("Stable-Baselines3", peers.interpreter("sb3", peers_dir), threads=sorted({1, usable_cpus()})),
    ]
    tasks = {f"{rows:,} at a time": {"rows": rows, "run": str(run)} for rows in (1, 1024)}
    module = "benchmarks.commands.contestants.predicting"
    yield from sprints.hold("`predict`, observations a second", module, sprinters, tasks, repeats, _PREDICT_SECONDS)


def _commands(run: Path, repeats: int) -> Iterator[str]:
    installed = {"--help", *(entry.name for entry in installed_registry().entries("command"))}
    commands = {f'python -c "{script}"': [sys.executable, "-c", script] for script in _SCRIPTS}
    for line in (line for line in _COMMANDS if line.split()[0] in installed):
        commands[f"msrl {line}"] = [solving.MSRL, *(str(run) if word == "RUN" else word for word in line.split())]
    yield table.header(["Command"], ["Seconds", "Range"])
    for label, command in commands.items():
        seconds = []
        for _ in range(1 + repeats):
            with tempfile.TemporaryDirectory(prefix="msrl-commands-") as folder:
                seconds.append(timed(command, folder, {})[0])
        del seconds[0]  # which has filled the caches
        yield table.row(f"`{label}`", f"{median(seconds):.2f}", f"{min(seconds):.2f} to {max(seconds):.2f}")


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)} (default: all)")
    add("--repeats", type=int, default=3, metavar="N", help="seeds to solve with, and runs of the rest (default: 3)")
    add("--peers", nargs="*", choices=solving.PEERS, default=solving.PEERS, help="who else solves (default: all)")
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS), help="what to solve (default: all)")
    add("--patience", type=float, default=10, metavar="X", help="stop a peer after X times msrl's time (default: 10)")
    peers.add_folder_option(parser)
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.parts if name not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(_PARTS)}")
    if options.repeats < 1:
        parser.error("--repeats must be positive")
    return options


if __name__ == "__main__":
    main()
