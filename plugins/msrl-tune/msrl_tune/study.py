"""The Optuna study: it chooses trials and keeps them in SQLite. Only the driver touches it."""

import contextlib
import functools
import math
import sqlite3
import statistics
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import optuna
from optuna.samplers import BaseSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.samplers.nsgaii import BLXAlphaCrossover
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import DatabaseError

from msrl_core import InputError
from msrl_core.seeding import derive_seed
from msrl_core.state.files import atomic_write
from msrl_runs.config.layers import Table
from msrl_tune.plan import Plan
from msrl_tune.trial import Scores

DATABASE, NAME = "study.db", "msrl"
TRIALS_BEFORE_PRUNING = 5
_MOST_MUTATION = 0.2


class Study:
    """Hands out trials, first those that an earlier process left running, and records how they end.

    Attributes:
        ended: The complete, pruned and failed trials.
    """

    def __init__(self, storage: RDBStorage, plan: Plan) -> None:
        self._plan, self._study = plan, optuna.load_study(study_name=NAME, storage=storage)
        known, number = self._study.get_trials(deepcopy=False), storage.get_study_id_from_name(NAME)
        self._study.sampler = _sampler(plan, len(known))
        self.ended = [trial for trial in known if trial.state.is_finished()]
        self._unfinished = [
            optuna.Trial(self._study, storage.get_trial_id_from_study_id_trial_number(number, trial.number))
            for trial in known
            if not trial.state.is_finished()
        ]

    def ask(self) -> optuna.Trial:
        """Return the next trial, with a value for every setting."""
        trial = self._unfinished.pop(0) if self._unfinished else self._study.ask()
        for key, each in self._plan.space.items():
            each.suggest(trial, key)
        return trial

    def thresholds(self) -> list[float | None]:
        """Return, for each evaluation of a trial, the median of the complete trials, or None if it is too soon.

        With limits no trial is pruned, since a score falls while a policy learns to keep them.
        """
        settings, curves = self._plan.settings, [trial.user_attrs["curve"] for trial in self._complete()]
        if not settings.prune or self._plan.resolved.algorithm.limits() or len(curves) < TRIALS_BEFORE_PRUNING:
            return []
        count, sign = settings.evaluations, self._plan.sign
        medians = [sign * statistics.median(_merits(scores, sign)) for scores in zip(*curves, strict=True)]
        return [
            median if (index % count + 1) / count >= settings.prune_after else None
            for index, median in enumerate(medians[:-1])
        ]

    def tell(self, trial: optuna.Trial, scores: Scores) -> None:
        """Record a trial that ended by itself."""
        trial.set_user_attr("curve", scores.curve)
        trial.set_user_attr("steps", scores.steps)
        if scores.excess and not trial.constraints:  # a killed study may have set it
            trial.set_constraint("excess", scores.excess)
        if scores.pruned:
            trial.report(scores.score, len(scores.curve))  # TPE ranks pruned trials by how far they came
            self.ended.append(self._study.tell(trial, state=TrialState.PRUNED))
        else:
            self.ended.append(self._study.tell(trial, scores.score))

    def fail(self, trial: optuna.Trial, reason: str) -> None:
        """Record a trial that raised an error or lost its process."""
        trial.set_user_attr("error", reason)
        self.ended.append(self._study.tell(trial, state=TrialState.FAIL))

    def ranking(self) -> list[FrozenTrial]:
        """Return the complete trials, best first: by limits, by score, and then by how soon they learned."""
        sign = self._plan.sign
        return sorted(
            self._complete(),
            key=lambda trial: (
                -excess(trial),
                sign * (trial.value or 0),
                sum(_merits(trial.user_attrs["curve"], sign)),
                -trial.number,
            ),
            reverse=True,
        )

    def keep(self, name: str, seed: int, scores: Scores) -> None:
        """Record the score of a run that is not a trial."""
        if scores.excess:
            self._study.set_user_attr(f"{name}, seed {seed}, excess", scores.excess)
        self._study.set_user_attr(f"{name}, seed {seed}", scores.score)

    def recall_excess(self, name: str, seed: int) -> float:
        """Return how far a run that `keep` recorded was from keeping the limits."""
        return self._study.user_attrs.get(f"{name}, seed {seed}, excess", 0.0)

    def recall(self, name: str, seed: int) -> float | None:
        """Return what `keep` recorded, if anything."""
        return self._study.user_attrs.get(f"{name}, seed {seed}")

    def _complete(self) -> list[FrozenTrial]:
        return [trial for trial in self.ended if trial.state == TrialState.COMPLETE]


def excess(trial: FrozenTrial) -> float:
    """Return how far a trial was from keeping the limits: 0 if it kept them, or if there are none."""
    return trial.constraints.get("excess", 0.0)


def _merits(curve: Iterable[float | None], sign: int) -> list[float]:
    """Make higher better. An evaluation without a score ranks below any with one."""
    return [-math.inf if score is None else sign * score for score in curve]


@contextlib.contextmanager
def open_study(folder: Path, plan: Plan) -> Iterator[Study]:
    """Open the study in `folder`, or begin one. Meanwhile Optuna logs only warnings."""
    path, level = folder / DATABASE, optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with contextlib.ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, level)
        if not path.exists():  # It is made aside, so that a kill leaves a whole database or none.
            with atomic_write(path, locked=True) as draft, _storage(draft) as storage:
                optuna.create_study(storage=storage, study_name=NAME, direction=plan.direction)
        try:
            study = Study(stack.enter_context(_storage(path)), plan)
        except (DatabaseError, KeyError) as error:
            raise InputError(f"Cannot read the study in {path} ({error!s:.80}). Restore it from a copy.") from None
        yield study


@contextlib.contextmanager
def _storage(path: Path) -> Iterator[RDBStorage]:
    # The path stays out of the URL, where `?`, `%` and `{}` have meanings of their own.
    storage = RDBStorage("sqlite://", {"creator": functools.partial(sqlite3.connect, path.absolute())})
    try:
        yield storage
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _sampler(plan: Plan, begun: int) -> BaseSampler:
    seed = derive_seed(plan.seed, f"search from trial {begun}")  # A resumed study must not draw the same again.
    if plan.settings.search == "grid":
        return _Grid(plan.grid)
    if plan.settings.search == "genetic":
        return _genetic(plan, seed)
    return TPESampler(seed=seed) if plan.settings.search == "tpe" else RandomSampler(seed)


def _genetic(plan: Plan, seed: int) -> BaseSampler:
    """Optuna's defaults copy numbers without blending them, and redraw one setting a child: for one, random search."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        blend = BLXAlphaCrossover()
    mutation = min(1 / len(plan.space), _MOST_MUTATION)
    return NSGAIISampler(population_size=plan.settings.population, mutation_prob=mutation, crossover=blend, seed=seed)


class _Grid(RandomSampler):
    """Trial n is point n. Optuna's own grid works only inside `Study.optimize`."""

    def __init__(self, points: list[Table]) -> None:
        super().__init__()
        self._points = points

    def sample_independent(self, study: Any, trial: FrozenTrial, param_name: str, param_distribution: Any) -> Any:
        return self._points[trial.number][param_name]
