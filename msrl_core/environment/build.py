"""Builds the environment that a section of an `algorithm_config` describes."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from msrl_core.discovery import backend
from msrl_core.environment.base import Environment, copy_seed
from msrl_core.environment.batch import BatchedEnvironment, batch_bytes
from msrl_core.environment.members import check_members
from msrl_core.environment.multi import DEFAULT_TIMEOUT, MultiEnvironmentWrapper
from msrl_core.environment.randomness import GlobalRandom
from msrl_core.errors import InputError
from msrl_core.notices import log
from msrl_core.registry import Entry, Registry
from msrl_core.system.memory import require_memory, resident_bytes

__all__ = ["AlreadyBatchedError", "batched", "build_environment", "find_environment"]

_COPIES_TO_WEIGH = 256

_Maker = Callable[[int], Environment]
"""Builds the copy with this `env_id`."""


class AlreadyBatchedError(InputError):
    """Raised by an adapter whose environment is already vectorised. Its argument is the class to use instead."""

    def __str__(self) -> str:
        return f"The environment steps several copies at once. Build it with {self.args[0].__name__}."


def build_environment(section: Mapping[str, Any], first: int = 0, first_id: int = 0) -> Environment:
    """Return `number` copies of the class `type`, in `num_parallel` processes. One single copy is returned as it is.

    They are seeded as the copies from `first` on of a larger batch would be. Single copies count their `env_id` from
    `first_id`. The section's `attributes` are set before any episode begins.
    """
    env = _build(section, first, first_id)
    with ExitStack() as unless_set:
        unless_set.callback(env.close)
        for name, value in (section.get("attributes") or {}).items():
            env.set_attr(name, value)
        unless_set.pop_all()
    return env


def _build(section: Mapping[str, Any], first: int, first_id: int) -> Environment:
    cls, number = section["type"], section.get("number", 1)
    params, wrappers = _unnested(cls, section.get("wrappers") or (), section.get("params") or {})
    if first:
        params["seed"] = copy_seed(params.get("seed"), first)
    make = functools.partial(build_copy, cls, params, wrappers=wrappers)
    every = range(first_id, first_id + number)
    num_proc, failure = section.get("num_parallel") or 1, None
    timeout = section.get("timeout") or DEFAULT_TIMEOUT
    if num_proc != 1:
        start_workers = backend("environment_workers")

        def share(rows: range) -> Any:
            return functools.partial(_copies, make, every[rows.start : rows.stop], number)

        start_workers.check(cls, number, num_proc)
        try:
            workers = start_workers(share, number, num_proc, timeout)
        except InputError as error:  # A worker may lack what this process has set up, such as a registered ID.
            failure = error
        else:
            return MultiEnvironmentWrapper.of_workers(workers)
    if _is_batched(cls):
        build = functools.partial(cls, params, number)
        return _with_global_random(cls, build, params.get("seed"), 0, ("restart", "advance"))
    with ExitStack() as unless_built:
        try:
            copies = _copies(make, every, number)
        except AlreadyBatchedError as found:
            return _build({**section, "type": found.args[0]}, first + first_id, 0)
        for copy in copies:
            unless_built.callback(copy.close)
        env = copies[0] if number == 1 else MultiEnvironmentWrapper(copies, num_proc, timeout)
        unless_built.pop_all()
    if failure:
        log.info("The workers are sent copies built here, as they cannot build them: %s", str(failure).splitlines()[-1])
    return env


def build_copy(cls: Any, params: Mapping[str, Any], env_id: int, wrappers: Sequence[Any]) -> Environment:
    """Build one copy, with its own state of the global generators."""
    build = functools.partial(_copy, cls, params, wrappers, env_id)
    return _with_global_random(cls, build, params.get("seed"), env_id, ("reset", "step", "set_attr"))


def refuse_own_statistics(env: Environment) -> None:
    """Refuse, and close, an evaluation environment that would normalise observations otherwise than training's."""
    if "observations" in env.config.get("normalizes", ()):
        env.close()
        raise InputError(
            "The evaluation environment normalises observations by statistics of its own, not by those of training. "
            "Let the policy normalise them: remove the wrapper, or give both environments normalize_in_agent=True."
        )


