from pathlib import Path

import pytest

from benchmarks.environments.__main__ import main
from benchmarks.environments.classic import twins
from benchmarks.environments.contestants import battles, stepping
from benchmarks.environments.contestants.mappo import baseline_config
from benchmarks.speed.contestants.protocol import Clock, Job
from msrl_envs_smac import standard_maps
from msrl_runs.config.files import read_file


def test_calibration_has_a_row_for_every_map(capsys):
    assert main(["calibration", "--battles", "1"]) == 0
    rows = [line.split("`")[1] for line in capsys.readouterr().out.splitlines() if "`" in line]
    assert rows == standard_maps()


def test_the_simulator_counts_the_steps_of_all_copies():
    job = Job({"env": "smac-sim:2s3z", "copies": 3}, 0, limit=0)
    battles.play(job, clock := Clock(0, settling=0))
    assert clock.end[:2] == (6, 2)


@pytest.mark.parametrize("contestant", ["msrl", "msrl, checked", "Gymnasium"])
def test_every_twin_is_stepped_with_legal_actions(contestant):
    assert len(twins()) == 9
    for name in twins():
        stepping.play(Job({"env": name, "copies": 3, "contestant": contestant}, 0), clock := Clock(0, settling=0))
        assert clock.end[:2] == (6, 2)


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
