"""Runs of whole updates against eager MindSpore, and Cells that the tape cannot run."""

import copy
import gc

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from msrl_core.engine import seed_weights
from msrl_engine_cpu.engine import CpuEngine
from msrl_engine_mindspore.eager import EagerEngine


def network(inputs, outputs, activation, width=40):
    return nn.SequentialCell(
        nn.Dense(inputs, width), activation(), nn.Dense(width, width), activation(), nn.Dense(width, outputs)
    )


def clipped(gradients):
    norm = ops.sqrt(ops.addn([ops.square(gradient).sum() for gradient in gradients]))
    return tuple([gradient * ops.minimum(0.5 / (norm + 1e-6), 1.0) for gradient in gradients])


class Frames(nn.Cell):
    def __init__(self):
        super().__init__()
        first, second = (nn.Conv2d(*sizes, pad_mode="valid", has_bias=True) for sizes in ((4, 8, 8, 4), (8, 20, 3, 2)))
        self.layers = nn.SequentialCell(first, nn.ReLU(), second, nn.ReLU(), nn.Flatten(), nn.Dense(180, 3))

    def construct(self, frames):
        return self.layers(frames.astype(ms.float32) / 255)


class DQN(nn.Cell):
    def __init__(self, q):
        super().__init__()
        self.q, self.target = q, copy.deepcopy(q)
        self.optimizer = nn.Adam(q.trainable_params(), eps=1e-4)

    def loss(self, state, action, wanted):
        chosen = ops.gather_elements(self.q(state), 1, action[:, None]).squeeze(1)
        return ops.smooth_l1_loss(chosen, wanted).mean(), chosen - wanted

    def construct(self, state, next_state, action, reward):
        ops.assign(self.optimizer.learning_rate, 1e-3 + 1e-4 * reward[0].abs())
        wanted = reward + 0.9 * self.target(next_state).max(axis=1)
        results, gradients = ms.value_and_grad(self.loss, None, self.optimizer.parameters, True)(state, action, wanted)
        self.optimizer(clipped(gradients))
        return results


class PPO(nn.Cell):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = network(4, 3, nn.Tanh), network(4, 1, nn.Tanh)
        self.optimizer = nn.RMSProp(self.trainable_params(), 0.05)

    def loss(self, state, action, advantage):
        log_probs = ops.log_softmax(self.actor(state))
        ratio = ops.exp(ops.gather_elements(log_probs, 1, action[:, None]).squeeze(1) + 1.1)
        policy = -ops.minimum(ratio * advantage, ops.clamp(ratio, 0.8, 1.2) * advantage).mean()
        value = ops.square(self.critic(state).squeeze(1) - advantage).mean()
        return policy + value + 0.01 * (log_probs * ops.exp(log_probs)).sum(1).mean()

    def construct(self, state, _, action, advantage):
        loss, gradients = ms.value_and_grad(self.loss, None, self.optimizer.parameters)(state, action, advantage)
        self.optimizer(clipped(gradients))
        return loss


class SAC(nn.Cell):
    """The actor's loss reads the critic after its step, and so does the target."""

    def __init__(self):
        super().__init__()
        self.actor, self.critic = network(4, 2, nn.ReLU), network(5, 1, nn.ReLU)
        self.target = copy.deepcopy(self.critic)
        self.following = ms.ParameterTuple(self.target.get_parameters())
        self.actor_step = nn.Adam(self.actor.trainable_params(), eps=1e-4)
        self.critic_step = nn.Adam(self.critic.trainable_params(), 0.01, eps=1e-4)

    def soft_value(self, critic, state, noise):
        centre, log_scale = ops.split(self.actor(state), 1, 1)
        raw = centre + ops.exp(ops.clamp(log_scale, -5, 2)) * noise
        log_prob = -log_scale - 2 * (0.693 - raw - ops.softplus(-2 * raw))
        return critic(ops.cat([state, ops.tanh(raw)], 1)) - 0.2 * log_prob

    def critic_loss(self, pair, wanted):
        return ops.square(self.critic(pair) - wanted).mean()

    def actor_loss(self, state, noise):
        return -self.soft_value(self.critic, state, noise).mean()

    def construct(self, state, next_state, action, noise):
        pair, noise = ops.cat([state, action[:, None].astype(ms.float32)], 1), noise[:, None]
        wanted = 1 + 0.9 * self.soft_value(self.target, next_state, noise)
        first, gradients = ms.value_and_grad(self.critic_loss, None, self.critic_step.parameters)(pair, wanted)
        self.critic_step(gradients)
        second, gradients = ms.value_and_grad(self.actor_loss, None, self.actor_step.parameters)(state, noise)
        self.actor_step(gradients)
        for target, source in zip(self.following, self.critic_step.parameters):  # noqa: B905 (not in compiled code)
            ops.assign(target, target + 0.3 * (source - target))
        return first, second


