"""The suite passes a sound batch, and each check catches the fault that it is named for."""

import numpy as np
import pytest

from msrl_core.environment import BatchedEnvironment, Space
from msrl_core.testing import EnvironmentSuite


class Walk(BatchedEnvironment):
    observation_space = Space(1, np.float32, 0, 10)
    action_space = Space((), np.int32, 0, 2)
    mask_space = Space(2, np.bool_)
    restorable = True

    def __init__(self, params, number):
        super().__init__(number)
        self.fault = params.get("fault")
        self.time = np.zeros(number, int)
        self.start = params["seed"]
        self.random = np.random.default_rng({"unseeded": None, "one seed": 0}.get(self.fault, self.start))

    @property
    def config(self):
        return {"episode_limit": 3 if self.fault == "overlong" else 4}

    def seed(self, seed):
        if self.fault != "deaf":
            self.random = np.random.default_rng(seed)

    def begin(self, rows):
        self.result.state[rows] = self.random.random(1 if self.fault == "clones" else (rows.sum(), 1))
        self.time[rows] = 0
        self.result.mask[:] = self.fault != "empty mask"

    def restart(self):
        if self.fault == "reseeds":
            self.seed(self.start)
        self.begin(np.ones(self.number, bool))

    def advance(self):
        result = self.result
        result.state += 1 + self.action[:, None] * (9 if self.fault == "escapes" else 1)
        result.reward[:] = np.nan if self.fault == "nan" else 1
        if self.fault == "reallocates":
            result.reward = result.reward.copy()
        self.time += 1
        result.done[:] = result.truncated[:] = self.time == (0 if self.fault == "endless" else 4)
        result.terminated[:] = result.done & (self.fault == "both")
        result.final_mask[:] = True
        if self.fault != "no final":
            result.final_state[:] = result.state
        self.begin(result.done)
        if self.fault == "late final":
            result.final_state[:] = result.state

    def step(self, action):
        return self.result if self.fault == "lenient" else super().step(action)

    def state_parts(self):
        parts = {**super().state_parts(), "time": self.time, "random": self.random}
        return {name: part for name, part in parts.items() if self.fault != f"forgets {name}"}


class TestSoundBatch(EnvironmentSuite):
    steps = 20

    @pytest.fixture
    def environment(self):
        return Walk, {}


@pytest.mark.parametrize(
    ("fault", "check", "message"),
    [
        ("escapes", "results_lie_in_their_spaces", "not in Space"),
        ("nan", "results_lie_in_their_spaces", "`reward` is nan"),
        ("reallocates", "arrays_are_allocated_once", "`reward` was replaced"),
        ("both", "episodes_end_for_one_reason_within_the_limit", "both terminated and truncated"),
        ("overlong", "episodes_end_for_one_reason_within_the_limit", "beyond the `episode_limit`"),
        ("endless", "finished_copies_reset_in_the_same_step", "No episode ended"),
        ("late final", "finished_copies_reset_in_the_same_step", "must end the old episode"),
        ("no final", "final_fields_are_written_at_each_end", "stale"),
        ("empty mask", "masks_leave_a_legal_action", "no legal action"),
        ("unseeded", "the_same_seed_repeats", "one seed differ"),
        ("deaf", "seeding_equals_building_anew", "differs from being built"),
        ("one seed", "seeds_copies_and_episodes_differ", "seed changes nothing"),
        ("reseeds", "seeds_copies_and_episodes_differ", "Seed only once"),
        ("clones", "seeds_copies_and_episodes_differ", "Copies repeat"),
        ("lenient", "bad_actions_are_refused", "must raise InputError"),
        ("forgets state", "a_restored_environment_continues_exactly", "`state` is not restored"),
        ("forgets time", "a_restored_environment_continues_exactly", "behaves differently"),
        ("forgets random", "a_restored_environment_continues_exactly", "behaves differently"),
    ],
)
def test_a_fault_is_caught(fault, check, message):
    with pytest.raises(AssertionError, match=message):
        getattr(TestSoundBatch(), f"test_{check}")((Walk, {"fault": fault}))
