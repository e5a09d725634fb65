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
from msrl_engine_mindspore import graph_engine
from msrl_engine_mindspore.graph import export_model, signature
from msrl_runs import training


class Vectors(Match):
    observation_space = Space(5, np.float32, -2, 2)

    def show(self, cue):
        return self.observation_space.sample(self._generator) / 2 + (cue - 1)


class Sequences(Vectors):
    observation_space = Space((3, 5), np.float32, -2, 2)


class Pictures(Vectors):
    observation_space = Space((2, 7, 7), np.float32, -2, 2)


TASKS = {"impala": Pictures, "lstm": Sequences, "transformer": Sequences}
SETTINGS = {"impala": {"channels": (4,)}}


@pytest.fixture(autouse=True)
def each_graph_exported_once(monkeypatch):
    """Exports are nearly all of the time. The resumed run repeats those of the first, and `ReloadCheck` adds four."""
    models = {}

    def export_once(cell, inputs, parameters):
        key = signature(cell, inputs)
        return models.get(key) or models.setdefault(key, export_model(cell, inputs, parameters))

    monkeypatch.setattr(graph_engine, "export_model", export_once)
    monkeypatch.setattr(training, "ReloadCheck", lambda *_: Callback())


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_on_the_tape_resumes_exactly_and_exports(name, tmp_path, monkeypatch):
    task, network = TASKS.get(name, Vectors), {"type": NETWORKS[name][0], "width": 8, **SETTINGS.get(name, {})}
    algorithm = {"type": "dqn", "network": network, "hidden": [], "learning_starts": 8, "batch_size": 4}
    config = {
        "algorithm": algorithm | {"train_every": 2, "learning_rate": 0.01},
        "env": task,
        "steps": 400,
        "preset": False,
    }
    run = msrl_core.train(config, {"eval.every": 0, "checkpoint.every": 200}, out=tmp_path / "run", progress=False)
    assert run.summary["engine"] == "cpu"

    middle, last = run.checkpoints.all("step")
    straight = {part: last.read(part) for part in ("policy", "training")}
    weights = {key: array for key, array in middle.read("policy").items() if "cell" in key and array.ndim > 1}
    assert any(not np.array_equal(array, straight["policy"][key]) for key, array in weights.items())
    monkeypatch.setattr(
        graph_engine.GraphEngine, "_can_verify", lambda *_: False
    )  # the same graphs have just been verified
    shutil.rmtree(last.path)
    resumed = msrl_core.resume(run, {"env": task}, progress=False).checkpoints.find("last")
    for part, arrays in straight.items():
        numbers = {key: array for key, array in arrays.items() if not key.endswith("@values")}  # that one is JSON
        np.testing.assert_equal({key: array for key, array in resumed.read(part).items() if key in numbers}, numbers)

    path = msrl_compress.export(run, tmp_path / "policy.onnx", {"env": task}, states=16).path
    states = np.stack([task({"seed": seed}).show(seed % 3) for seed in range(30)])
    (actions,) = onnxruntime.InferenceSession(path).run(None, {"observation": states})
    assert len(set(actions)) > 1
    np.testing.assert_array_equal(actions, msrl_core.load(run).predict(states))
