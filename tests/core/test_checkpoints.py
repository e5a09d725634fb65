import json

import numpy as np
import pytest
import safetensors.numpy

from msrl_core import InputError, TrainingError, state
from msrl_core.state import Checkpoints


def parts(value):
    return {"policy": {"weights": np.full((2, 50), value, np.float32), "count": np.array(3), "none": np.zeros((0, 2))}}


@pytest.fixture
def checkpoints(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    for steps in (9, 10, 200):
        checkpoints.write("step", steps, parts(steps), keep=2)
    return checkpoints


def test_the_newest_are_kept_and_best_falls_back_to_last(checkpoints):
    assert [checkpoint.manifest["steps"] for checkpoint in checkpoints.all("step")] == [10, 200]
    np.testing.assert_equal(checkpoints.find("best").read("policy"), parts(200)["policy"])
    checkpoints.write("best", 5, parts(5), keep=1)
    assert [checkpoints.find(which).manifest["steps"] for which in ("best", "last", "step-000000000010")] == [
        5,
        200,
        10,
    ]


@pytest.mark.parametrize("name", ["policy.safetensors", "checkpoint.json"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:-3] + b"\xff" + data[-2:]]
)
def test_damage_is_named_and_the_previous_checkpoint_offered(checkpoints, name, damage):
    path = checkpoints.find("last").path / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"step-000000000200 is damaged.*step-000000000010"):
        checkpoints.find("last").read("policy")


def test_a_save_that_fails_halfway_leaves_the_earlier_ones(checkpoints, monkeypatch):
    def fill_the_disk(_, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(safetensors.numpy, "save_file", fill_the_disk)
    with pytest.raises(TrainingError, match="No space left"):
        checkpoints.write("step", 300, parts(300), keep=1)
    assert len(list(checkpoints.folder.iterdir())) == 2
    np.testing.assert_equal(checkpoints.find("last").read("policy"), parts(200)["policy"])


def test_weights_with_nan_never_replace_good_ones(checkpoints):
    with pytest.raises(TrainingError, match="weights holds NaN"):
        checkpoints.write("step", 300, parts(np.nan), keep=1)
    assert checkpoints.find("last").manifest["steps"] == 200


def test_a_newer_format_asks_for_an_upgrade(checkpoints):
    (checkpoints.find("last").path / "checkpoint.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade msrl"):
        checkpoints.find("last").read("policy")


def test_state_is_restored_in_place_and_never_broadcast():
    array, generator = np.arange(3.0), np.random.default_rng(1)
    live = {"nested": {"array": array}, "generator": generator, "absent": None}
    saved = {name: value.copy() for name, value in state.save(live).items()}
    array[...], draw = 0, generator.random()
    state.restore(live, saved)
    assert (array.tolist(), generator.random()) == ([0, 1, 2], draw)
    with pytest.raises(InputError, match="shape"):
        state.restore(live, saved | {"nested/array": np.zeros(1)})


def test_infinite_weights_are_saved_only_where_they_are_meant(checkpoints):
    with pytest.raises(TrainingError, match="weights holds infinity"):
        checkpoints.write("step", 300, parts(-np.inf), keep=1)
    checkpoints.write("step", 300, parts(-np.inf), keep=1, unbounded=["weights"])
    assert checkpoints.find("last").steps == 300


def test_a_checkpoint_at_the_same_step_replaces_the_old_one_even_across_a_kill(checkpoints):
    path = checkpoints.find("last").path
    path.rename(path.with_suffix(".replaced"))  # as a kill between the two renames leaves it
    np.testing.assert_equal(checkpoints.find("last").read("policy"), parts(200)["policy"])
    for value in (1, 2):
        checkpoints.write("step", 200, parts(value), keep=2)
        np.testing.assert_equal(checkpoints.find("last").read("policy"), parts(value)["policy"])
        assert len(list(checkpoints.folder.iterdir())) == 2


def test_a_key_that_the_manifest_lacks_is_named(checkpoints):
    with pytest.raises(InputError, match=r"is damaged: checkpoint\.json lacks 'updates'.*step-000000000010"):
        checkpoints.find("last").manifest["updates"]
