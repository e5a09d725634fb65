import itertools
import math
import sys
from pathlib import Path

import pytest

from benchmarks.speed import contest, processes, sprints, table
from benchmarks.speed.contestants import protocol
from benchmarks.speed.contestants.protocol import Clock, Result, run_in_chunks
from benchmarks.speed.workloads import OPPONENTS, Workload


def result(rate, updates_per_step=1):
    return Result(2.0, rate, rate * updates_per_step, 1.0, 300.0, {"package": "1.0"})


@pytest.mark.parametrize(("settling", "start"), [(0, (20, 1, 1)), (2, (40, 3, 3))])
def test_the_steady_state_leaves_out_warm_up_and_settling(monkeypatch, settling, start):
    monkeypatch.setattr(protocol.time, "perf_counter", itertools.count().__next__)
    clock = Clock(limit=3, settling=settling)
    next(updates for updates in itertools.count() if not clock.mark(10 * updates + 10, updates))
    assert clock.start == start
    assert clock.end == (start[0] + 30, start[1] + 3, start[2] + 3)


def test_chunks_grow_after_settling_and_end_on_the_total():
    chunks = []
    run_in_chunks(lambda count: chunks.append(count) or (sum(chunks), 1), 10, 30, Clock(math.inf, settling=2))
    assert chunks == [10, 1, 1, 2, 4, 8, 4]


def test_every_workload_file_is_entered_with_the_work_it_asks_for():
    assert {path.stem for path in Path(__file__).parents[2].glob("workloads/*.toml")} == set(OPPONENTS)
    work = {name: Workload(name).updates_per_step for name in ("ppo", "a2c", "dqn", "atari")}
    assert work == {"ppo": 16 / 512, "a2c": 1 / 40, "dqn": 1, "atari": 1 / 4}
    assert Workload("atari").budget(1001) == 200 + 1000


def test_contestants_take_turns_at_their_best_and_unequal_work_fails(monkeypatch):
    timed = []

    def run(python, contestant, job, cold=False):
        if job.limit == math.inf:
            timed.append((contestant, job.threads, job.steps))
        return result({None: 9000, 1: 100, 2: 300, 4: 200}[job.threads], 0.5 if contestant == "sbx" else 1)

    monkeypatch.setattr(contest, "run", run)
    monkeypatch.setattr(contest, "usable_cpus", lambda: 4)
    entries = contest.hold(Workload("dqn"), dict.fromkeys(["ours", "sb3", "sbx"]), repeats=2, seconds=2, cold=True)
    ours, sb3 = ("ours", None, 19_000), ("sb3", 2, 1600)
    assert timed == [ours, sb3, ("sbx", 2, 1600), ours, sb3]
    assert "0.5 updates a step" in entries[2].error
    assert table.markdown(entries, [3, 1]).splitlines()[2:5] == [
        "| dqn | msrl | 9,000 | 9,000 to 9,000 |  | 2.0 | 2.0 | 300 | default |",
        "| dqn | Stable-Baselines3 | 300 | 300 to 300 | 30.00 | 2.0 |  | 300 | 2 |",
        "| dqn | SBX | failed |  |  |  |  |  |  |",
    ]


def test_no_contestant_inherits_hand_tuning(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    monkeypatch.setenv("OPENBLAS_L2_SIZE", "512")
    names = processes.launch([sys.executable, "-c", "import os; print(*os.environ)"], tmp_path, {}).split()
    assert "PATH" in names
    assert not {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(names)


def test_jobs_share_a_process_and_a_failure_costs_only_its_own(monkeypatch, tmp_path):
    (tmp_path / "fake").mkdir()
    (tmp_path / "fake" / "contestant.py").write_text(
        "import os\n"
        "from benchmarks.speed.contestants.protocol import compete, require\n"
        "def train(job, clock):\n"
        "    require(job.config, fit=True)\n"
        "    clock.mark(0, 1), clock.mark(os.getpid(), 2)\n"
        "compete(train, ['pytest', 'not-installed'], settling=0)\n"
    )
    search = {"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[3]}"}
    monkeypatch.setattr(processes, "_environment", lambda variables: search)
    jobs = [protocol.Job({"fit": fit}, 1) for fit in (True, True, False, True)]
    first, second, failure, last = processes.run_all(Path(sys.executable), "fake.contestant", jobs)
    assert first.steps == second.steps != last.steps
    assert "fit = True" in str(failure)
    assert last.versions == {"pytest": pytest.__version__}


def test_a_sprint_takes_medians_and_then_the_best_threads_and_peer(monkeypatch):
    rates = iter([900, 100, 800, 50, 40, 60, 200, 10, 300, 5000, 5000, 5000])
    monkeypatch.setattr(sprints, "run_all", lambda python, module, jobs: [result(next(rates)) for _ in jobs])
    sprinters = [
        sprints.Sprinter("msrl", None, is_peer=False),
        sprints.Sprinter("peer", None, threads=(1, 2)),
        sprints.Sprinter("absent", None, is_peer=False, enters=lambda task: False),
        sprints.Sprinter("limit", None, is_peer=False),
    ]
    lines = list(sprints.hold("Title", "module", sprinters, {"task": {"rows": 1}}, repeats=3, seconds=1))
    assert lines[1] == "| task | 800 | 200 | n/a | 5,000 | 4.00 |"
