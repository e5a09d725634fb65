"""A resumed session must equal a straight one, though its parts name none of their state."""

import collections
import copy
import dataclasses
import enum
import io
import itertools
import logging
import random

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from msrl_core.agent import Actor, Learner, Trainer
from msrl_core.core import Session
from msrl_core.environment import Environment, Space
from msrl_core.state import Checkpoints
from msrl_core.state.checkpoint import find_checkpoint
from msrl_core.utils.callback import CheckpointCallback


class Still(Environment):
    observation_space, action_space = Space(1, np.float32), Space((), np.int32, 0, 2)

    def __init__(self, params):
        self.state = None

    def reset(self):
        self.state = np.zeros(1, np.float32)
        return self.state

    def step(self, action):
        return self.state + 1, 1.0, False


class Nothing(Actor, Learner):
    def __init__(self, params):
        pass


class Episodes(Trainer):
    def train_one_episode(self):
        self.msrl.agent_learn(None)
        return None, 0.0, 1


def train(folder, episodes, learner, networks=Nothing, engine=None, seed=0, **params):
    config = {
        "policy_and_network": {"type": networks},
        "actor": {"type": Nothing},
        "learner": {"type": learner, "params": params},
        "collect_environment": {"type": Still},
        "eval_environment": None,
        "engine": engine,
        "seed": seed,
    }
    session = Session(config, params={"ckpt_path": folder}, callbacks=[CheckpointCallback(100, folder)])
    session.run(Episodes, episode=episodes)
    return session.msrl


def straight_and_resumed(tmp_path, *parts, **settings):
    train(tmp_path / "b", 3, *parts, **settings)
    return [train(tmp_path / name, 6, *parts, **settings) for name in "ab"]


Transition = collections.namedtuple("Transition", "state reward")
Phase = enum.Enum("Phase", "EARLY LATE")


@dataclasses.dataclass
class Tally:
    total: float
    previous: object = None


class Hoarder(Learner):
    updates = 0

    def __init__(self, params):
        seed, self.params = params["seed"], params
        self.generators = [np.random.default_rng(seed), {"old": np.random.RandomState(seed)}, random.Random(seed)]
        self.epsilon, self.phase, self.best, self.tally = 1.0, Phase.EARLY, None, Tally(0.0)
        self.recent, self.seen = collections.deque(maxlen=4), set()
        self.table = collections.defaultdict(lambda: np.zeros(2))
        self.mean = self.first_mean = np.zeros(2)
        self.low, self.file, self.log = np.full(2, np.inf), io.StringIO(), logging.getLogger("hoarder")

    def learn(self, experience):
        draw = self.generators[0].random() + self.generators[1]["old"].rand() + self.generators[2].random()
        self.updates += 1
        self.epsilon *= self.params["decay"]
        self.params["calls"] = self.params.get("calls", 0) + 1
        self.phase, self.best = Phase.LATE, max(self.best or 0, np.float32(draw))
        self.table[self.updates % 2, "x"][0] += draw
        self.recent.append(Transition(self.table[1, "x"], draw))  # the table's own row, not a copy
        self.seen.add(self.updates)
        self.mean, self.tally = self.mean + draw, Tally(self.tally.total + draw, self.tally)
        self.low[0] = min(self.low[0], draw)
        self.file.write("x")


def test_every_kind_of_state_resumes_exactly(tmp_path, caplog):
    straight, resumed = (msrl.learner for msrl in straight_and_resumed(tmp_path, Hoarder, decay=0.5))
    for name in ("updates", "epsilon", "phase", "best", "tally", "recent", "seen", "mean", "first_mean", "low"):
        assert repr(getattr(resumed, name)) == repr(getattr(straight, name)), name
    assert (resumed.epsilon, resumed.params["calls"], resumed.file.getvalue()) == (0.5**6, 6, "xxx")
    assert resumed.recent[0].state is resumed.table[1, "x"] and not caplog.records


def test_draws_from_the_global_generators_go_on(tmp_path):
    class Gambler(Learner):
        def __init__(self, params):
            random.seed(1)
            np.random.seed(1)  # noqa: NPY002
            self.draws = []

        def learn(self, experience):
            self.draws.append((random.random(), np.random.rand()))  # noqa: NPY002

    straight, resumed = straight_and_resumed(tmp_path, Gambler)
    assert resumed.learner.draws == straight.learner.draws


def test_a_setting_that_is_given_anew_wins_over_the_checkpoint(tmp_path):
    train(tmp_path / "a", 1, Hoarder, decay=0.5)
    assert train(tmp_path / "a", 2, Hoarder, decay=0.1).learner.epsilon == 0.05


def test_a_checkpoint_without_found_state_still_resumes(tmp_path):
    train(tmp_path / "new", 3, Hoarder, decay=0.5)
    found = find_checkpoint(tmp_path / "new")
    parts = {part: {k: v for k, v in found.read(part).items() if "@" not in k} for part in ("policy", "training")}
    Checkpoints(tmp_path / "old").write("step", 3, parts, None)
    assert train(tmp_path / "old", 5, Hoarder, decay=0.5).learner.updates == 2


def test_a_trainer_goes_back_to_a_checkpoint(tmp_path):
    msrl = train(tmp_path / "a", 2, Hoarder, decay=0.5)
    msrl.learner.learn(None)
    msrl.learner.params["decay"] = 7
    Episodes(msrl).restore(find_checkpoint(tmp_path / "a"))
    assert (msrl.learner.epsilon, msrl.learner.params["decay"], len(msrl.learner.recent)) == (0.25, 0.5, 2)


