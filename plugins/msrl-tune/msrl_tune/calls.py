"""Keeps the workers busy with training runs, and says how each ended."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from typing import Any, NamedTuple, TypeVar

from msrl_core import MsrlError, TrainingError
from msrl_tune.trial import Scores, run_trial

_SECONDS_BETWEEN_LOOKS = 0.25

Key = TypeVar("Key")


class Calls(NamedTuple):
    """An executor, and how many calls it runs at a time."""

    executor: Executor
    width: int

    def run(
        self, jobs: Iterable[tuple[Key, tuple[Any, ...]]], tick: Callable[[], None]
    ) -> Iterator[tuple[Key, Scores | str]]:
        """Call `run_trial` with each job's arguments, and yield its key with the scores, or with why it failed.

        A job is taken only once a worker is free, so it can depend on all that has been yielded.
        """
        waiting, running = iter(jobs), dict[Future[Scores], Key]()
        while True:
            for key, arguments in itertools.islice(waiting, self.width - len(running)):
                running[self.executor.submit(run_trial, *arguments)] = key
            if not running:
                return
            for future in wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                yield running.pop(future), _outcome(future)
            tick()


def _outcome(future: Future[Scores]) -> Scores | str:
    if (error := future.exception()) is None:
        return future.result()
    if isinstance(error, BrokenExecutor):  # no fault of the trial's
        raise TrainingError(f"The workers are lost: {error} The study can be resumed.") from error
    return str(error) if isinstance(error, MsrlError) else repr(error)
