import json
import shutil

import numpy as np
import pytest

import msrl_compress
import msrl_core
from msrl_compress.methods import read_chain
from msrl_core import InputError, Registry
from msrl_core.discovery import installed_registry

WIDE = {"type": "ppo", "hidden": [256, 256]}


def files(run):
    return {path: path.read_bytes() for path in run.directory.rglob("*") if path.is_file()}


def test_int8_gives_a_small_run_that_only_acts(make_run, msrl, tmp_path, monkeypatch):
    run = make_run(WIDE, "CartPole-v1")
    original = files(run)
    status, out, _ = msrl("compress run quantize --states 1000 --episodes 4")
    assert status == 0 and all(word in out for word in ("bytes", "Latency", "agreement", "Return"))
    assert files(run) == original and sorted(path.name for path in tmp_path.iterdir()) == ["run", "run-compressed"]

    small = msrl_core.Run(tmp_path / "run-compressed")
    figures = json.loads((small.directory / "compression.json").read_text())
    assert figures["after"]["agreement"] > 0.99
    assert figures["before"]["checkpoint_bytes"] > 7 * figures["after"]["checkpoint_bytes"]
    assert (
        json.loads(msrl("eval run-compressed --episodes 4 --json")[1])["mean_return"] == figures["after"]["mean_return"]
    )
    for format in ("onnx", "mindir"):
        large, packed = (msrl_compress.export(each, f"{each.directory}.{format}", states=50) for each in (run, small))
        assert large.size > 3.5 * packed.size

    agent = msrl_core.load(small)
    assert agent.predict(np.zeros(4), deterministic=False) in (0, 1)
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
    monkeypatch.setattr("msrl_core.run.loading.installed_registry", lambda: without)
    with pytest.raises(InputError, match=r"msrl-compress\. Install"):
        msrl_core.load(small)


def test_every_method_chains_and_the_result_can_be_compressed_again(make_run, tmp_path):
    run, steps = make_run({"type": "sac", "hidden": [128, 128]}, "Pendulum-v1"), {"steps": 400}
    chain = [
        {"type": "distill", "width": 64, "steps": 1000},
        {"type": "prune", "by": "units", "amount": 0.25, **steps},
        {"type": "factorize", "rank": 16, **steps},
        {"type": "prune", "amount": 0.4, **steps},
    ]
    first = msrl_compress.compress(run, chain, states=2000, episodes=2)
    second = msrl_compress.compress(first.run, [{"type": "share", "clusters": 16}, "quantize"], states=500, episodes=2)
    assert first.after.action_error < 0.1 and second.after.action_error < 0.1
    assert second.before.export_bytes == first.after.export_bytes
    assert second.after.checkpoint_bytes < first.after.checkpoint_bytes < first.before.export_bytes / 7
    assert msrl_compress.export(second.run, tmp_path / "a.mindir").error < 1e-4


def test_bad_input_is_refused_before_any_state_is_visited(make_run, msrl, tmp_path, monkeypatch):
    run = make_run({"type": "ppo", "hidden": [16]}, "CartPole-v1")
    monkeypatch.delattr("msrl_compress.compressing.run_environment")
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
