import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, TupleSpace
from msrl_core.environment.space import space_from_json


@pytest.mark.parametrize("shape", [6, [6], (6,)])
def test_a_shape_is_an_int_a_list_or_a_tuple_and_follows_the_batch_shape(shape):
    assert Space(shape, np.float32).shape == (6,)
    assert Space(shape, np.float32, batch_shape=2).shape == (2, 6)


def test_mindspore_types_go_both_ways():
    space = Space((6,), np.int32)
    assert str(space.ms_dtype) == "Int32"
    assert Space((6,), space.ms_dtype) == space


def test_integers_and_booleans_are_discrete_unless_told_otherwise():
    assert [Space((), dtype).is_discrete for dtype in (np.int32, np.bool_, np.float32)] == [True, True, False]
    assert not Space((8, 8), np.uint8, discrete=False).is_discrete


def test_bounds_have_the_feature_shape_and_default_to_the_limits_of_the_type():
    np.testing.assert_equal(Space(2, np.int32, 1, [3, 4], batch_shape=5).boundary, ([1, 1], [3, 4]))
    assert Space((), np.bool_).boundary == (0, 2)
    assert Space((), np.int8).boundary == (-128, 127)
    assert Space((), np.float32).high == np.finfo(np.float32).max


def test_bounds_do_not_follow_the_array_they_came_from():
    high = np.ones(2, np.float32)
    space = Space(2, np.float32, 0, high)
    high[:] = 9
    assert space.high.tolist() == [1, 1]


def test_num_values_counts_categories_or_the_last_axis():
    assert Space(2, np.int32, [1, 0], [4, 5]).num_values == 15
    assert Space((2, 7), np.float32).num_values == 7


def test_high_is_exclusive_only_when_discrete():
    for discrete, values in ((True, {2, 3}), (False, {2, 3, 4})):
        space = Space(200, np.int32, 2, 4, discrete=discrete)
        assert set(space.sample(np.random.default_rng(0))) == values
        assert space.contains(np.full(200, 4)) != discrete


@pytest.mark.parametrize("value", [[0.5], [np.nan], [-1], [[1]], 1])
def test_a_discrete_space_holds_only_whole_numbers_of_its_shape(value):
    assert not Space(1, np.int32, 0, 3).contains(value)


def test_samples_are_uniform_and_follow_the_seed():
    space = Space(4000, np.float32, 2, 6)
    space.seed(0)
    sample = space.sample()
    np.testing.assert_allclose(np.quantile(sample, [0, 0.25, 0.75, 1]), [2, 3, 5, 6], atol=0.15)
    space.seed(0)
    np.testing.assert_equal(space.sample(), sample)


def test_infinite_and_default_bounds_are_not_bounded():
    assert Space(2, np.float32, -1, 1).is_bounded
    assert not Space(2, np.float32, -1, [1, np.inf]).is_bounded
    assert not Space(2, np.float32).is_bounded


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (((), np.int32, 3, 3), {}, "holds no value"),
        (((), np.float32, 0, np.nan), {}, "holds no value"),
        ((2, np.float32, [0, 0, 0], 1), {}, "cannot bound"),
        (((), np.int32, 0, np.inf), {}, "cannot bound"),
        (((), np.uint8, 0, 257), {}, "wider type"),
        (((), np.uint8, -1, 3), {}, "wider type"),
        (((), np.float32, 0, 3), {"discrete": True}, "np.int32"),
    ],
)
def test_an_impossible_space_is_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        Space(*arguments, **options)


def test_leaves_follow_the_space_and_ignore_other_keys():
    space = DictSpace({"b": Space((), np.int32), "a": TupleSpace([Space((), np.int32)] * 2)})
    assert space.leaves({"a": (2, 3), "other": 9, "b": 1}) == (1, 2, 3)
    with pytest.raises(InputError, match="no part 'a'"):
        space.leaves({"b": 1})


@st.composite
def leaves(draw):
    shape, batch = (draw(st.lists(st.integers(1, 3), max_size=rank)) for rank in (2, 1))
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int32, np.int64, np.uint8, np.bool_]))
    if dtype in (np.float32, np.float64):
        mixed = np.resize([0.7, np.inf], shape)
        low, high = draw(st.sampled_from([(None, None), (-np.inf, np.inf), (0.1, 0.3), (0.1, mixed)]))
        return Space(shape, dtype, low, high, batch)
    low, high = (None, None) if dtype == np.bool_ else draw(st.sampled_from([(None, None), (2, 5)]))
    return Space(shape, dtype, low, high, batch, discrete=draw(st.booleans()))


def composites(parts):
    return st.lists(parts, min_size=1, max_size=3).map(TupleSpace) | st.dictionaries(
        st.sampled_from("abc"), parts, min_size=1
    ).map(DictSpace)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.recursive(leaves(), composites, max_leaves=4))
def test_any_space_holds_its_samples_and_survives_strict_json(space):
    sample = space.sample(np.random.default_rng(0))
    for leaf_space, leaf, batch in zip(
        space.leaf_spaces, space.leaves(sample), space.leaves(space.zeros(5)), strict=True
    ):
        assert leaf_space.contains(leaf)
        assert leaf.dtype == batch.dtype == leaf_space.np_dtype
        assert batch.shape == (5, *leaf.shape)
    assert space_from_json(json.loads(json.dumps(space.to_json(), allow_nan=False))) == space


def test_scores_are_laid_out_like_a_mask():
    space = Space(2, np.int32, [5, -1], [7, 2], batch_shape=2)
    scores = np.array([[1, 2, 9, 0, 3], [4, 3, 0, 1, 2]])
    assert space.starts.tolist() == [0, 2]
    assert [part.tolist() for part in space.by_feature(scores[0])] == [[1, 2], [9, 0, 3]]
    assert space.best(scores).tolist() == [[6, -1], [5, 1]]
    assert Space((), np.int32, 0, 5).best(scores[0]) == 2


def test_other_leading_axes_change_nothing_else():
    def frames(batch):
        return Space((4, 2), np.uint8, 1, 9, batch, discrete=False, stacked=True)

    assert frames(3).with_batch((2, 5)) == frames((2, 5))
    assert frames(3).with_batch(()) == frames(None)


def test_a_large_space_is_short_in_messages_and_whole_in_its_repr():
    grid = Space((30, 30), np.float32, 0, np.arange(1, 901).reshape(30, 30))
    assert str(grid) == "Space(continuous, shape=(30, 30), float32, low=0., high=[  1.   2. ... 899. 900.])"
    sensors = DictSpace(dict.fromkeys("abcdefgh", grid))
    assert str(sensors) == "DictSpace(['a', 'b', 'c', 'd', 'e', 'f', ...])"
    assert repr(sensors).count("shape") == 8
