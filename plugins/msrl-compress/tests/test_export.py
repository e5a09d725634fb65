import subprocess
import sys

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

import msrl_compress
import msrl_core
from msrl_core import Algorithm, InputError, MsrlError
from msrl_core.discovery import installed_registry
from msrl_core.environment import DictSpace, Space, TupleSpace
from msrl_core.network import FullyConnectedNet
from msrl_core.policy import GreedyPolicy
from msrl_core.testing.tasks import Task


class Noisy(Task):
    """Every observation is random, and so is a legal choice of masks."""

    observation_space = Space(3, np.float32, -2, 2)
    action_space = Space((), np.int32, 5, 8)

    def show(self, cue):
        return self.observation_space.sample(self._generator)

    def action_mask(self):
        shape = self.mask_space.shape
        return np.broadcast_to(np.arange(shape[-1]) % 3 != self.cue, shape)

    def reward(self, action):
        return np.zeros(self.reward_space.shape)


class Rich(Noisy):
    observation_space = DictSpace(
        {
            "image": Space((8, 9, 3), np.uint8, 0, 255, discrete=False),
            "rest": TupleSpace([Space(2, np.int32, 3, 6), Space(2, np.float32, -30, 30)]),
        }
    )
    action_space, mask_space = Space(2, np.int32, [-1, 4], [2, 6]), Space(5, np.bool_)


class Continuous(Noisy):
    action_space = Space(2, np.float32, [2, -1], [6, 1])


class Teams(Noisy):
    observation_space = Space(3, np.float32, -2, 2, batch_shape=4)
    action_space, mask_space = Space((), np.int32, 1, 5, batch_shape=4), Space(4, np.bool_, batch_shape=4)
    reward_space = Space((), np.float32, batch_shape=4)
    teams = {"ends": (3, 0), "second": (1,), "third": (2,)}


class OwnNetworks:
    def __init__(self, params):
        self.network = FullyConnectedNet(3, 24, 3)
        self.evaluate_policy = GreedyPolicy(self.network)


class Own(Algorithm):
    def expand(self, spaces, copies):
        return {"policy_and_network": {"type": OwnNetworks}}


class FromZero(Noisy):
    action_space = Space((), np.int32, 0, 3)


FIXED = {"teams": {"second": "random", "third": "random"}}
CASES = {
    "dqn": ({"dueling": True, "normalize_observations": True}, Rich),
    "ppo": ({"memory": 8, "activation": "elu"}, Continuous),
    "mappo": ({"memory": 8, **FIXED}, Teams),
    "pg": ({}, Rich),
    **dict.fromkeys(("ac", "c51", "qr-dqn", "pqn", "bc", "cql", "gail"), ({}, Noisy)),
    "sac": ({"activation": "tanh", "normalize_observations": True}, Continuous),
    **dict.fromkeys(
        ("a2c", "impala", "ddpg", "td3", "tqc", "crossq", "td3-bc", "implicit-q", "awac"), ({}, Continuous)
    ),
    "maddpg": ({"policies": "agent", **FIXED}, Teams),
    "coma": ({"memory": 8, "policies": "agent", **FIXED}, Teams),
    "ippo": ({"teams": {"second": "random", "third": "frozen"}}, Teams),
    **dict.fromkeys(("qmix", "vdn", "iql"), ({"memory": 8, **FIXED}, Teams)),
    "alphazero": ({}, "tictactoe"),
}
FROM_DATA = "bc", "td3-bc", "implicit-q", "cql", "awac", "gail"
ON_ANY_BATCH = [("dqn", "onnx"), ("ppo", "onnx"), ("ppo", "mindir"), ("mappo", "onnx")]


def test_every_algorithm_with_a_network_has_a_case():
    assert {entry.name for entry in installed_registry().entries("algorithm") if entry.load().neural} == CASES.keys()


