"""`msrl diagnose`."""

from pathlib import Path
from typing import Annotated

import typer

from msrl_core import Run
from msrl_core.run import runs_in
from msrl_runs.diagnosis import report


def diagnose(path: Annotated[Path, typer.Argument(metavar="RUN", help="A run, or a folder of runs.")]) -> None:
    """Look for signs of failed learning in a run's metrics, and suggest what to try."""
    for run in runs_in(path) or [Run(path)]:
        if symptoms := report.diagnose(run):
            print(report.describe(run, symptoms))
        else:
            print(f"{run.directory} shows no known symptom. {report.PAGE} lists what else to check.")
