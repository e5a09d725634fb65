import json

import pytest

from benchmarks.grid import __main__ as grid
from benchmarks.grid.arithmetic import flops
from benchmarks.grid.cells import CELLS, CONTESTANTS, objection
from benchmarks.grid.record import Record
from benchmarks.speed.contestants.protocol import Result
from benchmarks.speed.processes import RunError
from msrl_core.discovery import installed_registry
from msrl_runs.config.run import RunConfig


def result(rate):
    return Result(2.0, rate, rate, 1.0, 300.0, {"package": "1.0"})


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_is_a_valid_config_that_a_peer_enters_if_it_has_the_algorithm(name):
    RunConfig.resolve(CELLS[name].config, installed_registry())
    entered = [contestant for contestant in CONTESTANTS[1:] if not objection(contestant, CELLS[name])]
    assert bool(entered) == (CELLS[name].name in ("ppo", "dqn", "sac", "tqc", "crossq", "pg"))


def test_flops_are_those_counted_by_hand():
    values = 4 * 17 + 17 * 17 + 17 * 2
    assert flops(CELLS["dqn-e1-w17-b1"]) == (2 * values, 2 * (4 * values - 4 * 17))

    actor, critic = 3 * 17 + 17 * 17 + 17 * 2, 4 * 17 + 17 * 17 + 17
    each_critic = 5 * critic - 4 * 17 + (17 + 17 * 17 + 17)
    assert flops(CELLS["sac-e1-w17-b1"]) == (2 * actor, 2 * (4 * actor - 3 * 17 + 2 * each_critic))

    actor, critic = 3 * 64 + 64 * 64 + 64 * 2, 4 * 64 + 64 * 64 + 64
    delayed = 3 * actor - 3 * 64 + 2 * (critic + 64 + 64 * 64 + 64)
    assert flops(CELLS["crossq-e1-w64-b128"]).update == 2 * 128 * (actor + 4 * (3 * critic - 4 * 64) + delayed // 3)

    nature = 20 * 20 * 32 * 4 * 64 + 9 * 9 * 64 * 32 * 16 + 7 * 7 * 64 * 64 * 9 + 3136 * 512 + 512 * 6
    assert flops(CELLS["dqn-image84-e4-b32"]).acting == 2 * nature

    both = 2 * (4 * 17 + 6 * 17 * 17 + 17 * 17) + 17 * 2 + 17
    assert flops(CELLS["ppo-gru17-e4-b64"]) == (2 * both, 2 * 64 * (3 * both - 2 * 4 * 17))
    assert flops(CELLS["qmix"]) is None

    actor, critic = 33 * 64 + 64 * 64 + 64 * 9, 99 * 64 + 64 * 64 + 64 * 9
    row = 4 * actor - 33 * 64 + 5 * critic - 99 * 64
    assert flops(CELLS["maddpg-e8-w64-b256"]) == (2 * 3 * actor, 2 * 3 * 256 * row)


def test_a_command_keeps_its_best_result_and_replaces_earlier_ones(tmp_path, capsys):
    path, cell = tmp_path / "grid.json", "dqn-e1-w17-b1"
    first = Record(path)
    first.add_peak(3774e3)  # the cell needs 3,774 operations a step
    first.add(cell, "ours", None, result(900))
    for threads, rate in ((1, 200), (2, 100)):
        first.add(cell, "sb3", threads, result(rate))
    first.add(cell, "sbx", 1, RunError("It crashed."))
    second = Record(path)
    second.add_peak(1)
    second.add(cell, "ours", None, result(500))
    assert json.loads(path.read_text())["cells"][cell]["sb3"]["threads"] == 1
    assert grid.main(["--report", "--json", str(path)]) == 0
    assert capsys.readouterr().out.splitlines()[2:4] == [
        f"| `{cell}` | 500 | 200 | failed |  |  | 2.50 | 1,000 | 50.0 |",
        "",
    ]


@pytest.mark.parametrize("thorough", [False, True])
def test_peers_near_the_fastest_get_the_other_thread_count_too(monkeypatch, thorough):
    monkeypatch.setattr(grid, "usable_cpus", lambda: 4)
    cells, record, tried = ["sac-e1-w17-b1", "dqn-e64-w300-b512", "sac-e1-w1024-b256"], Record(None), []
    rates = {"ours": 9000, "sb3": 60, "tianshou": 70, "rejax": 100}
    for who, tries in grid.schedule(list(rates), cells, record, thorough):
        tried.append(list(tries.values()))
        for name, threads in tries.items():
            record.add(name, who, threads, result(rates[who]))
    assert tried[:4] == [[None] * 3, *[[1, 4, 4]] * 3]
    assert tried[4:] == ([[4, 1, 1]] * 3 if thorough else [[], [4, 1], [4, 1]])


def test_sbx_runs_where_rejax_does_not():
    cells = ["dqn-e1-w17-b1", "dqn-image84-e4-b32"]
    assert list(next(grid.schedule(["sbx", "rejax"], cells, Record(None), thorough=False))[1]) == cells[1:]
    assert list(next(grid.schedule(["sbx"], cells, Record(None), thorough=False))[1]) == cells


@pytest.mark.parametrize(("line", "message"), [("--only pong", "no cell"), ("--report", "needs --json")])
def test_bad_arguments_name_the_cause(capsys, line, message):
    with pytest.raises(SystemExit):
        grid.main(line.split())
    assert message in capsys.readouterr().err