def batched(env: Environment) -> BatchedEnvironment:
    """Return `env` as a batch, of one copy if it is single."""
    return env if isinstance(env, BatchedEnvironment) else MultiEnvironmentWrapper([env])


def _is_batched(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, BatchedEnvironment)


def _unnested(cls: Any, wrappers: Sequence[Any], params: Mapping[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """Return the environment's own params, and each wrapper with its own. Either may be under its class's name."""
    if not (isinstance(wrappers, list | tuple) and all(map(callable, wrappers))):
        raise InputError(f"`wrappers` is {wrappers!r}. Give a list of classes, outermost first.")
    if wrappers and _is_batched(cls):
        raise InputError(
            f"{cls.__name__} steps all its copies in one call, but a wrapper takes a single one. Leave `wrappers` out, "
            "or name a version of the task that has single copies: `msrl list env` shows the adapters."
        )
    names = [getattr(each, "__name__", "") for each in (cls, *wrappers)]
    own, *others = (params.get(name) or {} for name in names)
    flat = {key: value for key, value in params.items() if key not in names}
    return {**flat, **own}, [functools.partial(each, **keys) for each, keys in zip(wrappers, others, strict=True)]


def _copy(cls: Any, params: Mapping[str, Any], wrappers: Sequence[Any], env_id: int) -> Environment:
    if wrappers:
        return wrappers[0](functools.partial(_copy, cls, params, wrappers[1:], env_id))
    if env_id and not _takes_env_id(cls):
        raise InputError(f"{cls.__name__} cannot tell its copies apart. Let it take `(params, env_id=0)`.")
    env = cls(dict(params), env_id) if _takes_env_id(cls) else cls(dict(params))
    if isinstance(env, Environment):
        env._copy_index = env_id
    return env


def _with_global_random(
    cls: Any, build: Callable[[], Any], seed: int | None, env_id: int, methods: tuple[str, ...]
) -> Any:
    if seed is None or not getattr(cls, "uses_global_random", True):
        return build()
    generators = GlobalRandom(copy_seed(seed, env_id))
    env = generators.call(build)
    if getattr(env, "uses_global_random", False):
        generators.seed(copy_seed(seed, env_id))
        generators.attach(env, methods, functools.partial(copy_seed, env_id=env_id))
    return env


@functools.lru_cache(maxsize=1)
def _takes_env_id(cls: Any) -> bool:
    try:
        inspect.signature(cls).bind({}, 0)
    except TypeError:
        return False
    return True


def _copies(make: _Maker, rows: range, number: int) -> list[Environment]:
    """Build some of `number` copies, unless those built so far show that memory cannot hold all."""
    copies: list[Environment] = []
    with ExitStack() as unless_built:
        for row in rows:
            copies.append(make(row))
            unless_built.callback(copies[-1].close)
            if len(copies) == 1 < number:
                check_members(copies, row)
                batch_bytes(copies[0], number)
                before = resident_bytes()  # without what the first copy imported
            elif len(copies) % _COPIES_TO_WEIGH == 0:  # again and again, as the first may only reuse freed memory
                each = (resident_bytes() - before) // len(copies)
                require_memory(each * number, f"Building {number:,} copies of the environment", "Lower env.number.")
        unless_built.pop_all()
    return copies


def find_environment(name: Any, registry: Registry) -> tuple[Entry, Any]:
    """Return the entry that builds `name`, and the name to give it: as registered, with the user's suffix."""
    if isinstance(name, str) and (entry := registry.get("env", name)):
        return entry, entry.name + name[len(entry.name) :]
    fallback = registry.defaults("env")
    if isinstance(name, str) and ":" not in name:
        return (fallback[0] if fallback else registry.find("env", name)), name
    entry = registry.find("env", name)
    target = entry.load()
    if isinstance(target, type) and issubclass(target, Environment):
        return entry, name
    if not fallback:
        raise InputError(
            f"{entry.name} is not an msrl Environment, and no installed plugin adapts it. {registry.elsewhere('env')}"
        )
    return fallback[0], name
