import csv
from pathlib import Path

import pytest

from msrl_tune import figures, final, tuning
from msrl_tune.trial import Scores


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)


@pytest.fixture
def dial():
    """Return a config that searches the Dial's settings."""

    def config(space, **tune):
        return {
            "algorithm": "q-learning",
            "env": "dials:Dial",
            "steps": 10,
            "eval": {"episodes": 1},
            "tune": {"space": {"env": space}, "fresh_seeds": 1, "finalists": 1} | tune,
        }

    return config


@pytest.fixture
def here(monkeypatch):
    """Keep trials in this process."""
    monkeypatch.setattr("msrl_deploy_local.pool.is_importable", lambda _: False)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "save_figures", lambda *_: None)


@pytest.fixture
def scripted(here, no_figures, monkeypatch):
    """Have `score(x, seed)` stand in for training. It returns the list of the runs made."""

    def use(score):
        def run_trial(config, seeds, evaluations, thresholds=()):
            (seed,), x = seeds, config["env"].get("x", 0)
            runs.append((x, seed))
            return Scores([score(x, seed)] * evaluations, False, 1)

        runs = []
        for module in (tuning, final):
            monkeypatch.setattr(module, "run_trial", run_trial)
        return runs

    return use


@pytest.fixture
def rows():
    def read(folder):
        with Path(folder, "trials.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read
