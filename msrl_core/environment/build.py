"""Builds the environment that a section of an `algorithm_config` describes."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import psutil

from msrl_core.environment.base import BatchedEnvironment, Environment, batch_bytes
from msrl_core.environment.members import check_members
from msrl_core.environment.multi import MultiEnvironmentWrapper, check_num_proc
from msrl_core.errors import InputError
from msrl_core.memory import require_memory
from msrl_core.notices import log

_COPIES_TO_WEIGH = 256


def build_environment(section: Mapping[str, Any]) -> Environment:
    """Return `number` copies of the class `type`, in `num_parallel` processes. One single copy is returned as it is."""
    cls, number, params = section["type"], section.get("number", 1), dict(section.get("params") or {})
    num_proc, failure = section.get("num_parallel") or 1, None
    if num_proc != 1:
        from msrl_core.environment.workers import Workers

        check_workers(cls, number, num_proc)
        try:
            workers = Workers(lambda rows: functools.partial(_copies, cls, params, rows, number), number, num_proc)
        except InputError as error:  # A worker may lack what this process has set up, such as a registered ID.
            failure = error
        else:
            return MultiEnvironmentWrapper.of_workers(workers)
    if _is_batched(cls):
        return cls(params, number)
    with ExitStack() as unless_built:
        copies = _copies(cls, params, range(number), number)
        for copy in copies:
            unless_built.callback(copy.close)
        env = copies[0] if number == 1 else MultiEnvironmentWrapper(copies, num_proc)
        unless_built.pop_all()
    if failure:
        log.info("The workers are sent copies built here, as they cannot build them: %s", str(failure).splitlines()[-1])
    return env


def check_workers(cls: Any, number: int, num_proc: int) -> None:
    """Refuse to step `number` copies of `cls` in several processes, if that cannot be done."""
    if _is_batched(cls):
        raise InputError(
            f"{cls.__name__} steps all its copies in one call, so it takes no worker processes. Leave env.num_proc "
            "(num_parallel) out. To run Gymnasium's own version of a task in workers, name it as gym:ID."
        )
    check_num_proc(num_proc, number)


def batched(env: Environment) -> BatchedEnvironment:
    """Return `env` as a batch, of one copy if it is single."""
    return env if isinstance(env, BatchedEnvironment) else MultiEnvironmentWrapper([env])


def _is_batched(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, BatchedEnvironment)


def _copies(cls: Any, params: Mapping[str, Any], rows: range, number: int) -> list[Environment]:
    """Build some of `number` copies, unless the first of them show that memory cannot hold all."""
    copies: list[Environment] = []
    with ExitStack() as unless_built:
        for row in rows:
            copies.append(cls(dict(params), row))
            unless_built.callback(copies[-1].close)
            if len(copies) == 1 < number:
                check_members(copies, row)
                batch_bytes(copies[0], number)
                before = psutil.Process().memory_info().rss  # without what the first copy imported
            elif len(copies) == _COPIES_TO_WEIGH:
                each = (psutil.Process().memory_info().rss - before) // _COPIES_TO_WEIGH
                require_memory(each * number, f"Building {number:,} copies of the environment", "Lower env.number.")
        unless_built.pop_all()
    return copies
