import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import msrl_core
import msrl_tune
from msrl_core.state.checkpoint import FORMAT_VERSION

SAMPLES = Path(__file__).with_name("samples")
AGENTS = sorted(path.parent for path in SAMPLES.glob("format-*/*/expected.json"))
KINDS = {"q-learning", "dqn", "ppo", "image", "recurrent", "network", "sac", "mappo", "qmix", "compressed", "study"}


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda run: f"{run.parent.name}-{run.name}")


@pytest.fixture(autouse=True)
def _importable_parts(monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)


def test_the_present_format_has_samples_and_they_are_plain_data():
    assert {path.name for path in SAMPLES.glob(f"format-{FORMAT_VERSION}/*")} == KINDS
    suffixes = {path.suffix for path in SAMPLES.glob("format-*/**/*")}
    assert suffixes == {"", ".json", ".csv", ".safetensors", ".toml", ".db"}


@each(AGENTS)
def test_a_stored_agent_answers_as_it_did(sample):
    expected, agent = json.loads((sample / "expected.json").read_text()), msrl_core.load(sample)
    seen = expected.pop("observations"), expected.pop("mask", None)
    answers = {"actions": agent.predict(*seen)}
    if agent.memory_size:
        answers["actions"], answers["memory"] = answers["actions"]
    if "values" in expected:
        answers["values"] = agent.value(*seen)
    if "probabilities" in expected:
        answers["probabilities"] = agent.probabilities(*seen)
    for name, values in expected.items():
        np.testing.assert_allclose(answers[name], values, atol=1e-5, err_msg=name)


@each([run for run in AGENTS if run.name != "compressed"])
def test_a_stored_run_goes_on(sample, tmp_path):
    stored = msrl_core.Run(sample)
    run = msrl_core.resume(shutil.copytree(sample, tmp_path / "run"), ["steps=256"], progress=False)
    assert run.summary["steps"] == 256 and run.summary["updates"] > stored.summary["updates"]
    assert (run.directory / "episodes.csv").read_bytes().startswith((sample / "episodes.csv").read_bytes())
    before, after = (each.checkpoints.find("last").read("policy") for each in (stored, run))
    assert any(not np.allclose(after[name], weights) for name, weights in before.items())


@each(sorted(SAMPLES.glob("format-*/study")))
def test_a_stored_study_goes_on(sample, tmp_path):
    study = shutil.copytree(sample, tmp_path / "study")
    msrl_tune.resume(study, ["tune.trials=3"], workers=1, progress=False)
    before, after = ((folder / "trials.csv").read_text().splitlines() for folder in (sample, study))
    assert len(after) == len(before) + 1 and set(before) < set(after)
