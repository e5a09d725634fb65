import sys
from pathlib import Path

import pytest

from benchmarks.environments.__main__ import main
from benchmarks.environments.contestants.mappo import baseline_config
from benchmarks.environments.races import Runner
from benchmarks.speed.contestants.protocol import Job
from msrl_core.config.files import read_file
from msrl_envs_smac import standard_maps


def test_calibration_has_a_row_for_every_map(capsys):
    assert main(["calibration", "--battles", "1"]) == 0
    rows = [line.split("`")[1] for line in capsys.readouterr().out.splitlines() if "`" in line]
    assert rows == standard_maps()


@pytest.mark.parametrize("env", ["smac-sim:2s3z", "CartPole-v1", "gym:CartPole-v1"])
def test_a_contestant_counts_the_steps_of_all_copies(env):
    job = Job({"env": env, "copies": 3}, 0, limit=0)
    result = Runner(Path(sys.executable), "benchmarks.environments.contestants.stepping", job).run()
    assert result.steps == 3 * 50


def test_jaxmarl_gets_the_workloads_batches_or_refuses():
    config = read_file(Path(__file__).parents[1] / "mappo.toml")
    theirs = baseline_config(Job(config, 1))
    assert [theirs[key] for key in ("NUM_ENVS", "NUM_STEPS", "UPDATE_EPOCHS", "NUM_MINIBATCHES")] == [128, 128, 4, 4]
    config["algorithm"]["sequence"] = 16
    with pytest.raises(SystemExit, match="sequence = 128"):
        baseline_config(Job(config, 1))


@pytest.mark.parametrize(("line", "message"), [("pong", "no part"), ("mappo", "checkout"), ("--repeats 0", "positive")])
def test_bad_arguments_name_the_cause(capsys, line, message):
    with pytest.raises(SystemExit):
        main(line.split())
    assert message in capsys.readouterr().err
