import math
import sys

from benchmarks.commands import solving


def test_a_peer_has_solved_the_task_only_if_it_prints_its_steps():
    assert solving.attempt([sys.executable, "-c", "print('a warning'); print(5120)"], {}).steps == 5120
    assert solving.attempt([sys.executable, "-c", "pass"], {}) == (math.inf, math.inf)


def test_the_table_has_medians_without_the_first_run_of_a_compiler(monkeypatch, tmp_path):
    seconds = iter([11, 2, 9, 3, 4, 4, 4, 12, math.inf, 10])
    monkeypatch.setattr(solving, "attempt", lambda command, variables: solving.Attempt(next(seconds), 2560))
    monkeypatch.setattr(solving.peers, "interpreter", lambda name, folder: folder / name)
    assert list(solving.race(["sb3"], tmp_path, seeds=3))[1:] == [
        "| msrl, command line | 3.00 | 2.00, 9.00, 3.00 | 2,560 |  | 11.00 |",
        "| msrl, Python | 4.00 | 4.00, 4.00, 4.00 | 2,560 |  |  |",
        "| Stable-Baselines3 | 12.00 | 12.00, unsolved, 10.00 | 2,560 | 0.25 |  |",
    ]
