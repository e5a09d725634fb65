import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_common.layers import Layers
from msrl_algos_common.observations import Prepare
from msrl_core import InputError
from msrl_core.environment import Space


def prepared(space, value, prepare=None):
    return (prepare or Prepare(space, False))((Tensor(np.array([value], space.np_dtype)),))[0].asnumpy()[0]


def test_categories_are_one_hot_from_their_start():
    assert prepared(Space((), np.int32, 5, 8), 6).tolist() == [0, 1, 0]
    assert prepared(Space(2, np.int32, [-1, 0], [1, 3]), [-1, 2]).tolist() == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("shape", "stacked", "axes", "expected"),
    [
        ((9, 8, 3), False, (2, 0, 1), (3, 9, 8)),
        ((3, 9, 8), False, (0, 1, 2), (3, 9, 8)),
        ((9, 8), False, (0, 1), (1, 9, 8)),
        ((4, 9, 8), True, (0, 1, 2), (4, 9, 8)),
        ((2, 9, 8, 3), True, (0, 3, 1, 2), (6, 9, 8)),
    ],
)
def test_images_have_channels_first_and_run_from_0_to_1(shape, stacked, axes, expected):
    space = Space(shape, np.uint8, 0, 255, discrete=False, stacked=stacked)
    image = space.sample(np.random.default_rng(0))
    np.testing.assert_allclose(prepared(space, image), image.transpose(axes).reshape(expected) / 255, rtol=1e-6)


def test_statistics_apply_only_once_published_and_are_clipped():
    space = Space(2, np.float32)
    prepare = Prepare(space, True)
    prepare.moments[0].observer(np.array([[1, 0], [5, 2]], np.float32))()
    assert prepared(space, [7, 3], prepare).tolist() == [7, 3]
    prepare.publish()
    np.testing.assert_allclose(prepared(space, [7, 99], prepare), [2, 10], rtol=1e-3)


def test_an_unbounded_integer_observation_is_refused():
    with pytest.raises(InputError, match="categories"):
        Prepare(Space(2, np.int32), False)


def test_a_layer_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="GiB"):
        Layers(0, "relu", orthogonal=True).dense(10**6, 10**6)


@pytest.mark.parametrize("sizes", [(3, 7), (7, 3)])
def test_orthogonal_weights_have_the_gain_as_every_singular_value(sizes):
    weight = Layers(0, "relu", orthogonal=True).dense(*sizes, gain=0.5).weight.asnumpy()
    np.testing.assert_allclose(np.linalg.svd(weight, compute_uv=False), [0.5] * 3, rtol=1e-5)
