import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, Spaces, TupleSpace, packed

SITE = DictSpace({
    "power": Space(2, np.float32, 0, 60_000),
    "mode": Space((), np.int32, 1, 4),
    "valves": TupleSpace([Space(2, np.int32, 0, [2, 3]), Space((), np.float32, -1, 1)]),
})  # fmt: skip

shapes = st.lists(st.integers(1, 3), max_size=2)
leaves = shapes.map(lambda shape: Space(shape, np.int32, -2, 3)) | shapes.map(lambda s: Space(s, np.float32, 5, 9))
trees = st.recursive(
    leaves,
    lambda inner: st.lists(inner, min_size=1, max_size=3).flatmap(
        lambda parts: st.sampled_from([TupleSpace(parts), DictSpace(dict(zip("zab", parts, strict=False)))])
    ),
    max_leaves=5,
)


def test_discrete_features_come_first():
    space = packed(SITE)
    row = space.pack({"power": [10.0, 20.0], "mode": 3, "valves": ([1, 2], 0.5)})
    assert row.tolist() == [3, 1, 2, 10, 20, 0.5]
    assert space.is_mixed and space.sizes == (3, 2, 3)
    assert space.contains(row) and not space.contains(row - [0.5, 0, 0, 0, 0, 0])
    np.testing.assert_equal(space.unpack(row), {"power": [10, 20], "mode": 3, "valves": ([1, 2], 0.5)})
    assert type(space.unpack(row)["mode"]) is int


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(trees, min_size=1, max_size=2).map(TupleSpace), st.sampled_from([(), (2,)]))
def test_any_tree_survives_packing_and_storing(tree, agents):
    tree, generator = tree.with_batch(agents), np.random.default_rng(0)
    space, values = packed(tree), [tree.sample(generator) for _ in range(3)]
    rows = np.stack([space.pack(value) for value in values]).astype(space.np_dtype)
    assert rows.shape == (3, *space.shape) and all(map(space.contains, rows))
    np.testing.assert_equal(space.unpack_rows(rows), values)
    np.testing.assert_equal(space.pack(space.unpack(rows)), rows)
    assert tree.contains(space.unpack(space.sample(generator)))
    assert Spaces.from_json(Spaces(tree, tree).to_json()).action.columns == space.columns


def test_a_mask_may_name_only_some_parts():
    space = packed(SITE)
    assert space.flat_mask({"mode": [0, 1, 0], "power": None}).tolist() == [0, 1, 0, 1, 1, 1, 1, 1]
    mask = space.flat_mask({"mode": [0, 1, 0], "valves": (([0, 1], [1, 0, 0]), None)})
    assert space.sample(mask=np.tile(mask, (5, 1)))[:, :3].tolist() == [[2, 1, 0]] * 5


@pytest.mark.parametrize(
    ("mask", "message"),
    [({"mod": [1, 1, 1]}, "part 'mod'"), ({"mode": [1, 1]}, "needs 3"), ({"power": [1]}, "takes none")],
)
def test_a_wrong_mask_names_the_part(mask, message):
    with pytest.raises(InputError, match=message):
        packed(SITE).flat_mask(mask)


def test_actions_without_a_part_are_refused():
    with pytest.raises(InputError, match="at least one part"):
        packed(TupleSpace([]))
