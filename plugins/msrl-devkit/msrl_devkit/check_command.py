"""`msrl check`."""

from typing import Annotated

import typer

import msrl_core
from msrl_runs.cli.words import names_a_file
from msrl_runs.config.layers import read_layers


def check(
    env: Annotated[str, typer.Argument(metavar="(ENV | CONFIG)", help="An environment, or a config that names one.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...")] = None,
) -> None:
    """Play an environment at random, explain what is wrong with it, and list the algorithms that fit.

    The exit status is 0 if it is sound and 2 if not.

    \b
    msrl check my_module:MyEnv env.kwargs.size=5
    """
    findings = msrl_core.check(read_layers(env).get("env") if names_a_file(env) else env, overrides or ())
    print(findings)
    if findings.faults:
        raise typer.Exit(2)
