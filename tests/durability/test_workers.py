import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import attrs
import numpy as np
import psutil
import pytest

import msrl_core
from msrl_core import InputError, Run, TrainingError
from msrl_core.environment import MultiEnvironmentWrapper
from msrl_core.environment.build import build_environment
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import Match
from msrl_deploy_local import environments


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = psutil.Process().children()
    yield
    assert psutil.Process().children() == before


def play(env, steps):
    """Return all that each step shows, taking the first legal action."""
    seen = []
    for _ in range(steps):
        step = env.step(env.result.mask.argmax(1) + 5)
        heavy = set().union(*(info.pop("heavy") for info in step.info))
        assert not (heavy and env.envs == []), "a worker has imported MindSpore or Numba"
        fields = attrs.asdict(step, recurse=False)
        seen.append({name: repr(value) for name, value in fields.items()} | {"frame": env.render().tolist()})
        seen.append(env.render_final().tolist() if step.done[0] else None)
    return seen


@pytest.mark.parametrize(("number", "num_proc", "sent"), [(5, 3, False), (2, 2, True)])
def test_any_split_steps_saves_and_renders_as_one_process_does(frail, number, num_proc, sent):
    section = {"type": frail.Rich, "number": number, "params": {"seed": 3}}
    here = build_environment(section)
    if sent:
        there = MultiEnvironmentWrapper([frail.Rich({"seed": 3}, i) for i in range(number)], num_proc)
    else:
        there = build_environment(section | {"num_parallel": num_proc})
    with closing(there):
        assert there.spaces == here.spaces
        for env in (here, there):
            env.reset(), env.render()
        assert play(there, 9) == play(here, 9)
        saved = {name: array.copy() for name, array in here.save_state().items()}
        np.testing.assert_equal(there.save_state(), saved)
        for env in (here, there):
            env.seed(8), env.reset()
        assert play(there, 9) == play(here, 9)
        for env in (here, there):
            env.restore_state(saved)
        assert play(there, 9) == play(here, 9)


def test_a_gymnasium_class_resumes_bit_for_bit_with_any_number_of_workers(frail):
    env = {"type": "frail:Shop", "number": 3, "max_episode_steps": 7}
    config = {"algorithm": "q-learning", "env": env, "steps": 600, "eval": {"every": 0}}
    straight = msrl_core.train(config, out="a", progress=False)
    run = msrl_core.train(config, ["env.num_proc=2"], out="b", callbacks=[StopAt(303)], progress=False)
    msrl_core.resume(run, ["env.num_proc=1"], progress=False)
    np.testing.assert_equal(run.episodes, straight.episodes)
    for part in ("policy", "training"):
        np.testing.assert_equal(run.checkpoints.find("last").read(part), straight.checkpoints.find("last").read(part))


@pytest.mark.parametrize(
    ("fault", "num_proc", "error", "message"),
    [
        ("raise", 1, ZeroDivisionError, "the simulator broke"),
        ("raise", 2, TrainingError, r'(?s)worker 1 \(copy 1\): .*frail.py", line \d+, in step.*simulator broke'),
        ("die", 2, TrainingError, r"worker 1 \(copy 1\): Its process died with status 7"),
    ],
)
def test_a_failure_is_saved_and_leaves_no_false_transition(frail, monkeypatch, capsys, fault, num_proc, error, message):
    monkeypatch.setenv("MSRL_TEST_FAULT", fault)
    algorithm = {"type": "dqn", "hidden": [4], "buffer_size": 100, "learning_starts": 1000}
    config = {"algorithm": algorithm, "env": {"type": "frail:Fragile", "number": 2, "num_proc": num_proc}}
    with pytest.raises(error, match=message):
        msrl_core.train(config, {"steps": 240, "eval.every": 0}, out="run", progress=False)
    assert "Saved at step 204. Resume with: msrl train --resume run" in capsys.readouterr().err
    assert Run("run").summary["episodes"] == len(Run("run").episodes["step"]) == 50

    class Inspect(StopAt):
        def end(self, params):
            replay = params.trainer.msrl.actors.experiences[0]
            for _ in range(20):
                replay.sample()
                assert (replay.batch.next_observation[0] - replay.batch.observation[0] == [0, 1]).all()

    monkeypatch.delenv("MSRL_TEST_FAULT")
    run = msrl_core.resume("run", ["env.num_proc=1"], callbacks=[Inspect(220)], progress=False)
    assert "begins a new episode" in capsys.readouterr().err
    assert run.episodes["step"][48:].tolist() == [200, 200, 212, 212, 220, 220]
    assert "environment/members/1/counts" in run.checkpoints.find("last").read("training")


