"""`msrl eval`."""

import contextlib
import json
import statistics
import sys
from pathlib import Path
from typing import Annotated

import typer

import msrl_core


def evaluate(
    run: Annotated[Path, typer.Argument(help="The directory that training made.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to play.")] = 10,
    checkpoint: Annotated[str, typer.Option(help="best, last, or a folder's name under checkpoints/.")] = "best",
    seed: Annotated[int, typer.Option(min=0, help="Which episodes to play.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a run's deterministic policy."""
    with contextlib.redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the result
        result = msrl_core.evaluate(run, overrides or (), episodes=episodes, checkpoint=checkpoint, seed=seed)
    if as_json:
        print(json.dumps(result.to_json()))
        return
    returns = result.returns
    print(
        f"Mean return {result.mean_return:.2f} over {episodes} episodes (deviation {statistics.pstdev(returns):.2f}, "
        f"least {min(returns):.2f}, greatest {max(returns):.2f}, mean length {statistics.fmean(result.lengths):.1f})"
    )
    for key, value in result.info.items():
        print(f"Mean {key} {value:.4g}")
