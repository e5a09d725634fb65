"""Runs every check of the contract on an environment, and collects what they find."""

import inspect
import itertools
import traceback
from collections.abc import Callable
from unittest import SkipTest

import numpy as np

from msrl_core import MsrlError
from msrl_core.environment import BatchedEnvironment, Spaces
from msrl_core.testing.checks import EnvironmentChecks, Recipe, random_actions

_MOST_STEPS = 10_000
"""Random steps in each copy, after which episodes without a time limit count as endless."""
_LONGEST_CHECK = 2000


class Diagnosis(EnvironmentChecks):
    """Unlike the suite, it knows nothing of the task beforehand.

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
