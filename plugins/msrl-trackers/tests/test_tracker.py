"""What all trackers share, with one that keeps a list."""

import shutil

import pytest

import msrl_core
from msrl_core import InputError
from msrl_core.utils.callback import Callback
from msrl_trackers import MLflow, Tracker

POINTS, EVENTS = [], []


class Listing(Tracker):
    library = "csv"

    def open(self, module, run, settings, saved):
        EVENTS.append((dict(saved), settings["steps"], "callbacks" in settings))
        return {"id": "first"}

    def send(self, points):
        POINTS.extend(points)

    def close(self, outcome):
        EVENTS.append(outcome)


class Down(Listing):
    def send(self, points):
        raise ConnectionError("the server is down")


class Crash(Callback):
    def iteration_end(self, params):
        if params.total_steps >= 1500:
            raise RuntimeError("crash")


@pytest.fixture(autouse=True)
def empty():
    POINTS.clear()
    EVENTS.clear()


def evaluated():
    return [point.step for point in POINTS if point.name == "eval/mean_return"]


def test_a_resume_from_an_earlier_checkpoint_sends_no_step_twice(train):
    with pytest.raises(RuntimeError):
        train(Listing(), Crash())
    shutil.rmtree(msrl_core.Run("runs/lake").checkpoints.find("last").path)  # as if it had been killed
    assert evaluated() == [500, 1000, 1500]
    msrl_core.resume("runs/lake", callbacks=[Listing()], progress=False)
    assert evaluated() == [500, 1000, 1500, 2000]
    assert EVENTS == [({}, 2000, False), "failed", ({"id": "first"}, 2000, False), "finished"]


def test_a_tracker_that_is_down_does_not_stop_training_and_catches_up_on_resume(train, caplog):
    run = train(Down())
    assert run.summary["steps"] == 2000 and "the server is down" in caplog.text
    msrl_core.resume(run, {"steps": 2500}, callbacks=[Listing()], progress=False)
    assert evaluated() == [500, 1000, 1500, 2000, 2500]
    assert [point.step for point in POINTS] == sorted(point.step for point in POINTS)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[mlflow\]"'):
        MLflow()