@pytest.mark.parametrize("which", ["collect_environment", "eval_environment"])
def test_a_worker_that_dies_between_steps_is_found_by_saving_or_evaluating(frail, which):
    class Kill(StopAt):
        def iteration_end(self, params):
            getattr(params.trainer.msrl, which)._members.processes[0].process.kill()

    env = {"type": frail.Cues, "number": 2, "num_proc": 2}
    config = {"algorithm": "sarsa", "env": env, "eval.every": 200 * (which == "eval_environment")}
    with pytest.raises(TrainingError, match=r"worker 0 .* status -9"):
        msrl_core.train(config, out="run", callbacks=[Kill(100)], progress=False)
    assert Run("run").summary["steps"] == (200 if which == "eval_environment" else 100)


def test_a_stuck_worker_does_not_hide_one_that_failed(frail, monkeypatch):
    monkeypatch.setattr(environments, "_SECONDS_TO_CLOSE", 0.1)
    with closing(build_environment({"type": frail.Stuck, "number": 2, "num_parallel": 2})) as env:
        env.reset()
        with pytest.raises(TrainingError, match=r"(?s)worker 1.*told to"):
            env.advance()


def test_workers_leave_signals_to_the_parent(frail):
    with closing(MultiEnvironmentWrapper([frail.Cues({}, 0), frail.Cues({}, 1)], 2)) as env:
        for child in psutil.Process().children()[-2:]:
            os.kill(child.pid, signal.SIGINT), os.kill(child.pid, signal.SIGTERM)
        assert env.step(env.reset() + 5).reward.tolist() == [1, 1]


SCRIPT = """
import signal
import frail
from msrl_core.environment import MultiEnvironmentWrapper

class InScript(frail.Stuck):
    pass

signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
env = MultiEnvironmentWrapper([InScript({}, 0), InScript({}, 1)], 2)
env.step(env.reset() + 5)
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGUSR1], ids=["killed", "raising"])
def test_nothing_outlives_a_script_which_needs_no_guard(frail, number):
    Path("script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"], stderr=subprocess.PIPE) as script:
        assert script.stderr.readline() == b"stuck\n"
        family = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(number)
        script.communicate(timeout=30)  # The pipe closes when the last of them has gone.
    assert len(family) == 3
    for _ in range(3000):
        if not any(map(lives, family)):
            return
        time.sleep(0.01)
    pytest.fail("A process has outlived the script.")


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_id_that_only_this_process_has_registered_is_built_here_and_sent(frail, monkeypatch, capsys):
    import gymnasium

    spec = gymnasium.envs.registration.EnvSpec("Local-v0", frail.Shop, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, "Local-v0", spec)
    config = {"algorithm": "sarsa", "env": {"type": "Local-v0", "number": 2, "num_proc": 2}, "eval.every": 0}
    assert msrl_core.train(config, ["steps=20"], out="run", progress=False).episodes["length"].tolist() == [5] * 4
    assert "copies built here" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"type": "CartPole-v1", "number": 4, "num_proc": 2}, "takes no worker processes.*gym:ID"),
        ({"type": Match, "number": 2, "num_proc": 3}, "num_proc is 3.*raise env.number"),
        ({"type": Match, "num_proc": 0}, "at least 1"),
        ({"type": Match, "number": 10**6, "num_proc": 10**6}, r"1,000,000 workers needs [\d,.]+ GiB"),
    ],
)
def test_workers_that_cannot_be_had_are_refused(tmp_path, env, message):
    with pytest.raises(InputError, match=message):
        msrl_core.train({"algorithm": "sarsa", "env": env}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
