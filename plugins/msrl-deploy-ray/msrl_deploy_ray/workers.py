"""The workers of one deployment: started, checked, replaced when lost, and ended."""

import collections
import contextlib
import functools
import pickle
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ray
import ray.cloudpickle
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from msrl_core import InputError, MsrlError, TrainingError
from msrl_core.discovery import installed_plugins
from msrl_core.notices import log
from msrl_deploy_ray import host
from msrl_deploy_ray.cluster import connected
from msrl_deploy_ray.settings import RaySettings

LOST: Any = object()
"""The answer of a worker that was lost. A new one has taken its place, with its job as first built."""
MOST_LOSSES = 3
"""How often in a row a worker may be lost over the same order."""
_SECONDS_TO_CLOSE = 3
_INLINE_BYTES = 100_000
"""Ray puts a larger argument into its store, once for each call unless it is there already."""

ray.cloudpickle.register_pickle_by_value(host)


class WorkerGroup:
    """`worker_num` processes, spread over the cluster's machines.

    Args:
        jobs: For each worker, a function that builds the object whose methods `ask` calls. It must have `close`.
        first: The number of the first worker. The work of those before it is done elsewhere.
        cpus: What each worker reserves.

    Attributes:
        setup: Calls, each a method and its arguments, that bring the job of a new worker up to date.
        replaced: How many workers have been replaced.
    """

    def __init__(
        self, settings: RaySettings, jobs: Sequence[Callable[[], Any]] = (), first: int = 0, cpus: int = 1
    ) -> None:
        self._settings, self._jobs = settings, {index: packed(job) for index, job in enumerate(jobs) if index >= first}
        self.replaced = 0
        self._workers: dict[int, Any] = {}
        self.setup: dict[str, tuple[Any, ...]] = {}
        self._losses = collections.Counter[tuple[int, str]]()
        self._starting, self._closed = threading.Lock(), False
        with contextlib.ExitStack() as stack:
            private = stack.enter_context(connected(settings))
            stack.callback(self.kill)
            self._host: Any = ray.remote(host.Host)
            try:
                self._start(range(first, settings.worker_num), cpus=0 if private else cpus)
            except RayError as error:
                raise TrainingError(f"A worker was lost as it started. Ray said: {error}") from None
            self._stack = stack.pop_all()

    def ask(self, index: int, method: str, *arguments: Any) -> Any:
        """Have a worker call a method of its job, and return the reference that `answer` takes."""
        self._check_open()
        return self._workers[index].call.remote(method, *arguments)

    def answer(self, index: int, method: str, reference: Any) -> Any:
        """Wait for what `ask` asked for. It may be `LOST`."""
        try:
            result = ray.get(self.first_ready([reference]))
        except RayTaskError as error:
            raise _failure(index, error) from None
        except RayError as error:
            self._losses[index, method] += 1
            if self._losses[index, method] >= MOST_LOSSES:
                raise TrainingError(
                    f"Worker {index} was lost {MOST_LOSSES} times in a row, so its work is the likely cause: look for "
                    f"a crash in the environment, or too little memory. Ray said: {error}"
                ) from None
            self.replace(index)
            return LOST
        self._losses.pop((index, method), None)
        return result

    def first_ready(self, references: Iterable[Any]) -> Any:
        """Wait until one of these has its answer, and return it. Of several, it is the earliest in `references`."""
        ready, _ = ray.wait(list(references), timeout=self._settings.step_timeout)
        if not ready:
            raise self.timeout_error()
        return ready[0]

    def gather(self, method: str, references: Sequence[Any]) -> list[Any]:
        """Wait for an answer from every worker. One that fails is reported without waiting for the rest."""
        try:
            answers = ray.get(list(references), timeout=self._settings.step_timeout)
        except GetTimeoutError:
            raise self.timeout_error() from None
        except RayError:
            pass
        else:
            for key in [key for key in self._losses if key[1] == method]:
                del self._losses[key]
            return answers
        by_worker, waiting = dict.fromkeys(self._workers, LOST), dict(zip(references, self._workers, strict=True))
        while waiting:
            index = waiting.pop(ready := self.first_ready(waiting))
            by_worker[index] = self.answer(index, method, ready)
        return list(by_worker.values())

    def any_failed(self, references: Sequence[Any]) -> bool:
        """Return whether one of these has raised, or its worker is lost. It waits for none."""
        try:
            ray.get(ray.wait(list(references), num_returns=len(references), timeout=0)[0])
        except RayError:
            return True
        return False

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Ask every worker the same, and gather."""
        self._check_open()
        shared = [
            ray.put(each) if isinstance(each, bytes) and len(each) > _INLINE_BYTES else each for each in arguments
        ]
        return self.gather(method, [self.ask(index, method, *shared) for index in self._workers])

    def call_with_retry(self, index: int, method: str, *arguments: Any) -> Any:
        """Ask a worker, and if it is lost its successor."""
        while (result := self.answer(index, method, self.ask(index, method, *arguments))) is LOST:
            pass
        return result

    def run(self, index: int, function: bytes) -> Any:
        """Return what a `packed` function returns on a worker, or raise what it raises."""
        self._check_open()
        try:
            return ray.get(self._workers[index].run.remote(function))
        except RayTaskError as error:
            raise error.cause from _failure(index, error)
        except RayError as error:
            self.replace(index)
            raise TrainingError(f"Worker {index} was lost. Ray said: {error}") from None

    def replace(self, index: int) -> None:
        """Start another worker. It reserves no CPU, since a cluster that has lost a machine may have none free."""
        for attempt in range(1, MOST_LOSSES + 1):
            try:
                self._start([index], cpus=0)
            except RayError as error:
                if attempt == MOST_LOSSES:
                    raise TrainingError(f"Worker {index} was lost, and cannot be replaced. Ray said: {error}") from None
            else:
                self.replaced += 1
                log.warning("Worker %d was lost, and has been replaced.", index)
                return

    def kill(self) -> None:
        """End the workers, so that every wait for them ends."""
        with self._starting:
            if not self._closed:
                self._closed = True
                for worker in self._workers.values():
                    ray.kill(worker)

    def close(self) -> None:
        """Let the jobs close, end the workers, and disconnect."""
        with self._stack:
            if self._jobs and not self._closed:
                closing = [self.ask(index, "close") for index in self._workers]
                ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)

    def timeout_error(self) -> TrainingError:
        """Return the error for a worker that has taken longer than `step_timeout`."""
        return TrainingError(
            f"A worker has not answered for {self._settings.step_timeout:g} s. "
            "If the environment is slow rather than stuck, raise deploy.step_timeout."
        )

    def _check_open(self) -> None:
        if self._closed:
            raise TrainingError("The workers have been stopped.")

    def _start(self, indices: Sequence[int], cpus: int) -> None:
        with self._starting:
            self._check_open()
            for index in indices:
                if index in self._workers:
                    ray.kill(self._workers[index])  # it may only be out of reach
                self._workers[index] = self._host.options(num_cpus=cpus, scheduling_strategy="SPREAD").remote()
        asked = [self._workers[index].packages.remote() for index in indices]
        self._wait_for_cpus(asked)
        for index, (machine, versions) in zip(indices, ray.get(asked), strict=True):
            _check_plugins(f"Worker {index}, on {machine},", versions)
        for index, started in [(i, self._workers[i].start.remote(self._jobs[i])) for i in indices if self._jobs]:
            try:
                ray.get(self.first_ready([started]))
                for call in self.setup.values():
                    ray.get(self.first_ready([self.ask(index, *call)]))
            except RayTaskError as error:
                raise _failure(index, error) from None

    def _wait_for_cpus(self, asked: list[Any]) -> None:
        timeout = self._settings.timeout
        if not asked:
            return
        ready, waiting = ray.wait(asked, num_returns=len(asked), timeout=min(timeout, 10))
        if waiting and timeout > 10:
            log.info("Waiting for the cluster to start %d of the workers.", len(waiting))
            ready, waiting = ray.wait(asked, num_returns=len(asked), timeout=timeout - 10)
        if waiting:
            raise TrainingError(
                f"After {timeout:g} s the cluster has started {len(ready)} of {len(asked)} workers, which need a free "
                f"CPU each. It has {ray.cluster_resources().get('CPU', 0):g} in all. "
                "Lower deploy.worker_num, add a machine, or raise deploy.timeout."
            )


class RayExecutor(ThreadPoolExecutor):
    """Runs independent jobs, each from a thread of its own. Leaving the `with` block abandons unfinished jobs."""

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


def packed(function: Callable[[], Any]) -> bytes:
    """Return `function` in the form in which it is sent."""
    try:
        return ray.cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise InputError(
            f"The config cannot be sent to the workers: {error}. Keep open files and connections out of it."
        ) from None


def _check_plugins(worker: str, versions: dict[str, str]) -> None:
    faults = [
        f"has {plugin.package} {versions[plugin.package]} instead of {plugin.version}"
        if plugin.package in versions
        else f"lacks {plugin.package} {plugin.version}"
        for plugin in installed_plugins()
        if not plugin.failure and versions.get(plugin.package) != plugin.version
    ]
    if faults:
        raise InputError(f"{worker} {' and '.join(faults)}. Install the same msrl packages on every machine.")


def _failure(index: int, error: RayTaskError) -> MsrlError:
    cause = error.cause
    if isinstance(cause, InputError):
        return InputError(f"On worker {index}: {cause}")
    if isinstance(cause, MsrlError):
        return TrainingError(f"On worker {index}: {cause}")
    if isinstance(cause, ModuleNotFoundError):
        return InputError(f"Worker {index} cannot import {cause.name}. Install it on every machine.")
    traceback = [line for line in str(error).splitlines()[1:] if line.strip(" ^~")]  # without Ray's coloured heading
    return TrainingError("\n".join([f"Worker {index} failed:", *traceback]))
