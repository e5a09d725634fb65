from pathlib import Path

import pytest

from msrl_core.discovery import installed_registry
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.environments import open_environment


@pytest.fixture(autouse=True)
def strangers_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


@pytest.fixture
def match():
    """Build the environment of an `env` table."""

    def build(name, number=2, **settings):
        return open_environment(EnvironmentChoice.resolve({"type": name, **settings}, installed_registry()), 0, number)

    return build
