import json
import shutil

import numpy as np
import pytest

import msrl_compress
import msrl_core
from msrl_compress.methods import read_chain
from msrl_compress.visits import answers, random_states
from msrl_core import InputError, Registry
from msrl_core.discovery import installed_registry

WIDE = {"type": "ppo", "hidden": [256, 256]}


def files(run):
    return {path: path.read_bytes() for path in run.directory.rglob("*") if path.is_file()}


def test_int8_gives_a_small_run_that_only_acts(make_run, msrl, tmp_path, monkeypatch):
    run = make_run(WIDE, "CartPole-v1")
    original = files(run)
    status, out, _ = msrl("compress run quantize --states 1000 --episodes 16")
    assert status == 0 and all(word in out for word in ("bytes", "Latency", "agreement", "Return"))
    assert files(run) == original and sorted(path.name for path in tmp_path.iterdir()) == ["run", "run-compressed"]

    small = msrl_core.Run(tmp_path / "run-compressed")
    figures = json.loads((small.directory / "compression.json").read_text())
    # An untrained policy keeps returning to states where its two actions tie, so a few of them tip.
    assert figures["before"]["agreement"] == 1 and figures["after"]["agreement"] == pytest.approx(1, abs=0.02)
    assert figures["before"]["export_bytes"] > 3.5 * figures["after"]["export_bytes"]
    assert figures["before"]["checkpoint_bytes"] > 7 * figures["after"]["checkpoint_bytes"]
    assert (
        json.loads(msrl("eval run-compressed --episodes 16 --json")[1])["mean_return"]
        == figures["after"]["mean_return"]
    )
    assert msrl_compress.export(small, "small.mindir", states=16).size < figures["before"]["export_bytes"] / 3.5

    agent = msrl_core.load(small)
    states = np.random.default_rng(0).uniform(-1, 1, (200, 4))
    np.testing.assert_allclose(agent.probabilities(states), msrl_core.load(run).probabilities(states), atol=0.02)
    with pytest.raises(InputError, match="Ask the original"):
        agent.value(np.zeros(4))
    kept = files(small)
    for line, message in (
        ("compress run quantize", "never overwritten"),
        ("train --resume run-compressed steps=100", "Train from the original"),
        ("train ppo CartPole-v1 init_from=run-compressed --out more", "Train from the original"),
    ):
        status, _, error = msrl(line)
        assert status == 2 and message in error
    assert {path: content for path, content in files(small).items() if path.name != ".lock"} == kept

    without = Registry()
    without.include(entry for entry in installed_registry() if entry.package != "msrl-compress")
    monkeypatch.setattr("msrl_runs.loading.installed_registry", lambda: without)
    with pytest.raises(InputError, match=r"msrl-compress\. Install"):
        msrl_core.load(small)


def test_every_method_chains_on_a_compressed_run(make_run, shrink):
    run = make_run({"type": "sac", "hidden": [128, 128]}, "Pendulum-v1")
    chain = [
        {"type": "prune", "by": "units", "amount": 0.25, "steps": 0},
        {"type": "factorize", "rank": 16, "steps": 0},
        {"type": "prune", "amount": 0.4, "steps": 400},
        "quantize",
        "share",
    ]
    narrow = shrink(run, [{"type": "distill", "width": 64, "steps": 0}])
    result = msrl_compress.compress(narrow, chain, states=2000, episodes=16)
    assert result.after.action_error < 0.1 and result.after.export_bytes < result.before.export_bytes / 2
    assert result.after.checkpoint_bytes < result.before.checkpoint_bytes / 2


def test_recurrent_teams_are_stored_without_those_that_a_script_plays(make_run, shrink):
    run = make_run({"type": "qmix", "memory": 48, "teams": {"prey": "random"}}, "tag")
    small = shrink(run, ["quantize"])
    sizes = [(each.checkpoints.find("best").path / "policy.safetensors").stat().st_size for each in (run, small)]
    assert sizes[0] > 2.5 * sizes[1]
    agents = [msrl_core.load(each, {"engine": "eager"}) for each in (run, small)]
    view = random_states(agents[0], 64)
    (actions, memory), (small_actions, small_memory) = (answers(agent, view) for agent in agents)
    assert np.mean(actions == small_actions) > 0.95 and 0 < np.abs(memory - small_memory).mean() < 0.01
    with pytest.raises(InputError, match=r"Keep algorithm\.teams"):
        msrl_core.load(small, {"algorithm.teams": {"prey": "learn"}})


def test_bad_input_is_refused_before_any_state_is_visited(make_run, msrl, tmp_path, monkeypatch):
    run = make_run({"type": "ppo", "hidden": [16]}, "CartPole-v1")
    monkeypatch.delattr("msrl_compress.compressing.observation_source")
    shutil.copytree(run, tmp_path / "empty", ignore=shutil.ignore_patterns("step-*"))
    for line, message in (
        ("run", "nothing to do"),
        ("run prun", "Did you mean 'prune'"),
        ("run prune amont=0.5", "Did you mean 'amount'"),
        ("run prune amount=1", "prune.amount cannot be 1"),
        ("run amount=0.5 prune", "belongs to no method"),
        ("run quantize prune", "Put prune first"),
        ("run factorize rank=4", "factorize does not fit"),
        ("run distill", "more than 32 units"),
        ("run distill width=4 share", "share does not fit"),
        ("run quantize --out run/inner", "inside the original"),
        ("empty quantize", "no checkpoint"),
        ("absent quantize", "not a run"),
    ):
        status, _, error = msrl(f"compress {line}")
        assert status == 2 and message in error, line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "run"]


def test_a_chain_may_be_one_name():
    assert [method.name for method in read_chain("Quantize")] == ["quantize"]


@pytest.mark.slow
def test_mixed_actions_are_distilled_and_scored_by_part(make_run, msrl, tmp_path):
    make_run({"type": "ppo", "hidden": [32]}, "msrl_core.testing.tasks:MatchAndAim")
    status, out, _ = msrl("compress run distill width=8 steps=500 quantize --states 200 --episodes 4")
    assert status == 0 and "Action agreement" in out and "Mean action.aim difference" in out
    after = json.loads((tmp_path / "run-compressed" / "compression.json").read_text())["after"]
    assert after["agreement"] == 1 and 0 < after["leaf_errors"]["action.aim"] < 0.05
