"""`msrl check`."""

from typing import Annotated, Any

import typer

import msrl_core
from msrl_core import InputError
from msrl_devkit.checking import is_data
from msrl_runs.cli.words import names_a_file, split_words
from msrl_runs.config.layers import read_layers


def check(
    what: Annotated[
        str, typer.Argument(metavar="(ENV | CONFIG | DATA)", help="An environment, a config, or a data set.")
    ],
    words: Annotated[list[str] | None, typer.Argument(metavar="[ENV] [KEY=VALUE]...")] = None,
) -> None:
    """Check an environment for common mistakes by acting at random, and list the algorithms that support it.

    Given a data set, report its size, returns, action coverage and faulty rows. If you also give ENV, the data is
    checked against its spaces. The exit status is 0 if there are no faults, and 2 otherwise.

    \b
    msrl check my_module:MyEnv env.kwargs.size=5
    msrl check logs.csv data.observation=[a,b] data.action=[c] data.reward=r data.episode=id
    """
    names, overrides = split_words(words)
    if len(names) > is_data(what):
        raise InputError(f"Cannot read {names[-1]!r}. Give settings as key=value.")
    if names:
        table: dict[str, Any] = {"env": names[0], "data": {"path": what}}
    elif is_data(what):
        table = {"data": {"path": what}}
    elif names_a_file(what):
        table = {key: value for key, value in read_layers(what).items() if key in ("env", "data")}
    else:
        table = {"env": what}
    table = read_layers(table, overrides)
    findings = msrl_core.check(table.pop("env", None), table)
    print(findings)
    if findings.faults:
        raise typer.Exit(2)
