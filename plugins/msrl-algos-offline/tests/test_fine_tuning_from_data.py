"""`init_from` takes a policy that was learned from data into PPO and SAC."""

import numpy as np
import pytest
from mindspore import Tensor, nn, ops

import msrl_core
from msrl_algos_ac.fine_tuning.pacing import next_share
from msrl_core import InputError
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import Aim, Match, MatchAndAim, in_odd_units
from msrl_data import record

slow = pytest.mark.slow
CUES = np.arange(3, dtype=np.int32)
ONLINE = {"ppo": {"type": "ppo", "rollout": 16}, "sac": {"type": "sac", "learning_starts": 64, "batch_size": 32}}


class RandomFeatures(nn.Cell):
    def __init__(self, space):
        super().__init__()
        self.projection, self.dense = (
            Tensor(np.random.default_rng().normal(size=(3, 8)).astype(np.float32)),
            nn.Dense(8, 8),
        )

    def construct(self, cue):
        return self.dense(ops.sin(ops.matmul(cue, self.projection)))


def train(out, algorithm, *callbacks, **more):
    config = {"algorithm": algorithm, "eval.every": 0, **more}
    return msrl_core.train(config, out=out, callbacks=callbacks, progress=False)


def offline(out, name, task, policy="random", updates=100, **settings):
    algorithm = {"type": name, "hidden": [32], "batch_size": 64, "learning_rate": {"start": 0.01}, **settings}
    return train(out / name, algorithm, env=task, data=record(policy, task, progress=False), updates=updates)


def actions(run, seen=CUES):
    agent = msrl_core.load(run, checkpoint="last")
    chosen = agent.predict(seen, agent.spaces.mask and (CUES[:, None] + 1) % 3 != CUES)
    return agent.spaces.action.pack(chosen[0] if agent.memory_size else chosen)


@pytest.mark.parametrize(
    ("source", "task", "target", "settings"),
    [
        ("bc", MatchAndAim, "ppo", {}),
        pytest.param("bc", MatchAndAim, "sac", {}, marks=slow),
        pytest.param("bc", Aim, "ppo", {"memory": 16, "sequence": 4}, marks=slow),
        pytest.param("bc", Aim, "sac", {"memory": 16, "sequence": 4}, marks=slow),
        pytest.param("td3-bc", Aim, "ppo", {"layer_norm": True}, marks=slow),
        pytest.param("td3-bc", Aim, "sac", {}, marks=slow),
        pytest.param("implicit-q", MatchAndAim, "sac", {"share_encoder": True}, marks=slow),
        pytest.param("awac", Match, "ppo", {}, marks=slow),
        pytest.param("cql", Aim, "ppo", {}, marks=slow),
        pytest.param("cql", Aim, "sac", {}, marks=slow),
        pytest.param("cql", Match, "sac", {}, marks=slow),
    ],
)
def test_it_acts_as_the_source_did(tmp_path, source, task, target, settings):
    first = offline(tmp_path, source, task, **settings)
    tuned = train(tmp_path / "tuned", ONLINE[target] | {"learning_rate": 0}, env=task, steps=256, init_from=first)
    np.testing.assert_allclose(actions(tuned), actions(first), atol=1e-3)


@slow
def test_a_users_network_comes_with_its_fixed_tensors(tmp_path):
    own = type("Own", (RandomFeatures,), {"__module__": "__main__"})
    first = offline(tmp_path, "bc", Aim, network=own)
    ppo = ONLINE["ppo"] | {"learning_rate": 0, "network": own}
    tuned = train(tmp_path / "tuned", ppo, env=Aim, steps=256, init_from=first)
    agents = [msrl_core.load(run, {"algorithm.network": own}) for run in (tuned, first)]
    np.testing.assert_allclose(*(agent.predict(CUES) for agent in agents), atol=1e-3)


@pytest.mark.parametrize("target", ["ppo", pytest.param("sac", marks=slow)])
def test_the_critic_learns_first_and_a_resume_is_exact(tmp_path, target):
    clone = offline(tmp_path, "bc", MatchAndAim)
    config = {"env": MatchAndAim, "steps": 1500, "init_from": clone}
    straight = train(tmp_path / "straight", ONLINE[target], **config)
    stopped = train(tmp_path / "stopped", ONLINE[target], StopAt(256), **config)
    first, early, last = (run.checkpoints.find("last").read("policy") for run in (clone, stopped, straight))
    name = "weights/actor.head.0.weight"
    assert np.array_equal(early[name], first[name]) and not np.array_equal(last[name], first[name])
    msrl_core.resume(stopped, callbacks=[StopAt(900)], progress=False)
    msrl_core.resume(stopped, progress=False)
    np.testing.assert_equal(stopped.checkpoints.find("last").read("policy"), last)


@slow
@pytest.mark.parametrize("target", ["ppo", "sac"])
def test_a_clone_without_an_environment_is_rescaled_and_then_leaves_the_logged_range(tmp_path, target):
    task = in_odd_units(Aim)
    seen = np.array([task({}).show(cue) for cue in CUES])
    logs = {"observation": np.tile(seen, (40, 1)), "action": np.tile([3.5, 4, 4.5], 40), "episode": np.arange(120) // 4}
    clone = train(
        tmp_path / "clone", {"type": "bc", "hidden": [32]}, data={"path": logs, "discrete": False}, updates=2000
    )
    config = {"env": task, "init_from": clone}
    kept = train(tmp_path / "kept", ONLINE[target] | {"learning_rate": 0}, steps=256, **config)
    np.testing.assert_allclose(actions(kept, seen).ravel(), [3.5, 4, 4.5], atol=0.02)
    sooner = {"anchor_half_life": 500, "gamma": 0.5} if target == "sac" else {"gamma": 0.5}
    tuned = train(tmp_path / "tuned", ONLINE[target] | sooner, steps=15_000, **config)
    np.testing.assert_allclose(actions(tuned, seen).ravel(), [3, 4, 5], atol=0.2)
    again = train(tmp_path / "again", ONLINE[target] | {"learning_rate": 0}, steps=256, env=task, init_from=tuned)
    np.testing.assert_allclose(actions(again, seen), actions(tuned, seen), atol=1e-3)


def test_settings_that_cannot_hold_the_actor_are_refused(tmp_path):
    clone = offline(tmp_path, "bc", MatchAndAim)
    for settings, message in [
        ({"hidden": [32, 32]}, "Leave out algorithm.hidden"),
        ({"sde": True}, "sde cannot be used"),
    ]:
        with pytest.raises(InputError, match=message):
            train(tmp_path / "tuned", ONLINE["ppo"] | settings, env=MatchAndAim, init_from=clone)


def test_the_actors_rate_follows_the_root_of_the_divergence_within_limits():
    assert next_share(0.1, kl=0.0225, wanted=0.01) == pytest.approx(0.1 / 1.5)
    assert next_share(0.1, kl=9.0, wanted=0.01) == pytest.approx(0.05)
    assert next_share(0.1, kl=0.0, wanted=0.01) == pytest.approx(0.12)
    assert next_share(0.9, kl=0.0, wanted=0.01) == 1
