"""Where trials run: on a cluster, in worker processes, or in this process."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

from msrl_core import InputError
from msrl_core.deployment import open_executor
from msrl_core.notices import log
from msrl_core.run.executor import Workers, worker_count
from msrl_core.run.worker import can_travel
from msrl_tune.calls import Calls
from msrl_tune.plan import Plan
from msrl_tune.trial import rehearse


@contextlib.contextmanager
def open_workers(plan: Plan, workers: int | None) -> Iterator[Calls]:
    """Yield workers that have built the config once."""
    if plan.deploy:
        if workers is not None:
            raise InputError("The config has a deploy table, whose worker_num counts the workers. Leave --workers out.")
        with open_executor(plan.deploy) as (executor, count):
            _rehearse(executor, count, plan)
            yield Calls(executor, count)
        return
    count = min(worker_count(workers), max(plan.trials, 2 * plan.settings.fresh_seeds))
    reason = "the config holds a class or function that only this one has. Move that into a module to use every core."
    if can_travel((plan.base, plan.space)):
        with Workers(count, plan.home) as local:
            try:
                _rehearse(local, count, plan)
            except InputError as error:
                reason = f"a new one fails: {error}"
            else:
                yield Calls(local, count)
                return
    rehearse(plan.portable(plan.base))
    log.info("The trials run in this process, one after another, since %s", reason)
    yield Calls(_Here(), 1)


def _rehearse(executor: Executor, count: int, plan: Plan) -> None:
    for future in [executor.submit(rehearse, plan.portable(plan.base)) for _ in range(count)]:
        future.result()


class _Here(Executor):
    """Calls at once in the main thread, where Ctrl-C reaches the call."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = Future[Any]()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future
