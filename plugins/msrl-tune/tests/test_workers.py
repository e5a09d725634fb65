import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import tomli_w

from msrl_core import InputError, TrainingError
from msrl_runs.config.files import read_file
from msrl_tune import resume, tune
from msrl_tune.plan import Plan

pytestmark = pytest.mark.usefixtures("no_figures")


def test_workers_start_once_and_one_that_dies_fails_its_own_trial_only(dial, rows, tmp_path):
    (pids := tmp_path / "pids").mkdir()
    config = dial({"fault": ["die", *"abcdefg"]}, search="grid", prune=False)
    result = tune(config, {"env.pids": str(pids)}, out="s", workers=2)
    assert result.trials == {"complete": 7, "pruned": 0, "failed": 1}
    assert [row["env.fault"] for row in rows("s") if "died with status -9" in row["error"]] == ["die"]
    used = {int(path.name) for path in pids.iterdir()}
    assert len(used) in (2, 3)
    assert not any(map(psutil.pid_exists, used))


def test_a_killed_study_leaves_no_process_and_resumes_with_the_trial_that_was_running(dial, rows, here, tmp_path):
    (hold := tmp_path / "hold").touch()
    config = dial({"x": [3, 0, 1, 2, 4]}, search="grid", prune=False)
    config["env"] = {"type": "dials:Dial", "hold_while": str(hold)}
    Path("c.toml").write_text(tomli_w.dumps(config))
    order = [point["env.x"] for point in Plan.read(config).grid]
    assert 0 < order.index("3") < 4
    command = [sys.executable, "-m", "msrl_core", "tune", "c.toml", "--out=s", "--workers=1"]
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as process:
        try:
            assert any(f"{order.index('3')} of 5 trials" in line for line in process.stderr)
            with pytest.raises(InputError, match="Another process"):
                resume("s")
            workers = psutil.Process(process.pid).children()
        finally:
            process.kill()
            process.wait()
            hold.unlink()
        process.stderr.read()  # It ends once the worker, which shares the pipe, has left.
    assert len(workers) == 1
    assert resume("s").settings == {"env.x": 3}
    assert [(row["env.x"], row["state"]) for row in rows("s")] == [(x, "complete") for x in order]


def test_trials_run_on_a_deployment_and_a_lost_one_fails_no_trial(dial, monkeypatch):
    import dials

    config = dial({"x": [1, 2, 3, 4]}, search="grid") | {"deploy": {"type": "dials:Cluster", "worker_num": 1}}
    with pytest.raises(InputError, match="worker_num"):
        tune(config, workers=2)
    monkeypatch.setattr(dials.Cluster, "calls_left", 3)
    with pytest.raises(TrainingError, match="can be resumed"):
        tune(config, out="s")
    dials.Cluster.calls_left = 100
    result = resume("s")
    assert (result.trials, result.score) == ({"complete": 4, "pruned": 0, "failed": 0}, 0)
    assert dials.Cluster.calls_left == 100 - 1 - 2 - 2  # a rehearsal, two trials, two fresh runs
    assert "deploy" not in read_file(result.config)


def test_a_class_that_only_this_process_has_is_tuned_here_and_nothing_else_is_written(dial):
    import dials

    class Local(dials.Dial):
        pass

    assert tune(dial({"x": [1, 3]}, search="grid") | {"env": Local}, out="s").settings == {"env.x": 3}
    assert [path.name for path in Path().iterdir()] == ["s"]
