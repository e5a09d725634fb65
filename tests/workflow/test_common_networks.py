"""The networks that people write train on the tape, resume bit for bit, and export to ONNX."""

import shutil

import numpy as np
import onnxruntime
import pytest

import msrl_compress
import msrl_core
from benchmarks.networks.cells import NETWORKS
from msrl_core.environment import Space
from msrl_core.testing.tasks import Match
from msrl_core.utils.callback import Callback
from msrl_engine_mindspore.graph_engine import GraphEngine


class Vectors(Match):
    observation_space = Space(5, np.float32, -2, 2)

    def show(self, cue):
        return self.observation_space.sample(self._generator) / 2 + (cue - 1)


class Sequences(Vectors):
    observation_space = Space((3, 5), np.float32, -2, 2)


class Pictures(Vectors):
    observation_space = Space((2, 7, 7), np.float32, -2, 2)


TASKS = {"impala": Pictures, "lstm": Sequences, "transformer": Sequences}
# Those with modes meet a target network. For the rest, `pg` has the fewest graphs to export.
DQN = {"type": "dqn", "learning_starts": 8, "batch_size": 8, "train_every": 2}
ALGORITHMS = {"batch-norm": DQN, "dropout": DQN}
SETTINGS = {"impala": {"channels": (4,)}}


def arrays(checkpoint):
    return {part: checkpoint.read(part) for part in ("policy", "training")}


@pytest.fixture(autouse=True)
def fewer_exports(monkeypatch):
    """Exports are most of the time. Skip the check that adds four, and the report: they have their own tests."""
    monkeypatch.setattr("msrl_runs.training.ReloadCheck", lambda *_: Callback())
    monkeypatch.setattr("msrl_report.callback.Report.end", lambda *_: None)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in ("batch-norm", "lstm") else pytest.mark.slow) for name in NETWORKS]
)
def test_a_network_trains_on_the_tape_resumes_exactly_and_exports(name, tmp_path, monkeypatch):
    task, network = TASKS.get(name, Vectors), {"type": NETWORKS[name][0], "width": 8, **SETTINGS.get(name, {})}
    algorithm = ALGORITHMS.get(name, {"type": "pg"}) | {"network": network, "hidden": [], "gamma": 0.0}
    config = {"algorithm": algorithm, "env": task, "steps": 1600, "preset": False}
    run = msrl_core.train(config, {"eval.every": 0, "checkpoint.every": 800}, out=tmp_path / "run", progress=False)
    assert run.summary["engine"] == "cpu"

    middle, last = run.checkpoints.all("step")
    straight = arrays(last)
    assert any(
        "cell" in key and (array != straight["policy"][key]).any() for key, array in middle.read("policy").items()
    )
    shutil.rmtree(last.path)
    monkeypatch.setattr(GraphEngine, "_can_verify", lambda *_: False)  # training has verified these layers
    resumed = msrl_core.resume(run, {"env": task}, progress=False)
    np.testing.assert_equal(arrays(resumed.checkpoints.find("last")), straight)

    path = msrl_compress.export(run, tmp_path / "policy.onnx", {"env": task}, states=16).path
    states = np.stack([task({"seed": seed}).show(seed % 3) for seed in range(30)])
    (actions,) = onnxruntime.InferenceSession(path).run(None, {"observation": states})
    assert len(set(actions)) > 1
    np.testing.assert_array_equal(actions, msrl_core.load(run).predict(states))
