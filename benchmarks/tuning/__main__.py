"""Tune PPO on Acrobot-v1 from a poor config, beside Optuna over Stable-Baselines3, and print Markdown tables."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import optuna

from benchmarks.speed import peers, table
from benchmarks.speed.processes import RunError, launch
from msrl_cache.store import cache_directory
from msrl_core.config.structure import structure
from msrl_core.discovery import installed_registry
from msrl_deploy_local.cgroups import usable_cpus
from msrl_runs.config.layers import Table, read_layers
from msrl_runs.config.plain import unstructure
from msrl_runs.config.run import RunConfig
from msrl_tune.settings import TuneSettings

CONFIG = Path(__file__).parents[2] / "examples" / "tune_acrobot.toml"
GOAL = -100
_PEER = (*(name for name in peers.REQUIREMENTS["sb3"] if name.startswith(("stable", "torch"))), "optuna==5.1.*")
_MSRL = (sys.executable, "-m", "msrl_core")


class Search(NamedTuple):
    """A study, timed from launching its command to the end of its last trial, and to the command's exit."""

    trials: int
    pruned: int
    steps: int
    seconds: float
    seconds_to_exit: float

    @classmethod
    def run(cls, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> "Search":
        """Run a command that leaves study.db in `folder`."""
        folder.mkdir()
        began = datetime.now()
        launch(command, str(folder), variables)
        exited = datetime.now()
        trials = optuna.load_study(study_name=None, storage=f"sqlite:///{folder / 'study.db'}").trials
        ended = max(trial.datetime_complete or began for trial in trials)
        pruned = sum(trial.state == optuna.trial.TrialState.PRUNED for trial in trials)
        steps = sum(trial.user_attrs.get("steps", 0) for trial in trials)
        return cls(len(trials), pruned, steps, (ended - began).total_seconds(), (exited - began).total_seconds())

    @property
    def rate(self) -> float:
        """Trials a minute."""
        return 60 * self.trials / self.seconds

    def row(self, name: str) -> str:
        """Return a row of the table."""
        counts = (f"{count:,}" for count in (self.trials, self.pruned, self.steps))
        return table.row(name, *counts, *(f"{each:.1f}" for each in (self.seconds, self.rate, self.seconds_to_exit)))


def peer_config(overrides: Sequence[str]) -> Table:
    """Return the config with every default filled in."""
    config = read_layers(CONFIG, overrides)
    tune = unstructure(structure(TuneSettings, config["tune"]))
    return RunConfig.resolve(config, installed_registry()).to_json() | {"tune": tune}


def measure(work: Path, options: argparse.Namespace) -> Iterator[str]:
    """Yield the lines of the report. It fails at the end if the best config misses the goal."""
    overrides, workers = [f"tune.trials={options.trials}", f"steps={options.steps}"], str(options.workers)
    launch([*_MSRL, "train", str(CONFIG), "steps=8192"], str(work), {})  # compiles the kernels
    shutil.copytree(cache_directory(), work / "cache", ignore=shutil.ignore_patterns("graphs"))
    variables = {"MSRL_CACHE_DIR": str(work / "cache")}
    yield table.header(["Contestant"], ["Trials", "Pruned", "Steps", "Seconds", "Trials a minute", "Seconds to exit"])
    ours = {}
    for name in ("first", "second"):
        command = [*_MSRL, "tune", str(CONFIG), *overrides, "--workers", workers, "--out", "."]
        ours[name] = Search.run(command, work / name, variables)
        yield ours[name].row(f"msrl, {name} study")
    if not options.no_peer:
        python = peers.interpreter("sb3-optuna", options.peers_dir, _PEER)
        command = [str(python), "-m", "benchmarks.tuning.peer", json.dumps(peer_config(overrides)), workers]
        theirs = Search.run(command, work / "peer", {})
        yield theirs.row("Optuna over Stable-Baselines3")
        ratios = (f"{search.rate / theirs.rate:.1f} in the {name} study" for name, search in ours.items())
        yield f"\nmsrl's ratio: {', '.join(ratios)}."
    yield "\n| Config | Mean return | Worst seed | Best seed |\n|---|--:|--:|--:|"
    for name, config in (("given", CONFIG), ("tuned", work / "first" / "best.toml")):
        returns = _score(config, options.steps, work / name)
        yield f"| {name} | {statistics.fmean(returns):.1f} | {min(returns):.1f} | {max(returns):.1f} |"
    yield f"\n- {workers} workers on {table.machine()}."
    yield "- Seconds include start-up. The first study exports its graphs, and the second finds them cached."
    yield "- After its last trial msrl holds a final, scores fresh seeds and draws plots. The peer does none of these."
    if statistics.fmean(returns) <= GOAL:
        raise RunError(f"The tuned config is not above {GOAL}.")


def _score(config: Path, steps: int, out: Path) -> list[float]:
    """Score a config as a user would, on seeds that the study has not seen even in its own rescoring."""
    launch([*_MSRL, "train", str(config), f"steps={steps}", "seeds=100..104", f"--out={out}"], str(out.parent), {})
    printed = launch([*_MSRL, "eval", str(out), "--episodes=100", "--checkpoint=last", "--json"], str(out.parent), {})
    return [run["mean_return"] for run in json.loads(printed)["runs"].values()]


def main() -> None:
    config = read_layers(CONFIG)
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    add = parser.add_argument
    add("--trials", type=int, default=config["tune"]["trials"], metavar="N", help="(default: %(default)s)")
    add("--steps", type=int, default=config["steps"], metavar="N", help="in each trial (default: %(default)s)")
    add("--workers", type=int, default=min(usable_cpus(), 4), metavar="N", help="(default: %(default)s)")
    add("--no-peer", action="store_true", help="run msrl alone")
    peers.add_folder_option(parser)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if min(options.trials, options.steps, options.workers) < 1:
        parser.error("--trials, --steps and --workers must be positive")
    try:
        with tempfile.TemporaryDirectory(prefix="msrl-tuning-") as work:
            for line in measure(Path(work), options):
                print(line, flush=True)
    except (RunError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
