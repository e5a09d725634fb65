"""The Ray actor. It is sent as code and imports no msrl, so it can speak for a machine that lacks some."""

import os
import socket
from importlib import metadata
from typing import Any

import ray.cloudpickle


class Host:
    """Runs functions, and holds one job whose methods can be called. Functions come pickled, to fail in plain sight."""

    def packages(self) -> tuple[str, dict[str, str]]:
        """Return the machine's name, and the version of each msrl plugin on it."""
        os.environ["MSRL_THREADS"] = "1"  # a worker has one CPU
        points = metadata.entry_points(group="msrl")
        return socket.gethostname(), {point.dist.name: point.dist.version for point in points if point.dist}

    def run(self, function: bytes) -> Any:
        """Return what the function returns."""
        return ray.cloudpickle.loads(function)()

    def start(self, factory: bytes) -> None:
        """Build the job."""
        self._job = self.run(factory)

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the job."""
        return getattr(self._job, method)(*arguments)
