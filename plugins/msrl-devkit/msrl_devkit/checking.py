"""`check`: what is wrong with an environment, and which algorithms fit it."""

import inspect
import itertools
import os
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import SkipTest

import attrs
import numpy as np

from msrl_core import InputError, MsrlError
from msrl_core.api import Findings, Overrides
from msrl_core.discovery import backend, find_backend, installed_registry
from msrl_core.environment import BatchedEnvironment, Spaces
from msrl_core.errors import explain_failures
from msrl_core.registry import Entry
from msrl_core.testing.checks import EnvironmentChecks, Recipe, random_actions
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import read_layers
from msrl_runs.config.run import resolve_algorithm

_MOST_STEPS = 10_000
"""Random steps in each copy, after which episodes without a time limit count as endless."""
_LONGEST_CHECK = 2000


@attrs.define(repr=False)
class CheckReport:
    """The `Findings` of a check."""

    faults: list[str]
    notes: list[str]
    algorithms: dict[str, str | None]
    spaces: Spaces | None
    summary: list[str] = attrs.Factory(list)

    def __repr__(self) -> str:
        parts = [
            [f"observation: {self.spaces.observation!r}", f"action: {self.spaces.action!r}"] if self.spaces else []
        ]
        parts.append(self.summary)
        parts.append([f"fault: {fault}" for fault in self.faults] or ["No fault found."])
        parts.append([f"note: {note}" for note in self.notes])
        by_reason: dict[str | None, list[str]] = {None: []}
        for name, reason in self.algorithms.items():
            by_reason.setdefault(reason, []).append(name)
        fit = ", ".join(by_reason.pop(None)) or "none"
        fitting = [f"Algorithms that fit: {fit}"] if self.spaces else []
        parts.append(fitting + [f"Not {', '.join(names)}: {reason}" for reason, names in by_reason.items()])
        return "\n\n".join("\n".join(lines) for lines in parts if lines)


@explain_failures()
def check(env: Any, overrides: Overrides = ()) -> Findings:
    """Implement `msrl_core.check`."""
    if not __debug__:
        raise InputError("The checks are assertions, which Python's -O removes. Run without -O or PYTHONOPTIMIZE.")
    table = read_layers({"data": {"path": env}} if is_data(env) else {} if env is None else {"env": env}, overrides)
    if unused := table.keys() - {"env", "data"}:
        raise InputError(f"{min(unused)} has no effect on a check. Give settings as env.KEY=VALUE or data.KEY=VALUE.")
    registry, report = installed_registry(), CheckReport([], [], {}, None)
    if table.get("env") or not table.get("data"):
        choice = EnvironmentChoice.resolve(table.get("env") or {}, registry)
        diagnosis = Diagnosis((choice.entry.load(), choice.section(0, 1)["params"]))
        diagnosis.run()
        report = CheckReport(diagnosis.faults, diagnosis.notes, {}, diagnosis.spaces)
    if table.get("data") and (report.spaces or not table.get("env")):
        found = backend("check_data")(table["data"], report.spaces)
        faults, notes = report.faults + found.faults, report.notes + found.notes
        report = CheckReport(faults, notes, {}, report.spaces or found.spaces, found.summary)
    if spaces := report.spaces:
        entries = [entry for entry in registry.entries("algorithm") if not table.get("data") or _takes_data(entry)]
        report.algorithms = {entry.name: _objection(entry.name, spaces) for entry in entries}
    return report


def is_data(given: Any) -> bool:
    """Return whether `given` is the path of a data set, and not an environment or a config."""
    named = isinstance(given, os.PathLike) or (isinstance(given, str) and ":" not in given[2:])
    return named and (entry := find_backend("data_format")) is not None and entry.load()(Path(given)) is not None


