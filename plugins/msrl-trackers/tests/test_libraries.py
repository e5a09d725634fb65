"""With the real libraries, which `tox -e trackers` installs."""

import json
import struct

import pytest

import msrl_core
from msrl_core import InputError


def wandb_records(path):
    """Read W&B's file: a header of 7 bytes, then LevelDB's log of Record messages in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, message = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) < 7:
            at += left
        _, size, kind = struct.unpack_from("<IHB", data, at)
        message, at = message + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole message, or its last part
            yield Record.FromString(message)
            message = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_mlflow_has_the_settings_and_every_row_in_one_run_after_a_resume_elsewhere(train, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    run = train(named=[{"type": "mlflow", "experiment": "lakes", "tags": {"team": "a"}}])
    monkeypatch.chdir(run.path)
    msrl_core.resume(run, {"steps": 3000}, progress=False)
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    [tracked] = client.search_runs([client.get_experiment_by_name("lakes").experiment_id])
    assert (tracked.info.run_name, tracked.info.status) == ("lake", "FINISHED")
    params, tags = tracked.data.params, tracked.data.tags
    assert (params["algorithm.type"], params["steps"], params["eval.every"]) == ("q-learning", "2000", "500")
    assert (tags["resumed.steps"], tags["team"]) == ("3000", "a")
    for name in ("eval/mean_return", "episode/length"):
        history = sorted((each.step, each.value) for each in client.get_metric_history(tracked.info.run_id, name))
        assert run.metrics[name].tolist() == [pytest.approx(list(row)) for row in history]
    assert tracked.data.metrics["best/score"] == run.summary["best"]["score"]
    assert mlflow.active_run() is None


def test_a_store_that_mlflow_refuses_is_reported_before_training(train):
    pytest.importorskip("mlflow")
    with pytest.raises(InputError, match="mlflow could not begin"):
        train(named=[{"type": "mlflow", "tracking_uri": "nonsense://"}])


def test_wandb_has_the_settings_and_every_row_under_one_id_after_a_resume(train):
    wandb = pytest.importorskip("wandb")
    run = train(named=[{"type": "wandb", "project": "lakes", "tags": ["a"]}])
    msrl_core.resume(run, {"steps": 3000}, progress=False)
    assert wandb.run is None
    wandb.teardown()
    records = [each for path in sorted(run.path.glob("wandb/offline-run-*/*.wandb")) for each in wandb_records(path)]
    starts = [record.run for record in records if record.HasField("run")]
    assert len({(start.run_id, start.project, start.display_name) for start in starts}) == 1
    assert (starts[0].project, starts[0].display_name, starts[0].tags) == ("lakes", "lake", ["a"])
    configs = [as_dict(start.config.update) for start in starts]
    assert (configs[0]["algorithm"]["type"], configs[0]["steps"], configs[-1]["steps"]) == ("q-learning", 2000, 3000)
    rows = [as_dict(record.history.item) for record in records if record.HasField("history")]
    history = [[row["_step"], row["eval/mean_return"]] for row in rows if "eval/mean_return" in row]
    assert run.metrics["eval/mean_return"].tolist() == [pytest.approx(row) for row in history]
