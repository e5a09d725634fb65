"""Runs the trials of a study."""

from collections.abc import Iterator
from typing import Any

from optuna import Trial

from msrl_core.notices import log
from msrl_core.run.display import Display, progress_display
from msrl_tune.calls import Calls
from msrl_tune.plan import Plan
from msrl_tune.results import counts
from msrl_tune.study import Study


def search(plan: Plan, study: Study, calls: Calls, progress: bool) -> None:
    """Go on until the study has as many trials as the plan asks for."""

    def status() -> tuple[float, str]:
        parts = [f"{len(study.ended)} of {plan.trials} trials"]
        parts += [f"{number} {state}" for state, number in counts(study.ended).items() if number]
        parts += [f"best {best.value:.4g}" for best in study.ranking()[:1]]
        return min(len(study.ended) / plan.trials, 1), "  ".join(parts)

    def jobs() -> Iterator[tuple[Trial, tuple[Any, ...]]]:
        for _ in range(plan.trials - len(study.ended)):
            trial = study.ask()
            seeds = plan.trial_seeds(trial.number)
            yield trial, (plan.portable(plan.config(trial.params)), seeds, plan.settings.evaluations, study.bars())

    with (progress_display if progress else Display)(status) as display:
        for trial, outcome in calls.run(jobs(), display.update):
            if isinstance(outcome, str):
                study.fail(trial, outcome)
                log.warning("Trial %d failed: %s", trial.number, outcome.partition("\n")[0])
            else:
                study.tell(trial, outcome)
