"""`msrl compare`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

import msrl_compare
from msrl_core.notices import log
from msrl_core.state.files import to_json


def compare(
    words: Annotated[list[str] | None, typer.Argument(metavar="POLICY... [env.KEY=VALUE]...")] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="The number of episodes that each policy plays. By default 100.")
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(help="Play only this checkpoint of each run. By default both best and last.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of the episodes.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, with one object per policy.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML report, with learning curves, to this file.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Hide the progress display.")] = False,
) -> None:
    """Evaluate several policies on the same episodes, and report which is better.

    \b
    msrl compare runs/a runs/b my_task:rule random --out report.html
    msrl compare runs/a my_task:rule 'env.kwargs.years=[2023]' --episodes 200
    msrl compare my_task:rule random env=my_task:Site

    A POLICY is a run, a folder of runs, random, or a module:function that maps one observation to an action.
    """
    overrides = [word for word in words or () if "=" in word and not Path(word).is_dir()]
    policies = [word for word in words or () if word not in overrides]
    checkpoints = [checkpoint] if checkpoint else ["best"] if as_json and not out else ["best", "last"]
    if out:
        from msrl_compare.page import check_place

        place = check_place(out)
    with contextlib.redirect_stdout(sys.stderr):  # the prints of an environment or a rule must not spoil the result
        result = msrl_compare.compare(
            policies, overrides, episodes=episodes, checkpoints=checkpoints, seed=seed, progress=not quiet
        )
    print(to_json(result.to_json()) if as_json else result)
    if out:
        msrl_compare.write_page(result, place)
        log.info("The page is in %s", out)
