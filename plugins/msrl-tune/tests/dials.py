"""An environment whose return is a known function of its settings, and a cluster that takes only bytes."""

import contextlib
import os
import pickle
import signal
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.deployment import Deployment
from msrl_core.environment import Space
from msrl_core.testing.tasks import Task


@attrs.frozen(kw_only=True)
class DialSettings:
    x: float = 0.0
    y: int = 0
    label: str = ""
    fault: str = ""
    hold_while: str = ""
    pids: str = ""


class Dial(Task):
    """One step, whose reward is -(x - 3)^2 - |y|, whatever the action."""

    Config, length, action_space = DialSettings, 1, Space((), np.int32, 0, 2)

    def __init__(self, params, env_id=0):
        super().__init__(params, env_id)
        self.params = params

    def reward(self, action):
        params = self.params
        if params["pids"]:
            Path(params["pids"], str(os.getpid())).touch()
        while params["hold_while"] and params["x"] == 3 and Path(params["hold_while"]).exists():
            time.sleep(0.05)
        if params["fault"] == "raise":
            raise InputError("=the dial broke")
        if params["fault"] == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        return -((params["x"] - 3) ** 2) - abs(params["y"])


class Cluster(Deployment):
    """After `calls_left` calls, it is lost."""

    calls_left = 1000

    @contextlib.contextmanager
    def executor(self):
        with ByValue(1) as executor:
            yield executor


class ByValue(ThreadPoolExecutor):
    def submit(self, function, /, *arguments):
        return super().submit(self.call, pickle.dumps((function, arguments)))

    def call(self, packed):
        Cluster.calls_left -= 1
        if Cluster.calls_left < 0:
            raise BrokenExecutor("No worker answers.")
        function, arguments = pickle.loads(packed)  # noqa: S301
        return pickle.loads(pickle.dumps(function(*arguments)))  # noqa: S301
