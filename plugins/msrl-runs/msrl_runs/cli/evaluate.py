"""`msrl eval`."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import msrl_core
from msrl_core import InputError, Run
from msrl_core.discovery import backend
from msrl_core.notices import log
from msrl_core.run import runs_in
from msrl_core.state.files import to_json
from msrl_evaluation.limits import check_limits
from msrl_runs.config.layers import Table, read_layers
from msrl_runs.config.typed import write_table
from msrl_runs.display import figure
from msrl_runs.scoring import evaluation_plan


def evaluate(
    run: Annotated[
        str,
        typer.Argument(
            help="A run's directory, or a folder of runs. With --data, it may also be module:function or random."
        ),
    ],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...")] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="The number of episodes to play. By default 10, or 100 for a game.")
    ] = None,
    checkpoint: Annotated[
        str, typer.Option(help="The checkpoint: best, last, or the name of a folder in checkpoints/.")
    ] = "best",
    seed: Annotated[int, typer.Option(min=0, help="The random seed of the episodes.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    render: Annotated[bool, typer.Option("--render", help="Show the episodes in a window.")] = False,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the episodes to a .gif or .mp4.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let --video replace a file.")] = False,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="Estimate the policy's value from these logs instead of playing (off-policy evaluation). Takes "
            "data.* and gamma.",
        ),
    ] = None,
) -> None:
    """Evaluate a run's deterministic policy, and print its mean return."""
    if data is not None:
        if episodes or render or video:
            raise InputError("With --data no episode is played. Leave out --episodes, --render and --video.")
        settings = {"data": data, "overrides": overrides or (), "checkpoint": checkpoint, "seed": seed}
        _estimate(run, functools.partial(backend("estimate_value"), **settings), as_json)
        return
    score = functools.partial(
        msrl_core.evaluate, overrides=overrides or (), episodes=episodes, checkpoint=checkpoint, seed=seed
    )
    if not (render or video) and (runs := runs_in(Path(run))):
        _evaluate_group(runs, score, read_layers({}, overrides or ()), as_json)
        return
    with contextlib.redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the result
        result = score(run, render=render, video=video, overwrite=overwrite)
    if as_json:
        print(to_json(result.to_json()))
        return
    returns = result.returns
    print(
        f"Mean return {figure(result.mean_return)} over {len(returns)} episodes (std "
        f"{figure(statistics.pstdev(returns))}, min {figure(min(returns))}, max {figure(max(returns))}, mean length "
        f"{statistics.fmean(result.lengths):.1f})"
    )
    limits = evaluation_plan(Run(run), read_layers({}, overrides or ())).limits
    for key in (*result.info, *(f"{key}_sum" for key in result.sums if key not in limits)):
        print(f"Mean {key} {result.means[key]:.4g}")
    for check in check_limits(result, limits):
        print(check)


def _estimate(policy: str, estimate: Callable[[Any], Any], as_json: bool) -> None:
    if Path(policy).is_dir() and (runs := runs_in(Path(policy))):
        results = _score_each(runs, estimate)
        each = {name: result.to_json() for name, result in results.items()}
        print(to_json({"runs": each}) if as_json else "\n".join(f"{name}: {one}" for name, one in results.items()))
        return
    with contextlib.redirect_stdout(sys.stderr):  # a rule's own prints must not spoil the result
        result = estimate(policy)
    print(to_json(result.to_json()) if as_json else result)


def _score_each(runs: list[Run], score: Callable[[Run], Any]) -> dict[str, Any]:
    """A run that failed before it saved anything is left out."""
    results = {}
    for run in runs:
        if run.checkpoints.all("step") or run.checkpoints.all("best"):
            with contextlib.redirect_stdout(sys.stderr):
                results[run.directory.name] = score(run)
        else:
            log.warning("%s has no checkpoint, and is left out.", run.directory)
    if not results:
        raise InputError(f"No run in {runs[0].directory.parent} has a checkpoint. Train until one is saved.")
    return results


def _evaluate_group(runs: list[Run], score: Callable[[Run], Any], changes: Table, as_json: bool) -> None:
    """The runs are averaged only if they play in the same environment, where they get the same episodes."""
    results = _score_each(runs, score)
    envs = [evaluation_plan(run, changes).env for run in runs if run.directory.name in results]
    tables = [write_table({"env": {"type": env.name, **env.settings}}) for env in envs]
    comparable = all(table == tables[0] for table in tables)
    means = [result.mean_return for result in results.values()]
    if as_json:
        each = {name: result.to_json() for name, result in results.items()}
        print(to_json({"mean_return": statistics.fmean(means) if comparable else None, "runs": each}))
        return
    for name, result in results.items():
        info = "".join(f", {key} {value:.4g}" for key, value in [*result.means.items()][1:])
        print(f"{name}: mean return {figure(result.mean_return)}{info}")
    if not comparable:
        print("These runs play in different environments, so their returns are not averaged.")
        return
    print(
        f"Mean return {figure(statistics.fmean(means))} over {len(means)} runs (std "
        f"{figure(statistics.pstdev(means))}, median {figure(statistics.median(means))}, min {figure(min(means))}, "
        f"max {figure(max(means))})"
    )
    for key in [*next(iter(results.values())).means][1:]:
        if all(key in result.means for result in results.values()):
            print(f"Mean {key} {sum(result.means[key] for result in results.values()) / len(results):.4g}")
