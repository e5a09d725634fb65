"""`msrl eval`."""

import contextlib
import functools
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import msrl_core
from msrl_core.errors import InputError
from msrl_core.notices import log
from msrl_core.run.directory import Run, runs_in


def evaluate(
    run: Annotated[Path, typer.Argument(help="The directory that training made, or a folder of such runs.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to play.")] = 10,
    checkpoint: Annotated[str, typer.Option(help="best, last, or a folder's name under checkpoints/.")] = "best",
    seed: Annotated[int, typer.Option(min=0, help="Which episodes to play.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    render: Annotated[bool, typer.Option("--render", help="Show the episodes in a window.")] = False,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the episodes to a .gif or .mp4.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let --video replace a file.")] = False,
) -> None:
    """Score a run's deterministic policy."""
    score = functools.partial(
        msrl_core.evaluate, overrides=overrides or (), episodes=episodes, checkpoint=checkpoint, seed=seed
    )
    if not (render or video) and (runs := runs_in(run)):
        _evaluate_group(runs, score, as_json)
        return
    with contextlib.redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the result
        result = score(run, render=render, video=video, overwrite=overwrite)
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


def _evaluate_group(runs: list[Run], score: Callable[[Run], Any], as_json: bool) -> None:
    """Every run plays the same episodes. One that failed before it saved anything is left out."""
    results = {}
    for run in runs:
        if run.checkpoints.all("step") or run.checkpoints.all("best"):
            with contextlib.redirect_stdout(sys.stderr):
                results[run.directory.name] = score(run)
        else:
            log.warning("%s has no checkpoint, and is left out.", run.directory)
    if not results:
        raise InputError(f"No run in {runs[0].directory.parent} has a checkpoint. Train until one is saved.")
    means = [result.mean_return for result in results.values()]
    if as_json:
        each = {name: result.to_json() for name, result in results.items()}
        print(json.dumps({"mean_return": statistics.fmean(means), "runs": each}))
        return
    for name, result in results.items():
        info = "".join(f", {key} {value:.4g}" for key, value in result.info.items())
        print(f"{name}: mean return {result.mean_return:.2f}{info}")
    print(
        f"Mean return {statistics.fmean(means):.2f} over {len(means)} runs (deviation {statistics.pstdev(means):.2f}, "
        f"median {statistics.median(means):.2f}, least {min(means):.2f}, greatest {max(means):.2f})"
    )
