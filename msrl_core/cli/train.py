"""`msrl train`."""

from pathlib import Path
from typing import Annotated

import typer

import msrl_core
from msrl_core.cli.arguments import config_source, split_words
from msrl_core.errors import InputError


def train(
    words: Annotated[list[str] | None, typer.Argument(metavar="(ALGORITHM ENV | CONFIG) [KEY=VALUE]...")] = None,
    out: Annotated[Path | None, typer.Option(help="A new directory for the run. By default, one under runs/.")] = None,
    resume: Annotated[Path | None, typer.Option(help="Go on with this run; steps=N is then the new total.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Train an agent, from two names or from a TOML, JSON or YAML file.

    \b
    msrl train ppo CartPole-v1
    msrl train dqn gym:Acrobot-v1 steps=5e4 algorithm.gamma=0.98 --out runs/first
    msrl train --resume runs/first steps=100000

    `msrl describe` lists the settings.
    """
    names, overrides = split_words(words)
    if resume is None:
        run = msrl_core.train(config_source(names), overrides, out=out, progress=not quiet)
    elif names or out:
        raise InputError("--resume goes on in the run's own directory, with its own config. Give only key=value.")
    else:
        run = msrl_core.resume(resume, overrides, progress=not quiet)
    summary = run.summary
    print(f"Trained for {summary['steps']:,} steps in {summary['train_seconds']:.1f} s. The run is in {run.directory}")
    if best := summary["best"]:
        print(f"Best evaluation: {best['metric']} {best['score']:.4g} at step {best['steps']:,}")
