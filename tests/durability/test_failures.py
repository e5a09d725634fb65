"""What a user's code can do to the process, and what the run keeps."""

import gc
import os
import signal
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import msrl_core
from msrl_cache.collector import is_frozen
from msrl_core import InputError, Run, TrainingError
from msrl_core.testing import StopAt
from msrl_core.testing.tasks import Match
from msrl_core.utils.callback import Callback

CONFIG = {"algorithm": "q-learning", "env": "msrl_core.testing.tasks:Match", "steps": 200, "eval": {"every": 100}}


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("msrl_report.callback.Report.end", lambda *_: None)


def train(out, *callbacks, **overrides):
    return msrl_core.train(CONFIG, overrides, out=out, callbacks=callbacks, progress=False)


def outcome(run):
    policies = [run.checkpoints.find(which).read("policy") for which in ("best", "last")]
    return run.episodes, run.metrics["eval/mean_return"], run.summary["best"], policies


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


class At(Callback):
    """Calls `action` just before the step after `steps`, in the middle of an iteration."""

    def __init__(self, steps, action):
        self.steps, self.action = steps, action

    def begin(self, params):
        msrl, act = params.trainer.msrl, params.trainer.msrl.agent_act

        def acting(*given):
            if msrl.progress.steps == self.steps:
                self.action()
            return act(*given)

        msrl.agent_act = acting


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("hook", ["episode_end", "iteration_end", "log"])
@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (SystemExit, TrainingError)])
def test_a_failing_callback_leaves_a_checkpoint_that_resumes_exactly(hook, raised, seen):
    def fail(self, params):
        raise raised("licence lost")

    with pytest.raises(seen, match="licence lost"):
        train("a", type("Failing", (Callback,), {hook: fail})())
    assert Run("a").summary["steps"] == 100
    np.testing.assert_equal(outcome(msrl_core.resume("a", progress=False)), outcome(train("b")))


def test_a_failure_of_the_evaluation_at_a_stop_loses_no_training():
    class Spoil(StopAt):
        def begin(self, params):
            super().begin(params)
            params.trainer.evaluator = lambda *_, **__: 1 / 0

    with pytest.raises(ZeroDivisionError):
        train("a", Spoil(40))
    assert Run("a").summary["steps"] == 40


@pytest.mark.parametrize("source", ["import sys; sys.exit()", "def make(): raise SystemExit(0)"])
def test_an_exit_while_building_is_no_success(msrl, source):
    Path("quitter.py").write_text(source)
    status, _, errors = msrl("train q-learning quitter:make")
    sys.modules.pop("quitter", None)
    assert status == 1 and "sys.exit(" in errors and "quitter.py" in errors


def test_running_out_of_memory_is_explained():
    with pytest.raises(TrainingError, match=r"Memory ran out\. Unable to allocate 1\.00 EiB"):
        train("a", At(10, lambda: np.empty(1 << 60, np.uint8)))


def test_a_stop_does_not_move_the_evaluations_of_a_budget_in_episodes():
    budget = {"episodes": 60, "eval.every": None, "eval.episodes": 1}
    with pytest.raises(KeyboardInterrupt):
        train("a", At(29, terminate), **budget)
    straight = train("b", **budget)
    assert straight.metrics["eval/mean_return"][:, 0].tolist() == list(range(12, 241, 12))
    np.testing.assert_equal(outcome(msrl_core.resume("a", progress=False)), outcome(straight))


def test_a_signal_abandons_a_compilation(monkeypatch):
    def bind():
        terminate()
        for _ in range(2000):
            time.sleep(0.01)
        raise AssertionError("The compilation was waited for.")

    monkeypatch.setattr("msrl_state.stopping._SECONDS_FOR_COMPILING", 0.01)
    with pytest.raises(KeyboardInterrupt):
        train("a", At(10, type(bind)(bind.__code__, globals() | {"__name__": "msrl_engine"}, closure=bind.__closure__)))
    np.testing.assert_equal(outcome(msrl_core.resume("a", progress=False)), outcome(train("b")))


def test_a_callback_goes_on_with_its_counts_and_takes_new_settings():
    class Tally(Callback):
        def __init__(self, limit):
            self.limit, self.noise = limit, np.random.default_rng(0)

        def begin(self, params):
            self.params, self.iterations, self.draws = params, 0, []

        def iteration_end(self, params):
            self.iterations += 1
            self.draws.append(self.noise.random())

    with pytest.raises(ZeroDivisionError):
        train("a", Tally(1), At(150, lambda: 1 / 0), **{"checkpoint.every": 100})
    msrl_core.resume("a", callbacks=[resumed := Tally(2)], progress=False)
    assert (resumed.limit, resumed.iterations, resumed.draws) == (2, 2, np.random.default_rng(0).random(2).tolist())


def test_a_refused_resume_changes_nothing():
    run = train("a")
    (run.checkpoints.find("last").path / "training.safetensors").write_text("damaged")
    (run.directory / "summary.json").write_text("{}")
    before = files(run)
    for overrides in (["steps=400"], ["steps=400", "algorithm.gamma=0.5"], ["steps=100"]):
        with pytest.raises(InputError):
            msrl_core.resume(run, overrides, progress=False)
        assert files(run) == before


class Wanderer(Match):
    def __init__(self, params, env_id=0):
        super().__init__(params, env_id)
        Path("sim").mkdir(exist_ok=True)
        os.chdir("sim")


def test_a_change_of_directory_moves_nothing(tmp_path):
    train("first")
    run = train(None, env=Wanderer, init_from="first")
    assert run.directory.parent == tmp_path / "runs" and run.summary["steps"] == 200
    os.chdir(tmp_path)
    overrides = {"env": Wanderer, "init_from": "first", "seeds": [0, 1]}
    runs = msrl_core.train_seeds(CONFIG, overrides, out="seeds", workers=1, progress=False)
    assert [each.directory for each in runs] == [tmp_path / "seeds/seed-0", tmp_path / "seeds/seed-1"]
    assert not files(tmp_path / "sim")


def test_a_finished_training_frees_its_parts_without_the_collector():
    class Watch(Callback):
        def begin(self, params):
            parts.append(weakref.ref(params.trainer.msrl))

    parts = []
    gc.disable()
    try:
        train("a", Watch())
        assert parts[0]() is None and not is_frozen()
    finally:
        gc.enable()


def test_threads_train_and_predict_as_they_do_alone():
    config = {"algorithm": {"type": "dqn", "hidden": [8], "learning_starts": 32}, "env": "CartPole-v1", "steps": 128}

    def go(seed, out):
        run = msrl_core.train(config, {"seed": seed, "preset": False, "eval.every": 0}, out=out, progress=False)
        return msrl_core.load(run).q_values(np.ones(4, np.float32))

    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(go, [1, 2], "ab"))
    np.testing.assert_equal(together, list(map(go, [1, 2], "cd")))