def test_named_state_keeps_its_names_and_is_saved_once(tmp_path):
    class Partly(Learner):
        def __init__(self, params):
            self.named, self.unnamed, self.items, self.count = np.zeros(1), np.zeros(1), [], 0

        def learn(self, experience):
            self.named, self.unnamed, self.count = self.named.__iadd__(1), self.unnamed.__iadd__(2), self.count + 1
            self.items.append(self.count)

        def save_state(self):
            return {"mine": self.named, "items": np.array(self.items)}

        def restore_state(self, state):
            self.named[...] = state["mine"]
            self.items.extend(state["items"].tolist())

    learner = straight_and_resumed(tmp_path, Partly)[1].learner
    assert (learner.named, learner.unnamed, learner.items) == (6, 12, [1, 2, 3, 4, 5, 6])
    saved = find_checkpoint(tmp_path / "b").read("training")
    assert "learner/mine" in saved and [key for key in saved if "named" in key] == ["@attributes/learner.unnamed"]


def test_an_episode_that_the_environment_has_lost_begins_anew(tmp_path):
    class Stepper(Learner):
        def __init__(self, params):
            self.env, self.state, self.steps = params["collect_environment"], None, 0

        def learn(self, experience):
            if self.state is None:
                self.state = self.env.reset()
            self.state, self.steps = self.env.step(0)[0], self.steps + 1

    assert straight_and_resumed(tmp_path, Stepper)[1].learner.steps == 6


class Networks:
    def __init__(self, params):
        self.critics = [nn.Dense(1, 1), nn.Dense(1, 1)]
        self.bias = ms.Parameter(ms.Tensor([0.0]), name="bias_")
        self.offset, self.scale = ms.Tensor(np.random.default_rng(params["seed"]).random(1), ms.float32), 1.0


class Update(nn.Cell):
    def __init__(self, networks, rate=0.1):
        super().__init__()
        self.critics, self.bias, self.offset = networks.critics, networks.bias, networks.offset
        self.optimizer = nn.Adam(self.trainable_params(), rate)
        self.gradient = ms.value_and_grad(self.loss, None, self.optimizer.parameters)

    def loss(self, x):
        return ((self.critics[1](self.critics[0](x)) + self.bias + self.offset - 3) ** 2).sum()

    def construct(self, x):
        loss, gradients = self.gradient(x)
        self.optimizer(gradients)
        return loss


class InAClosure(Learner):
    def __init__(self, params):
        self.networks = params["policy_and_network"]
        self.step = params["engine"].compile(Update(self.networks, params.get("rate", 0.1)))
        self.target, self.past = copy.deepcopy(self.networks.critics[0]), []

    def learn(self, experience):
        self.step(np.ones((1, 1)) + self.target.weight.item() + sum(old.bias.item() for old in self.past))
        self.target = copy.deepcopy(self.networks.critics[0])
        self.past.append(copy.deepcopy(self.networks.critics[1]))
        self.networks.scale *= 2


class OnFirstUse(Learner):
    def __init__(self, params):
        self.params, self.ready = params, False

    def set_up(self):
        self.step = self.params["engine"].compile(Update(self.params["policy_and_network"]))

    def learn(self, experience):
        if not self.ready:
            self.set_up()
            self.ready = True
        self.step(np.ones((1, 1)))


def weights(msrl):
    networks = msrl.policy_and_network
    return [*(critic.weight.item() for critic in networks.critics), networks.bias.item(), networks.scale]


@pytest.mark.parametrize("learner", [InAClosure, OnFirstUse])
def test_an_optimiser_that_nobody_names_resumes_exactly(tmp_path, caplog, learner):
    straight = train(tmp_path / "a", 6, learner, Networks, "eager")
    early = train(tmp_path / "b", 3, learner, Networks, "eager")
    resumed = train(tmp_path / "b", 6, learner, Networks, "eager", seed=1)  # so nothing comes back by its seed
    assert weights(resumed) == weights(straight) and not caplog.records
    assert all(a != b for a, b in zip(weights(early)[:3], weights(straight), strict=False))


def test_a_new_learning_rate_wins_over_one_that_never_moved(tmp_path):
    before = weights(train(tmp_path / "a", 1, InAClosure, Networks, "eager"))
    assert weights(train(tmp_path / "a", 2, InAClosure, Networks, "eager", rate=0.0))[:3] == before[:3]


def test_what_cannot_be_restored_is_named(tmp_path, caplog):
    class Grower(Nothing):
        def learn(self, experience):
            self.head = nn.Dense(3, 3)

    straight_and_resumed(tmp_path, Grower)
    assert "cannot restore learner.head" in caplog.text


def test_a_count_goes_on_and_any_other_iterator_is_named(tmp_path, capsys):
    class Counting(Learner):
        def __init__(self, params):
            self.ticks, self.rates = itertools.count(10, 2), (0.5**power for power in range(99))

        def learn(self, experience):
            self.last = next(self.ticks), next(self.rates)

    straight, resumed = (msrl.learner for msrl in straight_and_resumed(tmp_path, Counting))
    assert straight.last[0] == resumed.last[0] == 20
    assert "cannot restore learner.rates." in capsys.readouterr().err
