"""`msrl tune`."""

from pathlib import Path
from typing import Annotated

import typer

import msrl_tune
from msrl_core import InputError
from msrl_runs.cli.words import config_source, split_words


def tune(
    words: Annotated[list[str] | None, typer.Argument(metavar="(ALGORITHM ENV | CONFIG) [KEY=VALUE]...")] = None,
    out: Annotated[Path | None, typer.Option(help="The study's directory. By default, a new one under runs/.")] = None,
    resume: Annotated[
        Path | None, typer.Option(help="Resume the study in this directory. Add tune.trials=N to set a new total.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="The number of trials that run in parallel. By default one per core.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Hide the progress display.")] = False,
) -> None:
    """Search for the best hyperparameters, in the config's tune.space or the algorithm's default search space.

    \b
    msrl tune ppo Acrobot-v1 steps=50000
    msrl tune config.toml tune.trials=100 tune.seeds=3 --out runs/study
    msrl tune dqn CartPole-v1 tune.search=grid 'tune.space.algorithm.n_step=[1,3,5]'
    msrl tune --resume runs/study tune.trials=200

    A setting that is given as key=value is not searched. tune.search is tpe, random, grid or genetic.
    """
    names, overrides = split_words(words)
    if resume is None:
        if not names:
            raise InputError("There is nothing to tune. Give a config file, or names: msrl tune ppo CartPole-v1")
        print(msrl_tune.tune(config_source(names), overrides, out=out, workers=workers, progress=not quiet))
    elif names or out:
        raise InputError("--resume continues in the study's own directory, with its own config. Give only key=value.")
    else:
        print(msrl_tune.resume(resume, overrides, workers=workers, progress=not quiet))
