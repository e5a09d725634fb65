"""What a tracker notes of each object in a user's part, and which objects it leaves alone."""

import collections
import types
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import attrs
import numpy as np

from msrl_core.arrays import is_cell, is_parameter, is_tensor
from msrl_core.state.generators import GENERATORS
from msrl_state import walk
from msrl_state.authorship import is_installed, is_library, is_users, shared_values
from msrl_state.tracking.objects import is_opaque

__all__ = ["is_leaf"]

UNSET: Any = object()
WHOLE = "*"
"""The one member of a list, a deque or a set: all of its items."""


@attrs.define(eq=False)
class Node:
    """An object of a user's, or one that a user's object holds.

    Attributes:
        root: The name of the part that holds it.
        start: Its members when tracking began, or None if they are not a user's to change.
        attribute: For a container, the object that holds it and under which name.
        restores_itself: Whether it is, or is inside, an object with a `restore_state` of the user's own.
    """

    value: Any
    root: str
    start: dict[Any, Any] | None
    attribute: tuple[Any, str] | None = None
    restores_itself: bool = False

    def changes(self) -> dict[Any, Any]:
        """Return the members that are not as they started. One that is gone is `UNSET`."""
        if self.start is None:
            return {}
        now = members(self.value)
        changed = {key: member for key, member in now.items() if not _same(member, self.start.get(key, UNSET))}
        return changed | {key: UNSET for key in self.start if key not in now}

    def started_as(self, key: Any) -> Any:
        """Return one member as it was when tracking began, or `UNSET`."""
        return (self.start or {}).get(key, UNSET)

    def put(self, key: Any, member: Any) -> None:
        """Set one member, or remove it if it is `UNSET`."""
        item = self.value
        if isinstance(item, list | collections.deque | set):
            item.clear()
            (item.update if isinstance(item, set) else item.extend)(member)
        elif isinstance(item, MutableMapping):
            if member is UNSET:
                item.pop(key, None)
            else:
                item[key] = member
        elif isinstance(item, np.ndarray):
            item.flat[key] = member
        elif isinstance(item, types.FunctionType):
            item.__closure__[item.__code__.co_freevars.index(key)].cell_contents = member  # type: ignore[index]
        elif member is UNSET:
            if key in members(item):
                delattr(item, key)
        else:  # a frozen class has no setter
            (setattr if is_cell(item) else object.__setattr__)(item, key, member)


def members(item: Any) -> dict[Any, Any]:
    """Return the members of `item` that a user's code can change."""
    if isinstance(item, list | collections.deque | set):
        return {WHOLE: Items(item)}
    if isinstance(item, MutableMapping):
        return dict(item)
    if isinstance(item, np.ndarray):
        return dict(enumerate(item.flat)) if item.dtype == object and item.flags.writeable else {}
    if walk.is_container(item):
        return {}
    if isinstance(item, types.FunctionType):
        return {key: each for key, each in walk.members(item).items() if key in item.__code__.co_freevars}
    return {key: member for key, member in walk.attributes(item).items() if is_users(item, key)}


def is_leaf(item: Any) -> bool:
    """Return whether `item` is saved by its content."""
    if isinstance(item, np.ndarray):
        return item.flags.writeable and not (item.dtype.hasobject or isinstance(item, np.memmap))
    return isinstance(item, GENERATORS) or (is_tensor(item) and (is_parameter(item) or not item.has_init))


def search(
    root: Any, name: str, packages: set[str], taken: Callable[[Any], bool], note: Callable[[walk.Found], Any]
) -> Iterator[tuple[walk.Found, Node]]:
    """Yield a node for each object in `root` that may hold a user's state. `note` is told of every object met.

    What library code keeps for itself is passed over, but for the Parameters and `Stateful` objects in a library
    object that a user's holds, such as an optimiser.
    """
    places = {"": _Place(own=True, reached=False, attribute=None, restores_itself=False)}

    seen, shared = set[int](), list[walk.Found]()

    def follow(found: walk.Found) -> bool:
        item, place = found.value, _place(found, places)
        if taken(item):
            return False
        note(found)
        if is_leaf(item):
            return place.own or (place.reached and is_parameter(item))
        return _may_enter(item, packages)

    for found in walk.walk(root, follow):
        item = found.value
        place = places[found.path] = _place(found, places) if found.parent else places[""]
        restore = getattr(type(item), "restore_state", None)
        place.restores_itself |= restore is not None and not is_library(restore)
        if not walk.is_container(item):
            code = item if isinstance(item, types.FunctionType) else type(item)
            expected = place.reached or not found.parent or is_cell(item) or not is_installed(code)
            place.own = expected and is_users(item, "")
        users = place.own and not is_leaf(item)
        if not found.parent:
            note(found)
        if is_leaf(item) or users or (restore and (place.reached or not found.parent)):
            start = members(item) if users else None
            yield found, Node(item, name, start, place.attribute, place.restores_itself)
        for key, value in shared_values(type(item)).items() if users and not walk.is_container(item) else ():
            # What a network computes with is part of it, wherever it is kept. Other global arrays are data.
            if is_leaf(value) and isinstance(value, GENERATORS) != is_cell(item):
                shared.append(walk.Found(f"{found.path}.@{key}", value, key, found))
        seen.add(id(item))
    for found in shared:
        if id(found.value) not in seen and not taken(found.value):
            seen.add(id(found.value))
            yield found, Node(found.value, name, None)


@attrs.define
class _Place:
    own: bool
    """Whether it is a user's attribute, or in containers that are. Of an entered object: whether it is a user's."""
    reached: bool
    """Whether a user's attribute is anywhere on its path."""
    attribute: tuple[Any, str] | None
    restores_itself: bool


class Items(list[Any]):
    """The items of a collection at one moment."""


def _place(found: walk.Found, places: Mapping[str, _Place]) -> _Place:
    assert found.parent
    parent, above = found.parent.value, places[found.parent.path]
    if walk.is_container(parent):
        return attrs.evolve(above, reached=above.reached or above.own)
    own = (above.own and is_users(parent, found.key)) or (is_cell(parent) and found.key in parent._buffers)
    return _Place(own, above.reached or own, (parent, found.key), above.restores_itself)


def _may_enter(item: Any, packages: set[str]) -> bool:
    """Another package's object is entered if it is only data, as a scaler is and a progress bar or a plot is not."""
    cls = type(item)
    if isinstance(item, Mapping) and not isinstance(item, dict):  # such as `os.environ`, or a file of arrays
        return not is_installed(cls) or cls is collections.UserDict
    if walk.is_container(item) or isinstance(item, types.FunctionType | types.SimpleNamespace):
        return True
    if is_library(cls) or is_cell(item) or not is_installed(cls) or walk.package_of(cls) in packages:
        return True
    return all(
        walk.is_container(each) or is_leaf(each) or isinstance(each, np.dtype) or _is_record(each)
        for each in (found.value for found in walk.walk(item))
    )


def _is_record(item: Any) -> bool:
    return bool(walk.attributes(item)) and not callable(item) and not hasattr(type(item), "close")


def _same(one: Any, other: Any) -> bool:
    if one is other:
        return not is_opaque(one)
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple | Items):
        return len(one) == len(other) and all(map(_same, one, other))
    return isinstance(one, walk.SCALARS) and bool(one == other)
