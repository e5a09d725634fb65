"""GAIL imitates, whatever the environment's reward, and whether the expert lives long or ends soon."""

import math

import numpy as np
import pytest

import msrl_core
from msrl_algos_offline.gail.learner import MOST_LOGIT, absorbing_logit
from msrl_core import InputError
from msrl_core.environment import Step
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import Match, MatchAndAim
from msrl_data import record

slow = pytest.mark.slow
CUES = np.arange(3, dtype=np.int32)


class Exit(Match):
    """Action 7 ends the episode, and there is no reward."""

    length = 20

    def step(self, action):
        step = super().step(action)
        return Step(step.state, 0.0, step.done or action == 7, truncated=step.done and action != 7)


def train(out, task, expert, *callbacks, steps=10_000, **settings):
    algorithm = {
        "type": "gail",
        "hidden": [32],
        "rollout": 16,
        "epochs": 4,
        "learning_rate": {"start": 0.01},
    }
    record(expert, task, episodes=10, out=out / "data", progress=False)
    config = {"algorithm": algorithm | settings, "env": task, "data": out / "data", "steps": steps, "eval.every": 0}
    return msrl_core.train(config, out=out / "run", callbacks=callbacks, progress=False)


def contrary(cue):
    """What the environment's reward advises against."""
    return {"aim": np.array([5.0 - cue]), "match": 5 + (cue + 2) % 3}


@pytest.mark.parametrize("memory", [0, pytest.param(16, marks=slow)])
def test_it_imitates_mixed_actions_against_the_reward_and_resumes_exactly(tmp_path, memory):
    settings = {"gamma": 0.5, "memory": memory}
    straight = train(tmp_path / "straight", MatchAndAim, contrary, **settings)
    actions = msrl_core.load(straight).predict(CUES, (CUES[:, None] + 1) % 3 != CUES)
    actions = actions[0] if memory else actions
    assert actions["match"].tolist() == [7, 5, 6]
    np.testing.assert_allclose(actions["aim"].ravel(), [5, 4, 3], atol=0.3)
    stopped = train(tmp_path / "stopped", MatchAndAim, contrary, StopAt(5009), **settings)
    msrl_core.resume(stopped, progress=False)
    np.testing.assert_equal(*(run.checkpoints.find("last").read("policy") for run in (stopped, straight)))


@slow
@pytest.mark.parametrize("expert", [[5, 6, 5], [5, 6, 7], [7, 7, 7]])
def test_it_ends_an_episode_where_the_expert_does(tmp_path, expert):
    run = train(tmp_path, Exit, lambda cue: expert[cue])
    assert msrl_core.load(run).predict(CUES).tolist() == expert


def test_the_absorbing_state_pays_by_how_much_more_often_the_expert_reaches_it():
    assert absorbing_logit(0.02, 0.01) == pytest.approx(math.log(2))
    assert absorbing_logit(0.02, 0) == absorbing_logit(1, 1e-9) == MOST_LOGIT
    assert absorbing_logit(0, 0.01) == absorbing_logit(0, 0) == -MOST_LOGIT


def test_settings_for_the_environments_reward_are_refused(tmp_path):
    with pytest.raises(InputError, match="gail does not learn from"):
        train(tmp_path, MatchAndAim, contrary, constraints={"cost": 1})
