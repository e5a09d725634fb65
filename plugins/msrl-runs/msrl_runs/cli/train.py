"""`msrl train`."""

from pathlib import Path
from typing import Annotated

import typer

import msrl_core
from msrl_core import InputError
from msrl_runs.cli.words import config_source, split_words
from msrl_runs.config.settings import HELD_OUT, read_run
from msrl_runs.directory import PLAN
from msrl_runs.display import figure, steps_text
from msrl_runs.selection import limit_checks


def train(
    words: Annotated[list[str] | None, typer.Argument(metavar="(ALGORITHM ENV | CONFIG) [KEY=VALUE]...")] = None,
    out: Annotated[Path | None, typer.Option(help="A new directory for the run. By default, one under runs/.")] = None,
    resume: Annotated[
        Path | None, typer.Option(help="Resume the run in this directory. Add steps=N to set a new total.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="With `seeds`, the number of runs that train in parallel.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Hide the progress display.")] = False,
) -> None:
    """Train an agent. Give an algorithm and an environment, or a config file in TOML, JSON or YAML.

    \b
    msrl train ppo CartPole-v1
    msrl train dqn gym:Acrobot-v1 steps=5e4 algorithm.gamma=0.98 --out runs/first
    msrl train ppo CartPole-v1 seeds=0..4 --out runs/five
    msrl train bc logs.csv data.observation=[a,b] data.action=[c] updates=20000
    msrl train --resume runs/first steps=100000

    `msrl describe` lists the settings.
    """
    names, overrides = split_words(words)
    if resume is not None and (names or out):
        raise InputError("--resume continues in the run's own directory, with its own config. Give only key=value.")
    config = {} if resume else read_run(config_source(names), overrides)
    if config.get("seeds") or (resume and (resume / PLAN).is_file()):
        if resume:
            runs = msrl_core.resume_seeds(resume, overrides, workers=workers, progress=not quiet)
        else:
            runs = msrl_core.train_seeds(config, out=out, workers=workers, progress=not quiet)
        print(f"Trained with {len(runs)} seeds. The runs are in {runs[0].directory.parent}")
        return
    if workers:
        raise InputError(
            "--workers applies only to several seeds, and this is one run. Add seeds=0..4, or leave it out."
        )
    if resume is None:
        run = msrl_core.train(config, out=out, progress=not quiet)
    else:
        run = msrl_core.resume(resume, overrides, progress=not quiet)
    summary = run.summary
    print(f"Trained for {steps_text(run)} in {summary['train_seconds']:.1f} s. The run is in {run.directory}")
    if best := summary["best"]:
        print(f"Best evaluation: {best['metric']} {figure(best['score'])} at step {best['steps']:,}")
        from_info = best["metric"] in run.config["log_info"] or best["metric"].endswith("_sum")
        if best["metric"] == HELD_OUT:
            print("That is agreement with logged actions, not a return. msrl eval RUN --data LOGS estimates the value.")
        elif from_info and run.config["eval"]["mode"] == "max":
            print(f"That is the highest {best['metric']}. If lower is better, train with eval.mode=min.")
        for check in limit_checks(best):
            print(f"In that evaluation {check}")
