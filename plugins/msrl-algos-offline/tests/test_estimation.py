"""Fitted Q evaluation, on tasks whose values a pencil gives."""

import json

import numpy as np
import pytest

import msrl_core
from msrl_algos_offline import estimate_value
from msrl_algos_offline.estimation.returns import Returns
from msrl_core import InputError
from msrl_core.cli import main as run_command
from msrl_core.testing.tasks import REWARD_FLOOR, REWARD_UNIT, Aim, MatchAndAim, in_odd_units
from msrl_data import read_data, record, write_data

slow = pytest.mark.slow
QUICK = {"gamma": 0.5, "updates": 2000}
FOUR_STEPS = 1 + 0.5 + 0.25 + 0.125


def corridor(episodes=300, right=0.5):
    """From cell 0, action 1 moves right and 0 stays. Each step costs 1, and leaving cell 2 ends the episode."""
    generator, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        cell = 0
        for _ in range(8):
            action = int(generator.random() < right)
            rows.append(([cell], action, -1.0, episode, cell + action == 3))
            if (cell := cell + action) == 3:
                break
    names = "observation", "action", "reward", "episode", "terminated"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def go_right(observation):
    return 1


def main(arguments):
    with pytest.raises(SystemExit, match="0"):
        run_command(arguments)


def test_returns_end_at_the_time_limit_and_go_on_after_an_earlier_cut():
    logs = {
        "observation": np.zeros(6),
        "action": [0, 1] * 3,
        "reward": [1, 2, 4, 8, 16, 32],
        "episode": [0, 0, 0, 1, 1, 2],
    }
    returns = Returns(read_data(logs | {"terminated": [0, 0, 0, 0, 0, 1]}), gamma=0.5)
    assert returns.limit == 3 and returns.rows.tolist() == [0, 1, 2, 3, 5]
    np.testing.assert_allclose(returns.time_left * 1.75, [1.75, 1.5, 1, 1.75, 1.5, 1.75])
    fitted = (10 - returns.offset) / returns.scale  # a value of 10 everywhere
    assert returns.logged(fitted) == pytest.approx(((1 + 1 + 1) + (8 + 0.5 * 10) + 32) / 3)


def test_one_unbroken_log_is_valued_from_several_starts():
    logs = {"observation": np.zeros(25), "action": np.arange(25) % 2, "reward": np.ones(25), "episode": np.zeros(25)}
    assert Returns(read_data(logs), gamma=0.5).starts.tolist() == [0, 10, 20]


def test_the_value_of_a_better_and_a_worse_rule_than_the_logs():
    logs = corridor()
    better, worse = (estimate_value(rule, logs, QUICK | {"gamma": 1}) for rule in (go_right, lambda seen: 0))
    assert better.value == pytest.approx(-3, abs=0.15) and worse.value == pytest.approx(-8, abs=0.3)
    assert better.logged_value == pytest.approx(-len(logs["reward"]) / 300) and abs(better.fit_error) < 0.2
    assert better.horizon == 8 and better.is_covered


def test_the_command_says_when_a_rule_leaves_the_data(tmp_path, monkeypatch, capsys):
    write_data(read_data(corridor(right=0.01)), tmp_path / "logs.csv")
    (tmp_path / "corridor_rule.py").write_text("def go_right(observation):\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    main(["eval", "corridor_rule:go_right", "--data", str(tmp_path / "logs.csv"), "updates=10"])
    assert "The policy leaves what the data covers" in capsys.readouterr().out


@slow
def test_any_units_and_continuous_actions():
    task = in_odd_units(Aim)

    def rule(miss):
        return lambda seen: np.array([3 + (seen[0] - 1e5) + 2 * (seen[1] > 0) + miss])

    broad, narrow = (record(policy, task, episodes=500, progress=False) for policy in ("random", rule(0)))
    estimate = estimate_value(rule(0.5), broad, QUICK)
    assert estimate.value / REWARD_UNIT - FOUR_STEPS * REWARD_FLOOR == pytest.approx(0.75 * FOUR_STEPS, abs=0.1)
    assert estimate.is_covered
    assert [estimate_value(rule(miss), narrow, {"updates": 1}).uncovered for miss in (0, 0.5)] == [0, 1]


@slow
@pytest.mark.parametrize("memory", [0, 16])
def test_a_run_with_mixed_actions_and_masks(tmp_path, capsys, memory):
    def expert(cue):
        return {"aim": np.array([3.0 + cue]), "match": 5 + cue}

    bc = {"type": "bc", "hidden": [32], "learning_rate": {"start": 0.01}, "memory": memory, "sequence": 4}
    config = {"algorithm": bc, "data": record(expert, MatchAndAim, progress=False), "updates": 500}
    run = msrl_core.train(config, out=tmp_path / "run", progress=False)
    record("random", MatchAndAim, episodes=500, out=tmp_path / "logs", progress=False)
    main(["eval", str(run.directory), "--data", str(tmp_path / "logs"), "gamma=0.5", "updates=2000", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["value"] == pytest.approx(2 * FOUR_STEPS, abs=0.2) and result["is_covered"]


@slow
def test_a_run_without_an_environment_reads_other_logs_by_its_own_columns(tmp_path):
    def logs(name, low, high):
        power = np.random.default_rng(0).uniform(low, high, 400)
        rows = (f"{i},{i % 7},{each},{-each}" for i, each in enumerate(power))
        (tmp_path / name).write_text("\n".join(["day,hour,power,cost", *rows]))
        return tmp_path / name

    data = {"path": logs("narrow.csv", 900, 1100), "observation": "hour", "action": "power", "episode": "day"}
    run = msrl_core.train({"algorithm": "bc", "data": data, "updates": 300}, out=tmp_path / "run", progress=False)
    estimate = estimate_value(run, logs("wide.csv", 0, 4000), QUICK | {"data.reward": "cost"})
    assert estimate.value == pytest.approx(-1000, abs=60)
    recorded = {"observation": np.zeros((8, 1)), "action": np.full((8, 1), 1e3), "reward": np.ones(8)}
    write_data(read_data(recorded | {"episode": np.arange(8)}, discrete=False), tmp_path / "recorded.csv")
    assert estimate_value(run, tmp_path / "recorded.csv", {"updates": 1}).logged_value == pytest.approx(1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"data.reward": False}, "needs rewards"), ({"gamma": 2}, "gamma"), ({"steps": 5}, "no effect")],
)
def test_bad_input_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        estimate_value(go_right, corridor(5), overrides)
