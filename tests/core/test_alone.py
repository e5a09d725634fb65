"""What the core does by itself, whatever is installed."""

import numpy as np
import pytest

import msrl_core
from msrl_core import InputError, discovery
from msrl_core.agent import COLLECT, Actor, Learner, Trainer
from msrl_core.cli import main
from msrl_core.core import Session
from msrl_core.state.files import atomic_write
from msrl_core.testing.tasks import Match
from msrl_core.utils.callback import CheckpointCallback


@pytest.fixture(autouse=True)
def _no_plugins(monkeypatch):
    monkeypatch.setattr(discovery, "installed_plugins", tuple)


class Table:
    def __init__(self, params):
        self.values = np.ones((3, 3))


class Greedy(Actor):
    def __init__(self, params):
        self.env, self.values = params["collect_environment"], params["values"]

    def act(self, phase, cue):
        choice = self.values[cue].argmax()
        return choice, self.env.step(np.int32(choice + 5))


class Copying(Learner):
    def __init__(self, params):
        self.values = params["values"]

    def learn(self, experience):
        cue, choice, reward = experience
        self.values[cue, choice] = reward


class Episodes(Trainer):
    def train_one_episode(self):
        cue, done, total = self.msrl.collect_environment.reset(), False, 0
        while not done:
            choice, (after, reward, done) = self.msrl.agent_act(COLLECT, cue)
            self.msrl.agent_learn((cue, choice, reward))
            cue, total = after, total + reward
        return None, total, 4


CONFIG = {
    "policy_and_network": {"type": Table},
    "actor": {"type": Greedy, "networks": ["values"]},
    "learner": {"type": Copying, "networks": ["values"]},
    "collect_environment": {"type": Match},
    "eval_environment": None,
    "seed": 0,
}


def test_a_session_trains_a_users_own_classes():
    session = Session(CONFIG)
    session.run(Episodes, episode=10)
    assert session.msrl.policy_and_network.values.argmax(1).tolist() == [0, 1, 2]


def test_saving_is_refused_before_the_first_step(tmp_path):
    session = Session(CONFIG)
    with pytest.raises(InputError, match="pip install"):
        session.run(Episodes, episode=10, callbacks=[CheckpointCallback(5, tmp_path)])
    assert session.msrl.progress.steps == 0


def test_compiling_a_cell_says_what_to_install():
    with pytest.raises(InputError, match="pip install"):
        Session(CONFIG).msrl.engine.compile(None)(0)


def test_the_seed_reaches_what_networks_draw_from_numpy():
    class Drawn:
        def __init__(self, params):
            self.values = np.random.rand(3, 3)  # noqa: NPY002

    configs = (CONFIG | {"policy_and_network": {"type": Drawn}, "seed": seed} for seed in (0, 0, 1))
    first, again, other = (Session(config).msrl.policy_and_network.values[0, 0] for config in configs)
    assert first == again != other


def test_a_function_or_command_without_its_backend_says_what_to_install(capsys):
    with pytest.raises(InputError, match=r"implements `train`.*pip install"):
        msrl_core.train({})
    with pytest.raises(SystemExit) as exit:
        main(["list"])
    assert exit.value.code == 2 and "pip install" in capsys.readouterr().err


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "notes.txt").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_write(path) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with atomic_write(path) as draft:
        draft.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]
