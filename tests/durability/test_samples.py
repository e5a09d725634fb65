import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import msrl_core
from msrl_core.checkpoint import FORMAT_VERSION

SAMPLES = Path(__file__).with_name("samples")
RUNS = sorted(SAMPLES.glob("format-*/*"))


def test_the_present_format_has_samples_and_they_are_plain_data():
    assert {run.name for run in RUNS if run.parent.name == f"format-{FORMAT_VERSION}"} == {"q-learning", "dqn", "ppo"}
    assert {path.suffix for run in RUNS for path in run.rglob("*")} == {"", ".json", ".csv", ".safetensors"}


@pytest.mark.parametrize("sample", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_acts_as_it_did_and_goes_on(sample, tmp_path):
    expected, agent = json.loads((sample / "expected.json").read_text()), msrl_core.load(sample)
    np.testing.assert_allclose(agent.predict(expected["observations"]), expected["actions"], atol=1e-5)
    np.testing.assert_allclose(agent.value(expected["observations"]), expected["values"], atol=1e-5)

    stored = msrl_core.Run(sample)
    run = msrl_core.resume(shutil.copytree(sample, tmp_path / "run"), ["steps=256"], progress=False)
    assert run.summary["steps"] == 256 and run.summary["updates"] > stored.summary["updates"]
    assert (run.directory / "episodes.csv").read_bytes().startswith((sample / "episodes.csv").read_bytes())
    assert not np.allclose(msrl_core.load(run).value(expected["observations"]), expected["values"])
