"""Encodes and applies the changes to the members of tracked objects."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from msrl_state import walk
from msrl_state.tracking.nodes import UNSET, WHOLE, Items, Node
from msrl_state.tracking.objects import Encoded, ObjectCodec, is_opaque
from msrl_state.values import UnsupportedError


def encode(nodes: Mapping[str, Node], codec: ObjectCodec) -> tuple[list[Any], list[Any]]:
    """Return the changed members that can be saved, with their data, and those that cannot."""
    encoded, unsaved = [], []
    for path, node in nodes.items():
        for key, member in node.changes().items():
            try:
                value = [] if member is UNSET else [codec.attempt(tuple(member) if key is WHOLE else member)]
                encoded.append((path, node, key, member, [codec.attempt(key), *value]))
            except UnsupportedError:
                unsaved.append((path, node, key, member))
    return encoded, unsaved


def restore(nodes: Mapping[str, Node], changes: Iterable[Any], codec: ObjectCodec) -> Iterator[str]:
    """Apply saved changes, but for those that a part's own `restore_state` has made. Yield what cannot be decoded."""
    restored = {path: node.changes() for path, node in nodes.items() if node.restores_itself}
    for path, encoded_key, *value in changes:
        if path in nodes:
            try:
                if (key := codec.decode(encoded_key)) not in restored.get(path, ()):
                    nodes[path].put(key, codec.decode(value[0]) if value else UNSET)
            except (UnsupportedError, RecursionError):
                yield f"{path}.{encoded_key}"


def attribute_of(node: Node, key: Any) -> tuple[Any, str, bool]:
    """Return the object and the attribute that hold a member, and whether a container lies between."""
    return (*node.attribute, True) if walk.is_container(node.value) and node.attribute else (node.value, key, False)


def revert(nodes: Mapping[str, Node], codec: ObjectCodec) -> None:
    """Undo the changes of a process that goes back to an earlier checkpoint, but in objects that have initialised."""
    encoded, unsaved = encode(nodes, codec)
    kept = {id(attribute_of(node, key)[0]) for _, node, key, _ in unsaved}
    for _, node, key, _, _ in encoded:
        if not node.restores_itself and id(node.value) not in kept:
            node.put(key, node.started_as(key))


def encode_constants(nodes: Mapping[str, Node], codec: ObjectCodec) -> Iterator[Any]:
    """Yield the numbers that the objects started with, in the form of changes."""
    for path, node in nodes.items():
        for key, member in (node.start or {}).items():
            if type(key) in (str, int) and _is_numbers(member):
                yield [path, key, codec.encode(tuple(member) if key is WHOLE else member)]


def is_resource(item: Any) -> bool:
    """Return whether `item` belongs to this process, as an open file or a lock does."""
    is_system = walk.package_of(type(item)) in ("logging", "threading", "_thread", "datetime")
    return is_system or isinstance(item, Encoded) or (hasattr(type(item), "close") and not is_opaque(item))


def _is_numbers(member: Any) -> bool:
    if isinstance(member, tuple | list):
        return type(member) in (tuple, Items) and bool(member) and all(map(_is_numbers, member))
    return type(member) in (int, float) or (isinstance(member, np.generic) and isinstance(member, numbers.Real))