class Diagnosis(EnvironmentChecks):
    """Runs every check of the contract and collects what they find. Unlike the suite, it knows nothing of the task.

    Attributes:
        faults: What is wrong, each with its fix.
        notes: What is worth knowing, but may be intended.
        spaces: None if the environment cannot be built.
    """

    def __init__(self, environment: Recipe) -> None:
        self.faults: list[str] = []
        self.notes: list[str] = []
        self.spaces: Spaces | None = None
        self._environment = environment
        self._crashed = self._ends = False

    def run(self) -> None:
        """Fill in `faults` and `notes`. A check is left out if it would only repeat an earlier finding."""
        usual = self.steps
        self._try(self._inspect_spaces)
        if self.spaces is None:
            return
        self._try(self._find_an_end)
        self._try(self._find_hidden_faults)
        self._try(self.test_results_lie_in_their_spaces)
        if self._crashed:
            self.notes.append("Seeding and saving were not checked, since the environment cannot be played yet.")
            return
        self._try(self.test_episodes_end_for_one_reason_within_the_limit)
        repeats = self._try(self.test_the_same_seed_repeats)
        if issubclass(self._environment[0], BatchedEnvironment):  # otherwise msrl's own adapter sees to these
            self._try(self.test_spaces_can_be_stored)
            self._try(self.test_arrays_are_allocated_once)
            self._try(self.test_masks_leave_a_legal_action)
            self._try(self.test_bad_actions_are_refused)
            if self._ends:
                self._try(self.test_finished_copies_reset_in_the_same_step)
            if repeats:
                self._try(self.test_final_fields_are_written_at_each_end)
        self.steps = usual
        if repeats:
            self._try(self.test_seeding_equals_building_anew)
            self._try(self.test_a_restored_environment_continues_exactly)
            self._try(self.test_seeds_copies_and_episodes_differ, self.notes)

    def _try(self, check: Callable[[Recipe], None], findings: list[str] | None = None) -> bool:
        try:
            with np.errstate(all="ignore"):
                check(self._environment)
        except SkipTest:
            pass
        except Exception as error:
            found = self.faults if findings is None else findings
            place = traceback.extract_tb(error.__traceback__)[-1].filename
            if isinstance(error, AssertionError) and place in (__file__, inspect.getfile(EnvironmentChecks)):
                found += str(error).splitlines()
            elif not self._crashed:
                self._crashed = True
                self.faults.append(str(error) if isinstance(error, MsrlError) else _describe_crash(error))
            return False
        return True

    def _find_an_end(self, environment: Recipe) -> None:
        """Make `steps` long enough to see the end of an episode."""
        with self._batch(environment) as env:
            limit, generator = env.config.get("episode_limit") or _MOST_STEPS, np.random.default_rng(0)
            env.restart()
            for steps in range(1, min(limit, _MOST_STEPS) + 1):
                self.steps = min(max(type(self).steps, 2 * steps), _LONGEST_CHECK)
                env.action[...] = random_actions(env, generator, env.number)
                env.advance()
                if env.result.done.any():
                    self._ends = steps <= self.steps
                    return
            assert limit > _MOST_STEPS, (
                f"No episode ended in {limit:,} random steps. End episodes in `step`, or give them a time limit, "
                "such as env.max_episode_steps=1000."
            )

    def _find_hidden_faults(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            found = dict.fromkeys(itertools.chain.from_iterable(env.faults() for _ in self._play(env)))
        assert not found, "\n".join(found)

    def _inspect_spaces(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            self.spaces = env.spaces
            if source := env.config.get("mask_source"):
                self.notes.append(f"Action masks come from {source}.")
            if not env.restorable:
                self.notes.append("It has no `save_state` and `restore_state`, so a resumed run begins new episodes.")
            assert env.action_space.is_discrete or env.action_space.is_bounded, (
                f"The actions have an infinite bound: {env.action_space}. Policies explore and act within the bounds, "
                "so declare the range that makes sense."
            )


def _describe_crash(error: Exception) -> str:
    """Name the innermost line outside installed libraries, which is most likely the user's own."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if "site-packages" not in frame.filename), frames[-1])
    return f"`{frame.name}` raised {error!r:.300} at {frame.filename}:{frame.lineno}. Correct it there."


def _takes_data(entry: Entry) -> bool:
    try:
        return getattr(entry.load(), "uses_data", "never") != "never"
    except MsrlError:
        return True  # its objection says why it cannot be loaded


def _objection(name: str, spaces: Spaces) -> str | None:
    try:
        resolve_algorithm({"type": name}, installed_registry()).check(spaces)
    except MsrlError as error:
        return str(error)
    return None
