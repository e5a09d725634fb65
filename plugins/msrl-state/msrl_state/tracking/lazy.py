"""State that a part builds on first use, such as a bound call or an optimiser, and that a resumed part builds again."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from msrl_core import state
from msrl_state import walk
from msrl_state.authorship import assigned, is_library, methods


class Initialisers:
    """The methods that have built something that cannot be saved. What tells them to run again must not be restored.

    Args:
        unsaved: Each object that holds such a thing, the attribute, and whether that is a container which holds it.
        repeated: The names of further such methods, as an environment's `reset` is if it cannot be restored.
    """

    def __init__(self, unsaved: Iterable[tuple[Any, str, bool]], repeated: Iterable[str]) -> None:
        self._methods = {
            method
            for holder, name, contained in unsaved
            for method in _users_methods(holder)
            if name in (method.co_names if contained else assigned(method))
        }
        self._repeated = set(repeated)

    def guards(self, holder: Any, name: str, was_unset: bool, value: Any) -> bool:
        """Return whether an attribute may be the `if self.step is None` or `if not self.ready` before such a method."""
        is_flag, names = isinstance(value, bool), {method.co_name for method in self._methods}
        if not ((names or self._repeated) and (was_unset or is_flag)):
            return False
        return any(
            method in self._methods
            or not self._repeated.isdisjoint(method.co_names)
            or (is_flag and not names.isdisjoint(method.co_names))
            for method in _users_methods(holder)
            if name in assigned(method)
        )


def optimizers_in(value: Any, known: Mapping[int, str]) -> list[Any]:
    """Return the optimisers in `value` that are not `known`, but whose weights all are."""
    found = (each.value for each in walk.walk(value, lambda each: id(each.value) not in known))
    optimizers = filter(walk.is_optimizer, found)
    return [each for each in optimizers if all(id(weight) in known for weight in each.parameters)]


def slots(optimizer: Any) -> dict[str, Any]:
    """Name an optimiser's own Parameters by position."""
    weights = set(map(id, optimizer.parameters))
    return {str(i): each for i, each in enumerate(walk.parameters(optimizer).values()) if id(each) not in weights}


def restore_when_built(pending: list[Any], name: str, weights: list[Any], saved: state.State) -> None:
    """Give `saved` to the next optimiser of the class `name` that is made for `weights`. Until then it is `pending`."""
    from mindspore import nn

    pending.append((name, weights, saved))
    weights[0].pending_optimizers = pending
    classes = [nn.Optimizer]
    for cls in classes:
        classes += cls.__subclasses__()
        if cls.__name__ == name:
            _restore_after_init(cls)


def matches(optimizer: Any, name: str, weights: list[Any]) -> bool:
    """Return whether `optimizer` is of the class `name`, and for just these weights."""
    return type(optimizer).__name__ == name and list(map(id, optimizer.parameters)) == list(map(id, weights))


@functools.cache
def _restore_after_init(cls: Any) -> None:
    build = cls.__init__

    @functools.wraps(build)
    def build_and_restore(optimizer: Any, *arguments: Any, **settings: Any) -> None:
        build(optimizer, *arguments, **settings)
        pending = getattr(optimizer.parameters[0], "pending_optimizers", [])
        for index, (name, weights, saved) in enumerate(pending):
            if matches(optimizer, name, weights):
                del pending[index]
                state.restore(slots(optimizer), saved)
                break

    cls.__init__ = build_and_restore


def _users_methods(holder: Any) -> list[Any]:
    own = methods(cls for cls in type(holder).__mro__ if not is_library(cls))
    return [method for method in own if method.co_name != "__init__"]
