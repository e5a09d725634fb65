import shlex
import sys
from types import SimpleNamespace

import pytest

from msrl_core.cli import main

TASKS = '''
import os

import gymnasium
import numpy as np

from msrl_core.utils.callback import Callback


class Walk(gymnasium.Env):
    """Step right (1) along a corridor. `early` is in the first step's info only, and `arrived` in the last one's."""

    def __init__(self, size=5, extra=None):
        self.size = size
        self.observation_space = gymnasium.spaces.Discrete(size)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.place, self.time = max(self.place + 2 * action - 1, 0), self.time + 1
        arrived, late = self.place == self.size - 1, self.time == 12
        info = {"early": 7} if self.time == 1 else {}
        if arrived or late:
            info |= {"arrived": arrived, "days": self.time}
        return self.place, -1.0, arrived, late, info


class Sabotage(Callback):
    def begin(self, params):
        (params.directory / "process").write_text(f"{os.getpid()} {os.environ.get('MSRL_THREADS')}")
        print("noise on standard output")
        if params.directory.name == "seed-11":
            raise RuntimeError("a fault of the user's")
        if params.directory.name == "seed-12":
            os._exit(3)
'''


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """A user's module in the working directory."""
    (tmp_path / "walks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("walks")
    del sys.modules["walks"]


@pytest.fixture
def msrl(capsys):
    """Runs the words after `msrl`, and checks the exit status."""

    def run(words, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(words))
        out, err = capsys.readouterr()
        assert stopped.value.code == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run
