"""`msrl record`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from msrl_core import InputError
from msrl_data import recording
from msrl_runs.cli.words import split_words


def record(
    policy: Annotated[str, typer.Argument(help="The policy: a run's directory, module:function, or random.")],
    out: Annotated[Path, typer.Option(help="A new folder for a Minari data set, or a new .csv or .parquet file.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[ENV] [env.KEY=VALUE]...")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="The number of episodes to record.")] = 100,
    checkpoint: Annotated[
        str, typer.Option(help="The checkpoint: best, last, or the name of a folder in checkpoints/.")
    ] = "best",
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Sample a run's actions instead of acting deterministically.")
    ] = False,
    epsilon: Annotated[
        float, typer.Option(min=0, max=1, help="The probability of a random action at each step.")
    ] = 0.0,
    max_steps: Annotated[int | None, typer.Option(min=1, help="Truncate episodes after this many steps.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of the episodes.")] = 0,
) -> None:
    """Record a policy's episodes as a data set. A run plays in its own environment unless you name another.

    \b
    msrl record runs/first --episodes 100 --out data/expert
    msrl record my_module:rule my_module:MyEnv --epsilon 0.1 --out logs.csv
    """
    names, overrides = split_words(words)
    if len(names) > 1:
        raise InputError(f"Cannot read {' '.join(names)!r}. Give one environment, then its settings as env.KEY=VALUE.")
    with contextlib.redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the result
        data = recording.record(
            policy,
            names[0] if names else None,
            overrides,
            episodes=episodes,
            out=out,
            checkpoint=checkpoint,
            stochastic=stochastic,
            epsilon=epsilon,
            max_steps=max_steps,
            seed=seed,
        )
    print(f"Wrote {len(data):,} steps in {data.episodes:,} episodes to {out}. Mean return {data.returns().mean():.6g}")
