"""The workers as a `concurrent.futures.Executor`, for independent jobs."""

import functools
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from msrl_deploy_ray.settings import RaySettings
from msrl_deploy_ray.workers import WorkerGroup, packed


class RayExecutor(ThreadPoolExecutor):
    """A thread for each worker hands it a job and waits. Leaving the `with` block abandons unfinished jobs."""

    def __init__(self, settings: RaySettings) -> None:
        super().__init__(settings.worker_num, "msrl-deploy")
        self._group, self._idle = WorkerGroup(settings), queue.SimpleQueue[int]()
        for index in range(settings.worker_num):
            self._idle.put(index)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return super().submit(self._run, packed(functools.partial(function, *arguments, **keywords)))

    def __exit__(self, *error: Any) -> None:
        try:
            self.shutdown(wait=False, cancel_futures=True)
            self._group.kill()
            self.shutdown()
        finally:
            self._group.close()

    def _run(self, function: bytes) -> Any:
        index = self._idle.get()
        try:
            return self._group.run(index, function)
        finally:
            self._idle.put(index)
