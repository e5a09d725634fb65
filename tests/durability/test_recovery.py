import errno
import json
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import msrl_core
from benchmarks.durability import kills
from msrl_core import InputError, Run
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import Match
from msrl_core.utils.callback import Callback

CONFIG = {
    "algorithm": "q-learning",
    "env": "msrl_core.testing.tasks:Match",
    "steps": 1000,
    "eval": {"every": 100},
    "checkpoint": {"every": 300},
}


@pytest.fixture(autouse=True)
def without_pictures(monkeypatch):
    monkeypatch.setattr("msrl_report.callback.Report.end", lambda *_: None)


class Crash(StopAt):
    """Fails in the middle of an iteration, where nothing can be saved."""

    def iteration_end(self, params):
        if params.total_steps >= self.steps:
            params.trainer.train_one_iteration = Mock(side_effect=SystemError)


def train(out, *callbacks, **overrides):
    return msrl_core.train(CONFIG, overrides, out=out, callbacks=callbacks, progress=False)


def crashed(out, steps, **overrides):
    with pytest.raises(SystemError):
        train(out, Crash(steps), **overrides)
    return Run(out)


def assert_same(run, straight):
    np.testing.assert_equal(run.episodes, straight.episodes)
    assert run.summary | {"train_seconds": 0} == straight.summary | {"train_seconds": 0}
    assert [best.steps for best in run.checkpoints.all("best")] == [straight.summary["best"]["steps"]]
    np.testing.assert_equal(
        run.checkpoints.find("last").read("policy"), straight.checkpoints.find("last").read("policy")
    )


def test_kills_at_random_moments_lose_nothing(tmp_path):
    assert kills.kill_and_resume(tmp_path, kills.TABULAR | {"steps": 20_000}, 5).total() == 5


def test_a_run_that_ended_before_its_first_checkpoint_starts_again(tmp_path, capsys):
    run = msrl_core.resume(crashed(tmp_path / "a", 200), progress=False)
    assert "starts again from step 0" in capsys.readouterr().err
    assert_same(run, train(tmp_path / "b"))


def test_seeds_that_ended_before_their_first_checkpoint_start_again(tmp_path):
    first, second = msrl_core.train_seeds(CONFIG, ["seeds=0..1"], out=tmp_path / "a", workers=1, progress=False)
    shutil.rmtree(first), shutil.rmtree(second)
    crashed(first, 200)
    second.checkpoints.folder.mkdir(parents=True)
    msrl_core.resume_seeds(tmp_path / "a", workers=1, progress=False)
    assert_same(first, train(tmp_path / "b"))
    assert second.summary["steps"] == 1000


def test_a_run_whose_checkpoints_were_removed_is_not_overwritten(tmp_path):
    shutil.rmtree(train(tmp_path).checkpoints.folder)
    with pytest.raises(InputError, match="have been removed"):
        msrl_core.resume(tmp_path)


def test_what_a_kill_leaves_before_the_config_does_not_block_a_retry(tmp_path):
    (tmp_path / "checkpoints").mkdir(), (tmp_path / ".lock").touch(), (tmp_path / ".draft").touch()
    with pytest.raises(InputError, match="Repeat the command"):
        msrl_core.resume(tmp_path)
    assert train(tmp_path).summary["steps"] == 1000


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text('{"steps": 900}')])
def test_resuming_repairs_the_summary_even_of_a_finished_run(tmp_path, harm):
    summary = train(tmp_path).summary
    harm(tmp_path / "summary.json")
    with pytest.raises(InputError, match="1,000 steps already"):
        msrl_core.resume(tmp_path)
    assert Run(tmp_path).summary == summary


def test_a_best_policy_newer_than_the_checkpoint_goes_with_the_logs(tmp_path):
    class Look(Callback):
        def begin(self, params):
            assert params.best["steps"] == Run(params.directory).checkpoints.find("best").steps == 300

    run = crashed(tmp_path / "a", 500)
    assert run.checkpoints.find("best").steps == 500
    assert_same(msrl_core.resume(run, callbacks=[Look()], progress=False), train(tmp_path / "b"))


def test_the_evaluation_at_a_stop_does_not_count_once_the_run_goes_on(tmp_path):
    class Lucky(Match):
        bonus = 0

        def reward(self, action):
            return super().reward(action) + Lucky.bonus

    class LuckyStop(StopAt):
        def iteration_end(self, params):
            super().iteration_end(params)
            Lucky.bonus = params.progress.stopped

    run = train(tmp_path / "a", LuckyStop(450), env=Lucky)
    assert run.summary["best"] == {"steps": 450, "metric": "mean_return", "score": 8}
    Lucky.bonus = 0
    assert_same(msrl_core.resume(run, {"env": Lucky}, progress=False), train(tmp_path / "b"))


@pytest.mark.parametrize(
    ("name", "content"),
    [("training.safetensors", "half"), ("checkpoint.json", "{"), ("checkpoint.json", '{"format_version": 1}')],
)
def test_the_offer_for_a_damaged_checkpoint_works(msrl, name, content):
    run = crashed("a", 700)
    damaged = run.checkpoints.find("last").path
    (damaged / name).write_text(content)
    status, _, errors = msrl("train --quiet --resume a")
    assert status == 2 and f"{damaged} is damaged" in errors
    assert "Remove that folder to fall back on step-000000000300" in errors
    assert msrl("eval a --checkpoint step-000000000300")[0] == 0
    shutil.rmtree(damaged)
    assert msrl("train --quiet --resume a")[0] == 0
    assert_same(run, train("b"))


def test_a_log_that_was_cut_short_is_named_and_stays_readable(tmp_path, capsys):
    os.truncate(crashed(tmp_path, 400).directory / "episodes.csv", 22)
    assert msrl_core.resume(tmp_path, progress=False).episodes["step"][0] == 304
    assert "episodes.csv is shorter" in capsys.readouterr().err


def test_a_disk_that_fills_at_any_write_gives_one_line_and_can_be_resumed(msrl, monkeypatch):
    """Each file of the run's own is synced, so failing each sync in turn reaches them all."""
    Path("config.json").write_text(json.dumps(CONFIG | {"steps": 400, "eval": {"every": 300}}))
    syncs = []
    monkeypatch.setattr(os, "fsync", syncs.append)
    assert msrl("train config.json --quiet --out straight")[0] == 0
    for failing in range(len(syncs)):
        room = iter(range(failing))

        def sync(_, room=room):
            if next(room, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", sync)
        status, _, errors = msrl(f"train config.json --quiet --out run{failing}")
        assert (status, errors.count("\n")) == (1, 1) and "No space left" in errors
        monkeypatch.setattr(os, "fsync", lambda _: None)
        begun = Path(f"run{failing}", "config.json").exists()
        msrl("train --quiet", *(["--resume"] if begun else ["config.json", "--out"]), f"run{failing}")
        assert_same(Run(f"run{failing}"), Run("straight"))


@pytest.mark.parametrize("limit", [200, 4500, 7000])
def test_a_write_that_the_system_cuts_short_gives_one_line(msrl, limit):
    resource = pytest.importorskip("resource")
    words = "train q-learning msrl_core.testing.tasks:Match steps=4000 checkpoint.every=300 --quiet --out"
    assert msrl(words, "straight")[0] == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        status, _, errors = msrl(words, "run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, errors.count("\n")) == (1, 1) and "File too large" in errors
    assert msrl(*((words, "run") if limit == 200 else ["train --quiet --resume run"]))[0] == 0
    assert_same(Run("run"), Run("straight"))
