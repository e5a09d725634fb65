import copy
import re
from pathlib import Path

import numpy as np
import pytest

from msrl_core import InputError, TrainingError
from msrl_core.agent import Actor, Learner, Trainer
from msrl_core.core import MSRL, Session
from msrl_core.testing.tasks import Match
from msrl_core.utils.callback import Callback, CheckpointCallback, EvaluateCallback, LossCallback, TimeCallback


class Networks:
    def __init__(self, params):
        self.params, self.weights = params, np.zeros(1)


class Role(Actor, Learner):
    def __init__(self, params, index=None):
        self.params, self.index = params, index


class Counting(Trainer):
    result = (0.5, 7.0, 3)

    def train_one_episode(self):
        self.msrl.policy_and_network.weights += 1
        return self.result

    def evaluate(self):
        return self.msrl.policy_and_network.weights[0]


class Closing(Match):
    closed = False

    def close(self):
        self.closed = True


CONFIG = {
    "actor": {"type": Role, "policies": ["weights"], "params": {"own": 1}},
    "learner": {"type": Role, "networks": ["weights"]},
    "policy_and_network": {"type": Networks, "params": {"action_space_dim": 0}},
    "collect_environment": {"type": Closing},
    "eval_environment": {"type": "CartPole-v1", "number": 3},
    "replay_buffer": {"type": "uniform", "params": {"capacity": 6}, "data_shape": [(2, 3)], "data_type": [np.float32]},
    "engine": None,
}


def test_parts_get_what_they_name_and_the_config_stays_as_it_was():
    config = copy.deepcopy(CONFIG)
    msrl = MSRL(config)
    assert config == CONFIG
    assert msrl.policy_and_network.params["action_space_dim"] == 3
    assert msrl.actors.params["weights"] is msrl.learner.params["weights"] is msrl.policy_and_network.weights
    assert msrl.actors.params["replay_buffer"] is msrl.get_replay_buffer() and msrl.actors.params["own"] == 1
    assert (msrl.num_collect_env, msrl.eval_environment.number) == (1, 3)
    assert msrl.get_replay_buffer_elements(transpose=True, shape=(1, 0, 2))[0].shape == (2, 6, 3)


def test_several_actors_get_their_index():
    msrl = MSRL(CONFIG | {"actor": {"type": Role, "number": 2}})
    assert [actor.index for actor in msrl.actors] == [0, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actr": {}}, "Did you mean 'actor'?"),
        ({"actor": {"type": Role, "polices": []}}, "Did you mean 'policies'?"),
        ({"actor": {"type": Role, "policies": ["weight"]}}, "Did you mean 'weights'?"),
        ({"learner": {"type": Role, "number": 2}}, "number=2"),
        ({"learner": {}}, "no `type`"),
        ({"replay_buffer": {"type": "uniform"}}, "no 'capacity'"),
    ],
)
def test_a_mistake_in_the_long_config_is_named(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        MSRL(CONFIG | change)


def test_hooks_fire_in_order():
    calls = []

    class Listener(Callback):
        pass

    for hook in ("begin", "episode_begin", "episode_end", "iteration_end", "end"):
        setattr(Listener, hook, lambda _, params, hook=hook: calls.append(f"{hook} {params.cur_episode}"))
    Session(CONFIG).run(Counting, episode=2, callbacks=[Listener()])
    episodes = [f"{hook} {number}" for number in (0, 1) for hook in ("episode_begin", "episode_end", "iteration_end")]
    assert calls == ["begin 0", *episodes, "end 1"]


def test_the_standard_callbacks_share_one_schedule_with_the_timer_first(capsys):
    Session(CONFIG).run(
        Counting, episode=3, callbacks=[LossCallback(2), EvaluateCallback(2), TimeCallback(2), LossCallback(0)]
    )
    timer, *rest = capsys.readouterr().out.splitlines()
    assert timer.startswith("Episode 2: 3 steps, ")
    assert rest == ["Episode 2: loss 0.500, return 7.000", "Episode 2: evaluation return 2.000"]


@pytest.mark.parametrize("rate", [-1, 1.5])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(ValueError, match="rate"):
        LossCallback(rate)


def test_checkpoints_are_pruned_restored_and_evaluated(tmp_path, capsys):
    Session(CONFIG).run(Counting, episode=7, callbacks=[CheckpointCallback(2, tmp_path, max_ckpt_nums=2)])
    assert [path.name[-2:] for path in sorted(tmp_path.iterdir())] == ["18", "21"]
    Session(CONFIG).run(Counting, is_train=False, params={"ckpt_path": tmp_path})
    assert capsys.readouterr().out.endswith(": 7.000\n")
    session = Session(CONFIG)
    session.run(Counting, episode=9, params={"ckpt_path": tmp_path})
    assert (session.msrl.policy_and_network.weights[0], session.msrl.progress.steps) == (9, 27)
    with pytest.raises(ValueError, match="other training"):
        Session(CONFIG).run(Counting, episode=7, callbacks=[CheckpointCallback(2, tmp_path)])


@pytest.mark.parametrize(("path", "error"), [(None, RuntimeError), ("mistyped", InputError)])
def test_untrained_weights_are_never_evaluated(path, error):
    with pytest.raises(error, match="checkpoint"):
        Session(CONFIG).run(Counting, is_train=False, params={"ckpt_path": path})


@pytest.mark.parametrize(("result", "message"), [((1, 2), "must return"), ((np.nan, 1, 1), "loss is nan at step 1")])
def test_a_bad_episode_stops_training_and_closes_the_environment(result, message):
    session = Session(CONFIG)
    with pytest.raises(TrainingError, match=message):
        session.run(type("Bad", (Counting,), {"result": result}), episode=1)
    assert session.msrl.collect_environment.closed


def test_the_example_with_its_own_classes_learns_on_the_cpu_engine(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    import own_dqn as example

    class StopOnceLearned(Callback):
        def episode_end(self, params):
            if max(evaluation.scores, default=0) > 100:
                params.stop()

    session, evaluation = Session(example.algorithm_config | {"seed": 0}), EvaluateCallback(50)
    callbacks = [evaluation, StopOnceLearned()]
    session.run(example.DQNTrainer, episode=400, params=example.trainer_params, callbacks=callbacks)
    assert session.msrl.engine.name == "cpu"
    assert max(evaluation.scores) > 100  # a random policy scores about 22


def test_the_failure_of_a_single_environment_lets_a_callback_save(tmp_path):
    class Stepping(Counting):
        def train_one_episode(self):
            self.msrl.collect_environment.step(5 if self.msrl.progress.episodes < 2 else 99)
            return super().train_one_episode()

    with pytest.raises(AssertionError, match="99 is outside"):
        Session(CONFIG).run(Stepping, episode=9, callbacks=[CheckpointCallback(5, tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["step-000000000006"]
