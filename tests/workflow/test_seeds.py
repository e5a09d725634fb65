import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import msrl_core
from msrl_core import InputError, Run
from msrl_runs.config.settings import read_run

WALK = {"algorithm": "sarsa", "env": "walks:Walk", "steps": 500}


def outcome(run):
    """All that a run leaves but its timings."""
    run = Run(run)
    checksums = run.checkpoints.find("last").manifest["parts"]
    return run.config, (run.directory / "episodes.csv").read_text(), checksums, run.summary["best"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("source", "overrides", "seeds"),
    [
        ({"seed": 0}, ["seeds=2..4"], (2, 3, 4)),
        ({}, ["seeds=[5, 1]"], (5, 1)),
        ({"seeds": "7..7"}, [], (7,)),
        ({"seeds": range(2)}, [], (0, 1)),
        ({"seeds": "0..4"}, ["seed=3"], None),
    ],
)
def test_ways_to_give_seeds(source, overrides, seeds):
    assert read_run(source, overrides)["seeds"] == seeds


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("seeds=4..0", "rising range"),
        ("seeds=5", "write seed=N"),
        ("seeds=[]", "rising range"),
        ("seeds=0..99999999", "at most 10,000"),
        ("seeds=[1,1]", "only once"),
        ("seeds=[-1]", "at least 0"),
        ("seeds=0..1 seed=1", "Keep one"),
        ("seeds=0..1 algorithm.gama=1", "Did you mean 'gamma'"),
        ("seeds=0..1 env.kwargs.sise=1", "Cannot build"),
        ("seeds=0..1 init_from=nowhere", "not a run"),
        ("seeds=0..1 callbacks=[nothing]", "no callback"),
        ("seeds=0..1 --out walks.py", "never overwritten"),
        ("--workers 2", "one run"),
    ],
)
def test_bad_input_starts_nothing(msrl, tasks, monkeypatch, words, message):
    monkeypatch.delattr(subprocess, "Popen")
    assert message in msrl(f"train sarsa walks:Walk {words}", 2).err
    assert not Path("runs").exists()


def test_train_points_to_train_seeds(tasks):
    with pytest.raises(InputError, match="train_seeds"):
        msrl_core.train(WALK, ["seeds=0..1"])


def test_each_seed_is_the_run_of_its_own_command(msrl):
    words = "train ppo CartPole-v1 steps=2048 eval.every=0"
    msrl(f"{words} seeds=0..2 --workers 2 --out group")  # one worker takes a second run
    msrl(f"{words} seed=2 --out alone")
    assert outcome("group/seed-2") == outcome("alone") != outcome("group/seed-1")


def test_eval_scores_each_run_of_a_folder(msrl):
    msrl("train sarsa FrozenLake-v1 steps=50000 eval.every=0 seeds=0..2 --workers 1 --out group")
    scores = json.loads(msrl("eval group --json").out)
    assert scores["runs"]["seed-2"] == json.loads(msrl("eval group/seed-2 --json").out)
    assert scores["mean_return"] == pytest.approx(sum(run["mean_return"] for run in scores["runs"].values()) / 3)
    assert "such as group/seed-0" in msrl("eval group --video out.gif", 2).err


def test_a_seed_that_fails_or_dies_leaves_the_others(msrl, tasks):
    done = msrl("train sarsa walks:Walk steps=500 seeds=10..14 callbacks=[walks:Sabotage] --workers 2 --out group", 1)
    assert "2 of 5 seeds failed: seed-11, seed-12" in done.err
    assert "a fault of the user's" in done.err and "died with status 3" in done.err
    assert [Run(f"group/seed-{seed}").summary["steps"] for seed in (10, 13, 14)] == [500] * 3
    processes = {path.read_text() for path in Path("group").glob("*/process")}
    assert len(processes) <= 3 and all(text.endswith(" 1") and text != f"{os.getpid()} 1" for text in processes)
    assert "over 3 runs" in msrl("eval group").out


def test_a_script_needs_no_guard_and_may_register_its_own_environment(tasks):
    Path("script.py").write_text(
        "import gymnasium, msrl_core\n"
        "gymnasium.register('Mine-v0', 'walks:Walk')\n"
        f"print(len(msrl_core.train_seeds({WALK}, ['env=Mine-v0', 'seeds=0..1'], workers=2)))"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout == "2\n", done.stderr
    assert done.stderr.count("one after another") == 1


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_ending_the_command_saves_every_run_and_leaves_no_worker(msrl, tasks, number):
    words = "train sarsa walks:Walk steps=1e9 eval.every=0 seeds=0..2 --workers 2 --out group".split()  # noqa: SIM905
    command = psutil.Popen([sys.executable, "-m", "msrl_core", *words], start_new_session=True)
    try:
        wait_until(lambda: len(list(Path("group").glob("*/episodes.csv"))) == 2)
        workers = command.children()
        os.killpg(command.pid, number)
        assert command.wait(120) == (1 if number == signal.SIGINT else -number)
    finally:
        if command.is_running():
            command.kill()
    assert len(workers) == 2
    if number != signal.SIGINT:
        wait_until(lambda: len(list(Path("group").glob("*/curve.png"))) == 2)
        return
    assert not any(worker.is_running() for worker in workers)
    total = max(Run(f"group/seed-{seed}").summary["steps"] for seed in (0, 1)) + 100
    msrl(f"train --resume group steps={total} --workers 1")
    assert [Run(f"group/seed-{seed}").summary["steps"] for seed in range(3)] == [total] * 3
    assert "used its budget" in msrl("train --resume group", 2).err
