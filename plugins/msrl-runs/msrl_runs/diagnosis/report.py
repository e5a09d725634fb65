"""`diagnose`, and the callback that ends each run with it."""

import contextlib

from msrl_core import InputError, Run
from msrl_core.notices import log
from msrl_core.run import RunPath
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs.diagnosis.evidence import Evidence
from msrl_runs.diagnosis.symptoms import CHECKS, Symptom, no_reward

PAGE = "docs/diagnosis.md"


def diagnose(run: RunPath) -> list[Symptom]:
    """Return the symptoms of failed learning in a run's logs. There are none for a healthy run, or if in doubt."""
    evidence = Evidence(Run(run))
    if symptom := no_reward(evidence):
        return [symptom]
    return [symptom for check in CHECKS if (symptom := check(evidence))]


def describe(run: Run, symptoms: list[Symptom]) -> str:
    """Return the symptoms as a message of several lines."""
    return "\n".join([f"{run.directory} went badly. See {PAGE}.", *(f"- {symptom}" for symptom in symptoms)])


class Diagnosis(Callback):
    """Logs a warning with the symptoms of a run that has learned and ended, if it has any."""

    def end(self, params: CallbackParam) -> None:
        if params.directory and params.updates and not params.interrupted:
            run = Run(params.directory)
            with contextlib.suppress(InputError):  # Logs that cannot be read are no reason to fail a finished run.
                if symptoms := diagnose(run):
                    log.warning("%s", describe(run, symptoms))
