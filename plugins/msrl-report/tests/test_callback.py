import os
import struct
import subprocess
import sys
import threading

import pytest
from tensorboardX.proto.event_pb2 import Event

from msrl_core.utils.callback import CallbackParam
from msrl_report import callback
from msrl_report.callback import Report


def events(run):
    for path in sorted(run.glob("tensorboard/*tfevents*")):
        data = path.read_bytes()
        while data:  # A record is its length, a checksum, the event and another checksum.
            (length,) = struct.unpack_from("<Q", data)
            yield Event.FromString(data[12 : 12 + length])
            data = data[16 + length :]


def scalars(run):
    return [(event.step, value.tag, value.simple_value) for event in events(run) for value in event.summary.value]


def train(report, run, steps, start=0):
    params = CallbackParam(directory=run, total_steps=start, resumed=start > 0, metrics={})
    report.begin(params)
    for params.total_steps in steps:
        params.metrics["episode/return"] = params.total_steps / 4
        report.log(params)
    return params


def test_a_run_leaves_events_and_a_curve_but_no_thread(write_run):
    run, threads = write_run(returns=[1, 2]), threading.enumerate()
    with Report() as report:
        report.end(train(report, run, [10, 20]))
    assert scalars(run) == [(10, "episode/return", 2.5), (20, "episode/return", 5)]
    assert (run / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert threading.enumerate() == threads


@pytest.mark.parametrize(("seconds", "written"), [(3600, 0), (0, 2)])
def test_rows_wait_in_memory_until_they_are_due(write_run, monkeypatch, seconds, written):
    monkeypatch.setattr(callback, "FLUSH_SECONDS", seconds)
    run = write_run()
    with Report() as report:
        train(report, run, [10, 20])
        assert len(scalars(run)) == written
    assert len(scalars(run)) == 2


def test_a_failed_run_keeps_its_rows(write_run):
    run = write_run()
    with pytest.raises(ZeroDivisionError), Report() as report:
        train(report, run, [4])
        raise ZeroDivisionError
    assert scalars(run) == [(4, "episode/return", 1)]


def test_resuming_purges_what_came_after_the_checkpoint(write_run):
    run = write_run()
    for start in (0, 10):
        with Report() as report:
            train(report, run, range(start + 10, 30, 10), start)
    assert [event.step for event in events(run) if event.HasField("session_log")] == [0, 11]
    assert [step for step, *_ in scalars(run)] == [10, 20, 20]


def test_a_curve_that_cannot_be_written_does_not_fail_the_run(write_run, capsys):
    run = write_run()
    (run / "curve.png").mkdir()
    with Report() as report:
        report.end(train(report, run, []))
    assert "curve.png was not drawn" in capsys.readouterr().err


def test_without_a_directory_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Report() as report:
        report.end(train(report, None, [10]))
    assert not list(tmp_path.iterdir())


def test_a_fresh_process_starts_without_heavy_libraries_and_leaves_the_home_alone(write_run, tmp_path):
    script = """
import sys, msrl_report.plugin
from msrl_core.utils.callback import CallbackParam
from msrl_report.callback import Report
params = CallbackParam(directory=".", total_steps=0, resumed=False, metrics={"loss": 1.0})
with Report() as report:
    report.begin(params)
    report.log(params)
    print(*{"matplotlib", "tensorboardX", "mindspore"} & set(sys.modules))
    report.end(params)
"""
    run, variables = write_run(), {"HOME": str(tmp_path / "home"), "MSRL_CACHE_DIR": str(tmp_path / "cache")}
    variables["PATH"] = os.environ["PATH"]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=run, env=variables, text=True).strip() == ""
    assert (run / "curve.png").is_file()
    assert not list(tmp_path.glob("home/**/matplotlib"))
