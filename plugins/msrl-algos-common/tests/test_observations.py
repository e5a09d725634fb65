import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_common.config import NeuralConfig, OffPolicyConfig
from msrl_algos_common.encoders import Encoder
from msrl_algos_common.layers import Layers
from msrl_algos_common.observations import Preprocess
from msrl_algos_common.pictures import picture_axes
from msrl_algos_common.statistics import Moments
from msrl_core import InputError
from msrl_core.environment import Space


def prepared(space, values, seen=None, config=NeuralConfig, **settings):
    prepare = Preprocess(space, config(**settings), keep=bool(settings.get("network")))
    for observe in prepare.observers([np.array(values if seen is None else seen, space.np_dtype)]):
        observe()
    prepare.publish()
    return prepare((Tensor(np.array(values, space.np_dtype)),))[0].asnumpy()


def test_categories_are_one_hot_from_their_start():
    assert prepared(Space((), np.int32, 5, 8), [6]).tolist() == [[0, 1, 0]]
    assert prepared(Space(2, np.int32, [-1, 0], [1, 3]), [[-1, 2]]).tolist() == [[1, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("shape", "stacked", "axes", "expected"),
    [
        ((9, 8, 3), False, (2, 0, 1), (3, 9, 8)),
        ((3, 9, 8), False, (0, 1, 2), (3, 9, 8)),
        ((9, 8), False, (0, 1), (1, 9, 8)),
        ((4, 9, 8), True, (0, 1, 2), (4, 9, 8)),
        ((2, 9, 8, 3), True, (0, 3, 1, 2), (6, 9, 8)),
        ((7, 7, 12), False, (2, 0, 1), (12, 7, 7)),
        ((12, 7, 7), False, (0, 1, 2), (12, 7, 7)),
        ((6, 7, 12), False, (2, 0, 1), (12, 6, 7)),
    ],
)
def test_pictures_have_channels_first(shape, stacked, axes, expected):
    space = Space(shape, np.uint8, 0, 255, discrete=False, stacked=stacked)
    image = space.sample(np.random.default_rng(0))
    result = prepared(space, [image], normalize_observations=False)[0]
    np.testing.assert_allclose(result, image.transpose(axes).reshape(expected) / 255, rtol=1e-6)


@pytest.mark.parametrize("shape", [(8, 8, 8), (10, 20, 12), (3, 3, 20), (2, 4, 4), (20, 6)])
def test_a_doubtful_or_tiny_picture_is_a_vector(shape):
    assert picture_axes(Space(shape, np.float32)) is None


def test_a_user_can_say_where_the_channels_are():
    assert picture_axes(Space((10, 20, 12), np.float32), "last") == (2, 0, 1)


@pytest.mark.parametrize("network", [None, "a user's"])
@pytest.mark.parametrize(
    ("dtype", "high", "unit", "floor"),
    [(np.uint8, 255, 1, 0), (np.int32, None, 1, 2**30), (np.float32, 1, 1e-9, 0), (np.float32, None, 4, 1e5)],
)
def test_a_grid_looks_the_same_in_any_type_bounds_and_units(dtype, high, unit, floor, network):
    codes = np.random.default_rng(0).integers(0, [10, 5, 2], (50, 7, 7, 3))
    centred = codes - codes.mean(0)
    expected = centred / centred.std((0, 1, 2))
    result = prepared(Space((7, 7, 3), dtype, 0, high, discrete=False), codes * unit + floor, network=network)
    np.testing.assert_allclose(result if network else result.transpose(0, 2, 3, 1), expected, atol=5e-3)


def test_rare_codes_stay_apart_and_a_cell_in_other_units_is_not_drowned():
    grids = np.zeros((400, 1, 6, 6))
    grids[:2, 0, 0, 0], grids[::2, 0, 5, 5] = [1000, 2000], 1e-3
    result = prepared(Space((1, 6, 6), np.float32), grids)
    assert result[:2, 0, 0, 0] == pytest.approx([5, 10], abs=0.05)
    assert result[:2, 0, 5, 5] == pytest.approx([1, -1])


@pytest.mark.parametrize("side", [8, 9, 45])
def test_the_last_pixel_of_a_picture_is_seen(side):
    pictures = np.zeros((2, 1, side, side), np.float32)
    pictures[1, 0, -1, -1] = 1
    blank, marked = Encoder(((1, side, side),), Layers(0, "relu", True))((Tensor(pictures),)).asnumpy()
    assert (blank != marked).any()


@pytest.mark.parametrize(("config", "expected"), [(NeuralConfig, [2, 10, 0]), (OffPolicyConfig, [1, 1, 0])])
def test_outliers_are_clipped_and_a_constant_feature_is_ignored(config, expected):
    result = prepared(Space(3, np.float32), [[7e-9, 99, 5]], [[1e-9, 0, 4], [5e-9, 2, 4]], config)
    np.testing.assert_allclose(result[0], expected, rtol=1e-5)


def test_moments_equal_numpys_even_far_from_zero():
    data, moments, rows = np.random.default_rng(0).normal(1e4, [1, 5], (50, 4, 2)), Moments(2), np.zeros((4, 2))
    observe = moments.observer(rows)
    for rows[...] in data:
        observe()
    np.testing.assert_allclose(moments.mean, data.mean((0, 1)))
    np.testing.assert_allclose(moments.inverse_deviation(), 1 / data.std((0, 1)))


def test_integers_without_a_bound_are_numbers_but_too_many_categories_are_refused():
    assert prepared(Space((), np.int32), [10, 30]).tolist() == [[-1], [1]]
    with pytest.raises(InputError, match="categories"):
        Preprocess(Space(2, np.int32, 0, 10**6), NeuralConfig())


def test_a_layer_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="GiB"):
        Layers(0, "relu", orthogonal=True).dense(10**6, 10**6)


@pytest.mark.parametrize("sizes", [(3, 7), (7, 3)])
def test_orthogonal_weights_have_the_gain_as_every_singular_value(sizes):
    weight = Layers(0, "relu", orthogonal=True).dense(*sizes, gain=0.5).weight.asnumpy()
    np.testing.assert_allclose(np.linalg.svd(weight, compute_uv=False), [0.5] * 3, rtol=1e-5)
