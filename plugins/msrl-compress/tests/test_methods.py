import importlib
from itertools import pairwise
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mindspore import nn, ops

import msrl_compress
from msrl_compress.layers import layers_in
from msrl_compress.packing import Unpack, pack
from msrl_core import InputError

GENERATOR = np.random.default_rng
INPUTS = GENERATOR(0).standard_normal((512, 6)).astype(np.float32)


def dense(weight, bias=None, activation=None):
    weight = np.array(weight, np.float32)
    bias = np.array(np.zeros(len(weight)) if bias is None else bias, np.float32)
    return nn.Dense(*weight.shape[::-1], ms.Tensor(weight), ms.Tensor(bias), activation=activation)


def mlp(*sizes):
    generator = GENERATOR(1)
    weights = [generator.standard_normal((b, a)) / a**0.5 for a, b in pairwise(sizes)]
    return nn.SequentialCell([*(dense(weight, activation="tanh") for weight in weights[:-1]), dense(weights[-1])])


def outputs(cell, inputs=INPUTS):
    return cell(ms.Tensor(inputs)).asnumpy()


def error(cell, original, inputs=INPUTS):
    return np.std(outputs(cell, inputs) - outputs(original, inputs)) / np.std(outputs(original, inputs))


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.integers(1, 40), st.integers(1, 70), st.sampled_from([0, 2, 3, 16, 17, 255]), st.sampled_from([0, 0.7, 1]))
def test_packing_gives_a_weight_back_exactly(rows, columns, levels, zeros):
    generator = GENERATOR(rows)
    weight = generator.standard_normal((rows, columns, 2))
    if levels == 255:
        weight = generator.integers(-127, 128, weight.shape) * generator.integers(1, 99, (rows, 1, 1)) / 4096
    elif levels:
        weight = generator.choice(generator.standard_normal(levels), weight.shape)
    weight = (weight * (generator.random(weight.shape) >= zeros)).astype(np.float32)
    if parts := pack(weight):
        assert sum(part.nbytes for part in parts.values()) < weight.nbytes
        np.testing.assert_array_equal(Unpack(parts, weight.shape)().asnumpy(), weight)
    else:
        assert weight.size < 400 or (levels in (0, 255) and not zeros)


def test_two_values_take_one_bit_each():
    parts = pack(np.tile(np.float32([0.5, -1, -1, -1, -1, -1, -1, 0.5]), (100, 1)))
    assert parts["table"].tolist() == [-1, 0.5] and parts["values"].tolist() == [0b1000_0001] * 100


def test_pruning_by_magnitude_zeroes_the_smallest_weights():
    pruned = msrl_compress.prune(dense([[1, -6, 3], [-2, 5, -4]]), INPUTS[:, :3], amount=0.5, steps=0)
    assert pruned.weight.asnumpy().tolist() == [[0, -6, 0], [0, 5, -4]]


def test_fine_tuning_recovers_and_keeps_the_zeros_and_the_original(tmp_path):
    original = mlp(6, 64, 64, 2)
    before = outputs(original)
    raw, tuned = (msrl_compress.prune(original, INPUTS, steps=steps) for steps in (0, 1000))
    weights = np.concatenate([layer.weight.asnumpy() for layer in tuned], axis=None)
    assert np.mean(weights == 0) == pytest.approx(0.8, abs=0.001)
    assert error(tuned, original) < error(raw, original) / 3
    np.testing.assert_array_equal(outputs(original), before)
    packed = msrl_compress.quantize(tuned, INPUTS)
    assert not packed[1].weight.asnumpy()[tuned[1].weight.asnumpy() == 0].any()
    parts = pack(packed[1].weight.asnumpy())
    assert parts["values"].dtype == np.int8 and parts["values"].size == np.count_nonzero(packed[1].weight.asnumpy())
    assert msrl_compress.export_cell(packed, INPUTS, tmp_path / "a.onnx").size < weights.nbytes / 2


def test_a_constant_unit_is_removed_into_the_next_bias():
    # The middle unit is always 3, and has the largest weight in the next layer.
    network = nn.SequentialCell([dense([[1], [0], [-1]], [0, 3, 0]), nn.ReLU(), dense([[1, 10, 2]], [0.5])])
    pruned = msrl_compress.prune(network, INPUTS[:, :1], by="units", amount=0.3, steps=0)
    assert (pruned[2].weight.asnumpy().tolist(), pruned[2].bias.asnumpy().tolist()) == ([[1, 2]], [30.5])


