"""The callback interface."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from msrl_core.errors import StopWithoutSaving


class CallbackParam(dict[str, Any]):
    """The argument of every callback hook: a dict with attribute access. docs/python.md lists its keys."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value


class Callback:
    """The base class of callbacks. It is also a context manager, which is exited even if training fails."""

    def __enter__(self) -> "Callback":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def begin(self, params: CallbackParam) -> None:
        """Called before training starts or resumes."""

    def iteration_begin(self, params: CallbackParam) -> None:
        """Called before each iteration, once all callbacks have finished `begin` or the previous iteration."""

    def episode_begin(self, params: CallbackParam) -> None:
        """Called before an episode, if training continues after the previous one was reported."""

    def episode_end(self, params: CallbackParam) -> None:
        """Called after each episode. Episodes of parallel copies are reported in the order they finished."""

    def episodes_end(self, params: CallbackParam) -> None:
        """Called with all of an iteration's `params.episodes`. For thousands, it is faster than `episode_end`."""

    def iteration_end(self, params: CallbackParam) -> None:
        """Called after each iteration, once its episodes have been reported."""

    def log(self, params: CallbackParam) -> None:
        """Called when a row of `params.metrics` has been logged, at `params.total_steps`."""

    def end(self, params: CallbackParam) -> None:
        """Called when training has used its budget, was stopped, or failed in a way that still allows saving."""


def _call_each(hook: str) -> Any:
    def call(manager: "CallbackManager", params: CallbackParam) -> None:
        for callback in manager.callbacks:
            getattr(callback, hook)(params)

    return call


class CallbackManager(Callback):
    """Runs callbacks in order."""

    def __init__(self, callbacks: Callback | Iterable[Callback] | None) -> None:
        self.callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks] if callbacks else []
        for callback in self.callbacks:
            if not isinstance(callback, Callback):
                raise TypeError(f"{callback!r} is not a callback. Pass an instance of a subclass of Callback.")
        self._stack = ExitStack()

    def __enter__(self) -> "CallbackManager":
        with ExitStack() as stack:
            for callback in self.callbacks:
                stack.enter_context(callback)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def follows_episodes(self) -> bool:
        """Return whether any callback needs to be called for each episode."""
        hooks = (hook for callback in self.callbacks for hook in (callback.episode_begin, callback.episode_end))
        unwritten = Callback.episode_begin, Callback.episode_end
        return any(getattr(hook, "__func__", hook) not in unwritten for hook in hooks)

    begin = _call_each("begin")
    iteration_begin = _call_each("iteration_begin")
    episode_begin = _call_each("episode_begin")
    episode_end = _call_each("episode_end")
    episodes_end = _call_each("episodes_end")
    iteration_end = _call_each("iteration_end")
    log = _call_each("log")

    def end(self, params: CallbackParam) -> None:
        """Call every `end`, since a later one may save the run, and then raise the first failure."""
        failures: list[BaseException] = []
        for callback in self.callbacks:
            try:
                callback.end(params)
            except StopWithoutSaving:
                raise
            except BaseException as failure:
                failures.append(failure)
        if failures:
            raise failures[0]
