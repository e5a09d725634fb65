"""Algorithms with replay remember, through any kind of memory."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

import msrl_core
from msrl_core.environment import Space
from msrl_core.testing import tasks
from msrl_core.testing.algorithm import StopAt
from msrl_core.utils.callback import Callback

SMALL = {"hidden": [16], "learning_starts": 200, "batch_size": 32, "sequence": 4, "burn_in": 2, "tau": 0.05}
SOFT = {"memory": 16, "temperature": 0.05, "batch_size": 64, "prioritized": True, "n_step": 2}


class Delayed:
    """Shows only an episode's first cue, and then a blank. Each step is to answer that cue."""

    observation_space = Space((), np.int32, 0, 4)

    def show(self, cue):
        return np.int32(3 if self.time else cue)

    def step(self, action):
        cue, step = self.cue, super().step(action)
        self._counts[0] = cue
        return step


class DelayedMatch(Delayed, tasks.MaskedMatch):
    def action_mask(self):
        return np.array([True, True, self.cue != 0 or self.time != 1])


class DelayedAim(Delayed, tasks.Aim):
    pass


class Leaky(nn.Cell):
    """A memory with two states, as a user would write it."""

    def __init__(self, inputs, width, leak=0.5):
        super().__init__()
        self.layer, self.leak, self.state_sizes = nn.Dense(inputs + width, width), leak, (width, width)

    def construct(self, x, state):
        total = self.leak * state[1] + self.layer(ops.concat((x, state[0]), 1))
        return ops.tanh(total), total


def train(out, algorithm, env, steps, *callbacks):
    config = {"algorithm": algorithm, "env": env, "steps": steps, "eval.every": 0}
    return msrl_core.train(config, out=out, callbacks=callbacks, progress=False)


def last_answers(run):
    agent, seen, memory = msrl_core.load(run, {"engine": "eager"}), np.arange(3, dtype=np.int32), None
    for _ in range(4):
        (actions, memory), seen = agent.predict(seen, agent.spaces.mask and np.ones((3, 3), bool), memory), seen * 0 + 3
    return actions.reshape(3)


def test_dqn_recalls_a_cue_with_masks_and_priorities_and_resumes_exactly(tmp_path):
    memory = {"type": "lstm", "width": 16}
    algorithm = SMALL | {"type": "dqn", "memory": memory, "prioritized": True, "n_step": 2, "learning_rate": 5e-3}
    algorithm |= {"target_every": 1, "gamma": 0.5}
    run = train(tmp_path / "straight", algorithm, DelayedMatch, 3000)
    assert last_answers(run).tolist() == [5, 6, 7] and run.summary["engine"] == "cpu"
    resumed = train(tmp_path / "resumed", algorithm, DelayedMatch, 3000, StopAt(1501))
    msrl_core.resume(resumed, {"env": DelayedMatch}, progress=False)
    np.testing.assert_equal(*(each.checkpoints.find("last").read("policy") for each in (resumed, run)))


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "sac", "memory": {"type": "mingru", "width": 16}, "temperature": 0.05},
        {"type": "td3", "memory": {"type": Leaky, "width": 16, "leak": 0.9}, "share_encoder": True, "noise_scale": 0.5},
        pytest.param({"type": "tqc", "quantiles": 8, **SOFT}, marks=pytest.mark.slow),
        pytest.param({"type": "crossq", **SOFT}, marks=pytest.mark.slow),
    ],
    ids=["sac", "td3", "tqc", "crossq"],
)
def test_continuous_actions_recall_a_cue(tmp_path, settings):
    algorithm = SMALL | settings | {"learning_rate": {"start": 5e-3}, "gamma": 0.5, "activation": "tanh"}
    if settings["type"] == "crossq":
        del algorithm["tau"]
    steps = 8000 if "n_step" in settings else 4000  # two-step returns carry the noise of a second, exploring action
    run = train(tmp_path, algorithm, DelayedAim, steps)
    np.testing.assert_allclose(last_answers(run), [3, 4, 5], atol=0.3)
    assert run.summary["engine"] == "cpu"


class Inspect(Callback):
    def end(self, params):
        self.learner, self.windows = params.trainer.msrl.learner, params.trainer.msrl.actors.experiences[0]
        self.learner.rate[...] = 0
        optimizer = self.learner._descent.optimizer
        for moment in optimizer.moment1:
            moment.asnumpy()[...] = 0
        self.learner._target_due.due(params.total_steps)
        self.learner.learn(self.windows)
        self.gradients = [10 * moment.asnumpy() for moment in optimizer.moment1]


def test_a_replayed_window_gives_the_gradient_of_the_unrolled_loss(tmp_path):
    algorithm = SMALL | {"type": "dqn", "memory": 4, "batch_size": 12, "n_step": 2}
    train(tmp_path, algorithm | {"learning_rate": {"start": 1e-2}}, tasks.Match, 260, seen := Inspect())
    learner, windows, model = seen.learner, seen.windows, seen.learner.model
    (observations,), batch = windows.observations, windows.batch

    def unroll(remember):
        memory, memories = Tensor(windows.first), []
        for step, rows in enumerate(np.arange(len(observations)).reshape(-1, 3)):
            memory = remember((Tensor(observations[rows]),), ops.stop_gradient(memory) if step == 2 else memory)
            memories.append(memory)
            memory = memory * Tensor(1 - windows.done[rows, None].astype(np.float32))
        memories = ops.concat(memories)
        before_next = memories[Tensor(6 + np.arange(12) + 3 * (windows.steps - 1))]
        return memories[6:18], ops.stop_gradient(remember((Tensor(batch.next_observation[0]),), before_next))

    def loss():
        now, then = (
            ops.concat(pair, 1) for pair in zip(*map(unroll, (model.remember, *model.target_memories)), strict=True)
        )
        return learner._loss(now, *map(Tensor, batch[1:4]), then, None, Tensor(batch.weight))[0]

    expected = ms.grad(loss, None, learner._descent.optimizer.parameters)()
    for got, wanted in zip(seen.gradients, expected, strict=True):
        assert abs(got).max() > 1e-4
        np.testing.assert_allclose(got, wanted.asnumpy(), atol=2e-3 * abs(got).max())


@pytest.mark.parametrize(
    ("memory", "reason"),
    [
        ("lsmt", "lstm"),
        (True, "Give a width"),
        ({"type": "lstm", "width": 0}, "from 1 to"),
        ({"type": "lstm", "size": 8}, "size"),
        (nn.Dense, "state_sizes"),
    ],
)
def test_a_wrong_memory_is_refused(tmp_path, memory, reason):
    with pytest.raises(msrl_core.InputError, match=reason):
        train(tmp_path, {"type": "ppo", "memory": memory}, tasks.Match, 100)
