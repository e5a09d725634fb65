import json
import sys

import attrs
import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces as gym_spaces
from minari.data_collector import EpisodeBuffer

from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, Spaces, TupleSpace
from msrl_data import read_data, write_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SPACES = Spaces(
    DictSpace({"hour": Space((), np.int32, 1, 25), "grid": Space((2, 3), np.float32, -9, 9)}),
    TupleSpace([Space((), np.int32, 0, 3), Space(2, np.float32, -1, 1)]),
    mask=Space(3, np.bool_),
)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def logged(spaces=SPACES, finals=True):
    """Two episodes of 3 and 2 steps, of which the first terminates."""
    random = np.random.default_rng(0)

    def sample(space):
        return space.assemble(np.stack([leaf.sample(random) for _ in range(5)]) for leaf in space.leaf_spaces)

    arrays = {
        "observation": sample(spaces.observation),
        "action": sample(getattr(spaces.action, "tree", spaces.action)),
        "reward": random.random(5),
    }
    arrays |= {"episode": [0, 0, 0, 1, 1], "terminated": [0, 0, 1, 0, 0]}
    data = read_data(arrays | ({"mask": np.ones((5, 3))} if spaces.mask else {}), spaces)
    return data.take(data.rows(), data.lengths, np.array([1, 0])) if finals else data


def test_minari_reads_what_is_written(tmp_path):
    data = logged()
    write_data(data, tmp_path / "site/first-v0")
    theirs = minari.load_dataset("site/first-v0")
    first, second = theirs.iterate_episodes()
    assert (theirs.total_steps, theirs.spec.version) == (5, 0)
    assert theirs.observation_space["hour"] == gym_spaces.Discrete(24, start=1)
    assert theirs.action_space == gym_spaces.Tuple([gym_spaces.Discrete(3), gym_spaces.Box(-1, 1, (2,))])
    np.testing.assert_array_equal(second.observations["grid"], data.observations[1][[3, 4, 0]])
    np.testing.assert_array_equal(second.actions[1], data.action_parts[1][3:])
    np.testing.assert_array_equal(first.rewards, data.rewards[:3])
    assert (first.terminations.tolist(), first.truncations.tolist()) == ([0, 0, 1], [0, 0, 0])
    assert (second.terminations.tolist(), second.truncations.tolist()) == ([0, 0], [0, 1])
    assert first.infos["action_mask"].shape == (4, 3)


@pytest.mark.parametrize("shape", [(32, 32), (32, 32, 3), (32, 32, 1), (4, 32, 32)])
def test_images_lose_nothing_in_either_reader(tmp_path, shape):
    data = logged(Spaces(Space(shape, np.uint8, 0, 255, discrete=False), Space((), np.int32, 0, 2)))
    write_data(data, tmp_path / "pictures-v0")
    np.testing.assert_array_equal(
        minari.load_dataset("pictures-v0")[0].observations, data.observations[0][[0, 1, 2, 1]]
    )
    assert read_data(tmp_path / "pictures-v0").fingerprint == data.fingerprint


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_what_minari_writes_is_read(data_format):
    observations = {
        "x": np.arange(6.0).reshape(3, 2),
        "action_mask": np.array([[0, 1], [1, 1], [1, 0]], np.int8),
        "picture": np.full((3, 32, 32, 3), 128, np.uint8),
        "mission": ["go", "go", "stop"],
    }
    outcome = {"rewards": [1, 0.5], "terminations": [False, False], "truncations": [False, True]}
    episode = EpisodeBuffer(observations=observations, actions=(np.array([1, 0]),), **outcome)
    parts = {"x": gym_spaces.Box(0, 9, (2,), np.float64), "action_mask": gym_spaces.MultiBinary(2)}
    parts |= {"picture": gym_spaces.Box(0, 255, (32, 32, 3), np.uint8), "mission": gym_spaces.Text(9)}
    spaces = {"observation_space": gym_spaces.Dict(parts), "action_space": gym_spaces.Tuple([gym_spaces.Discrete(2)])}
    minari.create_dataset_from_buffers("theirs-v0", [episode, episode], **spaces, data_format=data_format)
    data = read_data("theirs-v0")
    seen, after = data.spaces.observation.assemble(iter(data.observations)), data.next_rows(data.transitions())
    assert seen["x"][after].tolist() == 2 * [[2, 3], [4, 5]]
    assert data.masks[after].tolist() == 2 * [[True, True], [True, False]]
    assert (seen["picture"] == 128).all()
    assert (seen["mission"][0] == seen["mission"][1]).all() and (seen["mission"][1] != seen["mission"][-1]).any()
    assert (data.action_parts[0].tolist(), data.returns().tolist(), data.terminated.any()) == (
        [1, 0, 1, 0],
        [1.5, 1.5],
        False,
    )


def test_the_environment_in_the_metadata_is_never_imported(tmp_path, monkeypatch):
    data = logged(Spaces(Space(2, np.float32), Space((), np.int32, 0, 2)))
    write_data(data, tmp_path / "set")
    (tmp_path / "named_by_metadata.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    spec = gymnasium.envs.registration.EnvSpec("Named-v0", "named_by_metadata:Env").to_json()
    (tmp_path / "set/data/metadata.json").write_text(json.dumps({"total_episodes": 2, "env_spec": spec}))
    with pytest.raises(InputError, match="does not state its spaces"):
        read_data(tmp_path / "set")
    assert read_data(tmp_path / "set", data.spaces).fingerprint == data.fingerprint
    assert "named_by_metadata" not in sys.modules


@pytest.mark.parametrize("name", ["set", "set.csv", "set.parquet"])
def test_a_data_set_is_read_back_as_it_was_written_and_is_never_written_over(tmp_path, name):
    data = attrs.evolve(logged(finals=False), rewards=None)
    write_data(data, tmp_path / name)
    with pytest.raises(InputError, match="already exists"):
        write_data(logged(), tmp_path / name)
    assert read_data(tmp_path / name, SPACES).fingerprint == data.fingerprint


def test_a_table_keeps_the_form_of_its_parts_without_an_environment(tmp_path):
    write_data(logged(attrs.evolve(SPACES, mask=None)), tmp_path / "set.csv")
    spaces = read_data(tmp_path / "set.csv").spaces
    assert spaces.observation["grid"].shape == (2, 3)
    assert [(leaf.shape, leaf.is_discrete) for leaf in spaces.action.tree.leaf_spaces] == [((), True), ((2,), False)]


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(TypeError):
        write_data(logged(), tmp_path / "set", {"note": object()})
    assert not list(tmp_path.iterdir())


def test_damage_and_other_spaces_are_named(tmp_path):
    data = logged()
    data.actions[4, 2] = 7
    write_data(data, tmp_path / "set")
    with pytest.raises(InputError, match=r"step 1 of episode 1, where action.1\[1\] is 7"):
        read_data(tmp_path / "set")
    with pytest.raises(InputError, match=r"observations of .* do not fit"):
        read_data(tmp_path / "set", Spaces(Space(7, np.float32), SPACES.action))
    file = tmp_path / "set/data/main_data.hdf5"
    file.write_bytes(file.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"Cannot read .* as a Minari data set"):
        read_data(tmp_path / "set")