class Branching(nn.Cell):
    """Only `convolution` can lose units: `joined` has two readers, and `inner` is added to something."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 4, 3, pad_mode="pad", padding=1, dilation=2, has_bias=True)
        self.pool = nn.MaxPool2d(2, 2)
        self.joined, self.inner, self.last = nn.Dense(36, 8), nn.Dense(8, 8), nn.Dense(8, 2)
        self.convolution.weight.asnumpy()[1::2] = 0

    def construct(self, x):
        x = self.joined(self.pool(ops.relu(self.convolution(x))).reshape(x.shape[0], -1))
        return self.last(x + self.inner(x))


def test_channels_are_removed_across_a_flattening_and_branches_are_left():
    network, images = Branching(), GENERATOR(0).random((32, 1, 8, 8), np.float32)
    pruned = msrl_compress.prune(network, images, by="units", amount=0.5, steps=0)
    assert [layer.weight.shape[:2] for layer in layers_in(pruned)] == [(2, 1), (8, 18), (8, 8), (2, 8)]
    assert error(pruned, network, images) < 1e-4


@pytest.mark.parametrize("shape", [(20, 18), (20, 2, 3, 3)])
def test_a_layer_of_low_rank_is_factorised_exactly(shape):
    generator = GENERATOR(0)
    weight = (generator.standard_normal((20, 3)) @ generator.standard_normal((3, 18))).reshape(shape)
    layer, inputs = dense(weight.reshape(20, 18), np.arange(20), "relu"), generator.random((64, 18), np.float32)
    if len(shape) == 4:
        layer = nn.Conv2d(2, 20, 3, stride=2, weight_init=ms.Tensor(weight, ms.float32), has_bias=True)
        inputs = generator.random((8, 2, 7, 7), np.float32)
    factored = msrl_compress.factorize(layer, inputs, rank=3, steps=0)
    assert sum(parameter.size for parameter in factored.get_parameters()) == 3 * 18 + 20 * 3 + 20
    assert error(factored, layer, inputs) < 1e-4


def test_int8_takes_the_nearest_steps_and_the_bias_takes_the_mean_error():
    # Each row's step is 1, or 2. With constant inputs no weight can make up for another.
    layer = dense([[127, 3.25, -0.75], [-254, 0, 7.5]])
    rounded = msrl_compress.quantize(layer, np.full((4, 3), 2.0))
    assert rounded.weight.asnumpy().tolist() == [[127, 3, -1], [-254, 0, 8]]
    assert rounded.bias.asnumpy().tolist() == [1, -1]


def test_calibration_beats_rounding_to_the_nearest():
    layer, inputs = mlp(64, 32)[0], INPUTS @ GENERATOR(2).standard_normal((6, 64), np.float32)
    weight = layer.weight.asnumpy()
    step = np.abs(weight).max(1, keepdims=True) / 127
    calibrated = msrl_compress.quantize(layer, inputs)
    assert error(calibrated, layer, inputs) < error(dense(np.rint(weight / step) * step), layer, inputs) / 2
    assert pack(calibrated.weight.asnumpy())["values"].dtype == np.int8


def test_shared_weights_are_the_means_of_their_clusters():
    layer = dense([[0.8, 0.9, 1, 1.1, 1.2, 0], [-3.2, -3.1, -3, -2.9, -2.8, 0]])
    shared = msrl_compress.share(layer, np.ones((2, 6)), clusters=2)
    np.testing.assert_allclose(shared.weight.asnumpy(), [[1] * 5 + [0], [-3] * 5 + [0]], atol=1e-6)


def test_a_student_of_ones_own_learns_the_teachers_outputs():
    teacher, student = mlp(6, 32, 32, 2), mlp(6, 16, 2)
    assert error(msrl_compress.distill(teacher, INPUTS, student, steps=2000), teacher) < 0.2 < error(student, teacher)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: msrl_compress.quantize(nn.ReLU(), INPUTS), "quantize does not fit"),
        (lambda: msrl_compress.prune(mlp(6, 2), INPUTS, by="units"), "Use by=magnitude"),
        (lambda: msrl_compress.share(mlp(6, 2), INPUTS, clusters=1), "at least 2"),
        (lambda: msrl_compress.quantize(mlp(6, 2), INPUTS[:0]), "at least one"),
        (lambda: msrl_compress.quantize(mlp(6, 2), INPUTS * np.nan), "finite"),
        (lambda: msrl_compress.quantize(mlp(5, 2), INPUTS), "cannot take these inputs"),
        (lambda: msrl_compress.quantize("runs/first", INPUTS), "not a Cell"),
        (lambda: msrl_compress.distill(mlp(6, 2), INPUTS, mlp(6, 3)), "the teacher's"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_lenet_example_keeps_its_accuracy(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    importlib.import_module("lenet").main(["--steps", "300", "--only", "quantize"])
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines()[2:]]
    sizes, accuracies = ([float(row[i].replace(",", "").strip(" %")) for row in rows] for i in (1, 3))
    assert len(rows) == 2 and sizes[1] < sizes[0] / 2 and min(accuracies) > 85


def test_units_are_removed_through_a_batch_normalisation_which_is_folded_away():
    statistics = {"gamma_init": 2.0, "beta_init": 0.5, "moving_mean_init": 0.25, "moving_var_init": 9.0}
    norm = nn.BatchNorm1d(3, **{name: ms.Tensor(np.float32([1, 2, 3]) * value) for name, value in statistics.items()})
    first = dense(np.eye(3, 6) * [[1], [0], [1]], [0, 4, 0], "relu")  # the second unit never varies
    original = nn.SequentialCell(first, norm, dense([[1, 2, 3]], [5]))
    small = msrl_compress.prune(original, INPUTS, by="units", amount=0.3, steps=0)
    assert [weight.shape for weight in small.get_parameters()] == [(2, 6), (2,), (1, 2), (1,)]
    np.testing.assert_allclose(outputs(small), outputs(original), rtol=1e-5)
