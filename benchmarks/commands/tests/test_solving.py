import math
import sys

from benchmarks.commands import solving


def test_a_peer_has_solved_the_task_only_if_it_prints_its_steps():
    assert solving.attempt([sys.executable, "-c", "print('a warning'); print(5120)"], {}).steps == 5120
    assert solving.attempt([sys.executable, "-c", "pass"], {}) == (math.inf, math.inf)


def test_a_peer_is_stopped_at_the_limit():
    assert solving.attempt([sys.executable, "-c", "input()"], {}, 0) == (math.inf, math.inf)


def test_the_table_has_medians_without_first_runs_and_gives_up_once_a_median_is_lost(monkeypatch, tmp_path):
    seconds = iter([11, 2, 9, 3, 12, math.inf, 10, 50, math.inf, math.inf])
    monkeypatch.setattr(solving, "attempt", lambda *_: solving.Attempt(next(seconds), 2560))
    monkeypatch.setattr(solving.peers, "interpreter", lambda name, folder: folder / name)
    assert list(solving.race(["CartPole-v1"], ["sb3", "rejax"], tmp_path, seeds=3, patience=5))[1:] == [
        "| CartPole-v1 | msrl | 3.0 | 2.0, 9.0, 3.0 | 2,560 | 1.00 |",
        "| CartPole-v1 | Stable-Baselines3 | 12.0 | 12.0, unsolved, 10.0 | 2,560 | 4.00 |",
        "| CartPole-v1 | rejax | over 15 | unsolved, unsolved |  | over 5.0 |",
    ]
