"""Runs the trials of a study."""

import functools
from collections.abc import Callable, Iterator

from optuna import Trial

from msrl_core import MsrlError
from msrl_core.notices import log
from msrl_deploy_local.pool import Pool
from msrl_runs.display import progress_display
from msrl_tune.plan import Plan
from msrl_tune.results import counts
from msrl_tune.study import Study
from msrl_tune.trial import Scores, run_trial


def search(plan: Plan, study: Study, pool: Pool, progress: bool) -> None:
    """Go on until the study has as many trials as the plan asks for."""

    def status() -> tuple[float, str]:
        parts = [f"{len(study.ended)} of {plan.trials} trials"]
        parts += [f"{number} {state}" for state, number in counts(study.ended).items() if number]
        parts += [f"best {best.value:.4g}" for best in study.ranking()[:1]]
        return min(len(study.ended) / plan.trials, 1), "  ".join(parts)

    def jobs() -> Iterator[tuple[Trial, Callable[[], Scores]]]:
        for _ in range(plan.trials - len(study.ended)):
            trial = study.ask()
            seeds = plan.trial_seeds(trial.number)
            config = plan.portable(plan.config(trial.params))
            yield trial, functools.partial(run_trial, config, seeds, plan.settings.evaluations, study.thresholds())

    with progress_display(status, progress) as display:
        for trial, outcome in pool.run(jobs(), display.update):
            if isinstance(outcome, MsrlError):
                study.fail(trial, str(outcome))
                log.warning("Trial %d failed: %s", trial.number, str(outcome).partition("\n")[0])
            else:
                study.tell(trial, outcome)