class Recurrence(nn.Cell):
    def __init__(self):
        super().__init__()
        self.step = nn.GRUCell(4, 4)
        self.weights = ms.ParameterTuple(self.step.trainable_params())

    def construct(self, state, memory, *_):
        result, pull = ms.vjp(self.step, state, memory, weights=self.weights)
        by_input, by_weight = pull(state)
        return (result,) + by_input + by_weight  # noqa: RUF005


CELLS = {
    "dqn": lambda: DQN(network(4, 3, nn.ReLU)),
    "images": lambda: DQN(Frames()),
    "ppo": PPO,
    "sac": SAC,
    "gru": Recurrence,
}


@pytest.mark.parametrize("name", CELLS)
def test_a_run_of_updates_matches_eager(name):
    def batch():
        states = random.integers(0, 256, (2, 37, 4, 32, 32), np.uint8) if name == "images" else normal(2, 37, 4)
        return [*states, random.integers(0, 3, 37, np.int32), normal(37)]

    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    def bound(engine):
        seed_weights(0)
        cell = CELLS[name]()
        return cell, engine.bind(cell, *inputs)

    random, engine = np.random.default_rng(0), CpuEngine()
    inputs = batch()
    (ours, tape), (theirs, eager) = bound(engine), bound(EagerEngine())
    gc.collect()  # the tape must hold on to all of its memory
    for _ in range(5):
        for array, values in zip(inputs, batch(), strict=True):
            array[...] = values
        tape.run()
        eager.run()
        for got, wanted in zip(tape.outputs, eager.outputs, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=2e-4)
    for got, wanted in zip(ours.get_parameters(), theirs.get_parameters(), strict=True):
        np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-4, atol=2e-5, err_msg=got.name)
    assert engine.name == "cpu"


class Awkward(nn.Cell):
    def branch(self, x):
        if x.sum() > 0:
            return x
        return -x

    def rare(self, x):
        return ops.cummax(x, 0)[0]

    def double(self, x):
        return (x.astype(ms.float64) * 2).astype(ms.float32)

    def wrong(self, x):
        return x.reshape(7)


@pytest.mark.parametrize(
    ("method", "wanted", "slower", "reason"),
    [
        ("branch", [-1, 3], "eager", "it branches"),
        ("rare", [1, 1], "mindspore", "the tape has no Cummax"),
        ("double", [2, -6], "mindspore", "float64"),
    ],
)
def test_what_the_tape_cannot_run_goes_to_a_slower_engine_with_one_line(method, wanted, slower, reason, capsys):
    engine = CpuEngine()
    call = engine.compile(getattr(Awkward(), method))
    assert call(np.float32([1, -3])).tolist() == wanted
    call(np.float32([1, -3, 0]))
    (line,) = (line for line in capsys.readouterr().err.splitlines() if not line.startswith("Compiling"))
    assert line.startswith(f"Awkward.{method} runs on the slower {slower} engine, because ")
    assert reason in line and "times as long" in line and "To avoid that," in line
    assert engine.name == f"cpu+{slower}"


def test_a_wrong_cell_raises_its_own_error(capsys):
    engine = CpuEngine()
    with pytest.raises((ValueError, RuntimeError), match="invalid for input of size 2"):
        engine.compile(Awkward().wrong)(np.ones(2))
    assert (engine.name, capsys.readouterr().err) == ("cpu", "")
