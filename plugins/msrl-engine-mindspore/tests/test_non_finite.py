"""An update that is not finite changes nothing, and its error names the operator, the line and the saved batch."""

import inspect
import re
import tempfile

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

import msrl_core
from msrl_engine_cpu.engine import CpuEngine
from msrl_engine_mindspore.eager import EagerEngine
from msrl_engine_mindspore.jit import JitEngine


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


class Fit(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.norm = ms.Parameter(np.ones(3, np.float32)), nn.BatchNorm1d(3)
        self.optimizer = nn.Adam(self.trainable_params())

    def loss(self, x, y):
        masked = x.masked_fill(x > 9, -np.inf)  # these infinities are meant, and are no cause
        shares = ops.softmax(masked) * self.norm(y)
        distance = ops.sqrt(ops.square(x * self.weight))
        return (shares + distance + (y + 9).log()).sum()

    def construct(self, x, y):
        loss, gradients = ms.value_and_grad(self.loss, None, self.optimizer.parameters)(x, y)
        self.optimizer(gradients)
        return loss


def place(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"at line {next(first + index for index, line in enumerate(lines) if text in line)} of {__file__}"


def saved(error):
    return np.load(re.search(r"are in (\S+\.npz)", str(error.value))[1])


@pytest.mark.parametrize("engine", [CpuEngine, JitEngine, EagerEngine])
def test_the_error_names_the_cause_and_no_parameter_changes(engine):
    cell, x, y = Fit(), np.float32([[1, 2, 10], [3, 4, 5]]), np.float32([[1, 2, 3], [4, 6, 8]])
    step = engine().compile(cell)
    step(x, y)
    before = [each.asnumpy().copy() for each in cell.get_parameters()]
    failures = [
        (x, y - 12, "`log` gave NaN from values in [-2, 5], " + place(Fit.loss, ".log()")),
        (x - 1, y, "The gradient of `sqrt` gave infinity from values in [0, 80.8], " + place(Fit.loss, "sqrt")),
        *[(x + 7, y, "`softmax` gave NaN from a row that is masked entirely")] * (engine is CpuEngine),
        (x, y * np.nan, "Input 1 of Fit already held NaN"),
    ]
    for *batch, cause in failures:
        with pytest.raises(msrl_core.TrainingError, match=re.escape(cause)) as error:
            step(*batch)
        assert "learning rate" not in str(error.value)
        np.testing.assert_equal([each.asnumpy() for each in cell.get_parameters()], before)
        with saved(error) as kept:
            np.testing.assert_equal([kept["input.0"], kept["input.1"]], batch)
            np.testing.assert_equal(kept["parameter.weight"], cell.weight.asnumpy())
    assert np.isfinite(step(x, y)) and (cell.weight.asnumpy() < before[0]).all()


class Dropping(Fit):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(p=0.5)

    def loss(self, x, y):
        return (y / self.dropout(x * self.weight)).sum()


def test_the_replay_draws_the_noise_of_the_failed_update():
    engine, ones = CpuEngine(), np.ones((1, 3))
    engine.seed, step = 0, engine.compile(Dropping())
    causes = []
    for _ in range(8):
        try:
            step(ones, ones)
        except msrl_core.TrainingError as error:
            causes.append(str(error))
    assert len(causes) > 4 and all("`/` gave infinity" in cause for cause in causes)


class Rooted(nn.Cell):
    def __init__(self, space):
        super().__init__()
        self.layer = nn.Dense(space.shape[0], 4)

    def construct(self, x):
        return self.layer(x).sqrt()


def train(out, **algorithm):
    algorithm = {"type": "ppo", "hidden": [], "rollout": 8, "batch_size": 8, **algorithm}
    config = {"algorithm": algorithm, "env": {"type": "CartPole-v1", "number": 2}, "steps": 640, "preset": False}
    with pytest.raises(msrl_core.TrainingError) as error:
        msrl_core.train(config, ["eval.every=0"], out=out, progress=False)
    return error


def test_a_run_names_the_users_line_and_keeps_the_batch_in_its_directory(tmp_path):
    error = train(tmp_path / "run", network=Rooted)
    assert "at step 16" in str(error.value) and "`sqrt` gave NaN" in str(error.value)
    assert place(Rooted.construct, "sqrt") in str(error.value)
    with saved(error) as kept, np.load(tmp_path / "run/non-finite-16.npz") as found:
        assert kept.files == found.files
        assert all(np.isfinite(kept[name]).all() for name in kept.files if name.startswith("parameter."))


def test_a_lower_rate_is_advised_when_the_weights_have_grown(tmp_path):
    assert "lower the learning rate" in str(train(tmp_path / "run", learning_rate=1e25).value)


class ByHand(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(np.ones(2, np.float32))

    def loss(self, x):
        return ops.sqrt(x * self.weight).sum()

    def construct(self, x):
        loss, gradient = ms.value_and_grad(self.loss, None, self.weight)(x)
        ops.assign(self.weight, self.weight - 0.1 * gradient)
        return loss


def test_an_optimizer_that_is_written_with_assign_is_stopped_too():
    step = CpuEngine().compile(cell := ByHand())
    with pytest.raises(msrl_core.TrainingError, match="The gradient of `sqrt`"):
        step(np.float32([4, 0]))
    assert cell.weight.asnumpy().tolist() == [1, 1]