@pytest.mark.parametrize("name", [name for name in CASES if name not in dict(ON_ANY_BATCH)])
def test_every_algorithm_writes_a_file_that_acts_as_its_agent(make_run, tmp_path, name):
    settings, task = CASES[name]
    logged = {"data": {"path": "logs"}} if name in FROM_DATA else {}
    run = make_run({"type": name, "hidden": [16], **settings}, task, **logged)
    path = tmp_path / ("policy.onnx" if task is Rich else "policy.h")  # a header is traced once, and ONNX twice
    result = msrl_compress.export(run, path, {"env": task}, states=16)
    assert result.agreement in (None, 1) and (result.error or 0) < 1e-5


@pytest.mark.parametrize(("name", "format"), ON_ANY_BATCH)
def test_a_file_acts_as_its_agent_on_any_batch(make_run, run_file, tmp_path, name, format):
    settings, task = CASES[name]
    run, path = make_run({"type": name, "hidden": [16], **settings}, task), tmp_path / f"policy.{format}"
    result = msrl_compress.export(run, path, {"env": task}, states=16)
    assert result.states == 16 and result.agreement in (None, 1) and result.size == path.stat().st_size

    agent, generator, space = msrl_core.load(run), np.random.default_rng(1), task.observation_space
    arrays = [np.stack([leaf.sample(generator) for _ in range(13)]) for leaf in space.leaf_spaces]
    mask = memory = None
    if task.mask_space:
        mask = np.arange(task.mask_space.shape[-1]) % 3 != generator.integers(
            3, size=(13, *task.action_space.batch_shape, 1)
        )
    if agent.memory_size:
        memory = generator.uniform(-1, 1, (13, agent.memory_size)).astype(np.float32)
    wanted = agent.predict(space.assemble(iter(arrays)), mask, memory)
    action, *memories = wanted if agent.memory_size else [wanted]
    if task is Teams:
        action = action[:, [0, 3]]
    assert len(np.unique(action)) > 1
    given = run_file(path, arrays + [array for array in (mask, memory) if array is not None])
    for ours, theirs in zip(given, [action, *memories], strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
    if task is Rich:
        assert result.inputs == ("observation.image", "observation.rest.0", "observation.rest.1", "mask")


def test_a_users_own_policy_is_distilled_and_exported(make_run, run_file, shrink, tmp_path):
    run, own = make_run(Own, FromZero), {"algorithm": Own}
    small = shrink(run, [{"type": "distill", "width": 12, "steps": 500}], own)
    path = msrl_compress.export(small, tmp_path / "own.mindir", own | {"env": FromZero}, states=16).path
    states = np.random.default_rng(1).uniform(-2, 2, (200, 3)).astype(np.float32)
    original = msrl_core.load(run, own | {"engine": "eager"}).predict(states)
    assert len(set(original)) > 1 and np.mean(run_file(path, [states])[0] == original) > 0.9


def test_the_command_writes_a_file_that_needs_only_onnx_runtime(make_run, msrl, tmp_path):
    run = make_run("ppo", "CartPole-v1")
    status, out, _ = msrl("export run")
    assert status == 0 and "observation -> action" in out and "100.00% of actions" in out
    code = (
        "import sys, numpy as np, onnxruntime as ort\n"
        "print(ort.InferenceSession('policy.onnx').run(None, {'observation': np.eye(4, dtype='f4')})[0].tolist())\n"
        "assert not {'mindspore', 'msrl_core', 'onnx'} & sys.modules.keys()"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(msrl_core.load(run).predict(np.eye(4)).tolist())

    (tmp_path / "policy.onnx").write_text("mine")
    for line, message in (
        ("export run", "--overwrite"),
        ("export run --format onx", "Did you mean 'onnx'"),
        ("export run --format mindir --out a.onnx", "does not end in .mindir"),
        ("export run --out absent/a.onnx", "not a folder"),
        ("export run --out a.onnx steps=5", "steps has no effect"),
        ("export run --out a.onnx env=Pendulum-v1", "matching spaces"),
    ):
        status, _, error = msrl(line)
        assert status == 2 and message in error
    assert (tmp_path / "policy.onnx").read_text() == "mine"


def test_without_its_environment_a_run_is_checked_on_random_states(make_run, msrl, caplog, tmp_path):
    make_run({"type": "ac", "hidden": [16]}, Noisy)
    (tmp_path / "policy.mindir").write_text("mine")
    status, _, error = msrl("export run --format mindir --overwrite")
    assert status == 0 and "random states" in error + caplog.text and (tmp_path / "policy.mindir").stat().st_size > 500


def test_a_table_is_refused(make_run, msrl):
    make_run("q-learning", "FrozenLake-v1")
    for line in ("export run", "compress run quantize"):
        status, _, error = msrl(line)
        assert status == 2 and "neural" in error


class SizedByBatch(nn.Cell):
    def construct(self, x, y):
        return x.reshape(x.shape[0], 2, 3)[:, 1] + ops.ones((x.shape[0], 3), ms.float32), y * 2


class Centred(nn.Cell):
    def construct(self, x):
        return x - x.mean(0, keep_dims=True)


class Multiplied(nn.Cell):
    def construct(self, x):
        return ops.cumprod(x, 1)


def test_sizes_taken_from_the_batch_stay_free(run_file, tmp_path):
    x, y = np.arange(30, dtype=np.float32).reshape(5, 6), np.arange(5, dtype=np.float32)
    msrl_compress.export_cell(SizedByBatch(), (x[:2], y[:2]), tmp_path / "a.onnx")
    np.testing.assert_equal(run_file(tmp_path / "a.onnx", [x, y]), [x[:, 3:] + 1, 2 * y])


def test_a_file_that_fails_its_check_or_cannot_be_made_is_not_written(tmp_path):
    with pytest.raises(MsrlError, match="not written: its output differs"):
        msrl_compress.export_cell(Centred(), np.eye(3), tmp_path / "a.onnx")
    with pytest.raises(InputError, match=r"CumProd.*Try mindir"):
        msrl_compress.export_cell(Multiplied(), np.eye(3), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())
    assert msrl_compress.export_cell(Multiplied(), np.eye(3), tmp_path / "a.mindir").error == 0


class Mixed(nn.Cell):
    def construct(self, x):
        return ops.concat([x * 1e5, x - 0.01 * x.mean(0, keep_dims=True)], 1)


def test_a_large_feature_does_not_excuse_the_error_of_a_small_one(tmp_path):
    with pytest.raises(MsrlError, match="in feature 1"):
        msrl_compress.export_cell(Mixed(), np.array([[1.0], [5.0]]), tmp_path / "a.onnx")


class Contained(nn.Cell):
    def __init__(self, space):
        super().__init__()
        self.layers, self.gain = [nn.Dense(4, 64), nn.Dense(64, 8)], np.random.default_rng().uniform(1, 2)
        self.register_buffer("offset", ms.Tensor(np.random.default_rng().normal(size=4), ms.float32))

    def construct(self, x):
        return self.layers[1](ops.relu(self.layers[0](x * self.gain + self.offset)))


def test_layers_in_a_list_and_constants_are_compressed_and_exported(make_run, shrink, tmp_path):
    run, own = make_run({"type": "ppo", "network": Contained}, "CartPole-v1"), {"algorithm.network": Contained}
    small, states = shrink(run, ["quantize"], own), np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32)
    saved = small.checkpoints.find("last").read("policy")
    assert any("layers.1.weight/" in name for name in saved)  # in packed form
    ours, theirs = (msrl_core.load(each, own).probabilities(states) for each in (small, run))
    np.testing.assert_allclose(ours, theirs, atol=0.03)
    assert msrl_compress.export(small, tmp_path / "a.onnx", own, states=20).agreement == 1
