"""Finds a user's state by comparing each part with how it was built."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from msrl_core import InputError, state
from msrl_core.arrays import as_array, is_cell, is_parameter, is_tensor
from msrl_core.notices import log
from msrl_core.state import State, Stateful
from msrl_core.state.generators import GENERATORS
from msrl_state import walk
from msrl_state.tracking import changes, lazy
from msrl_state.tracking.nodes import UNSET, WHOLE, Node, is_leaf, members, search
from msrl_state.tracking.objects import Encoded, ObjectCodec
from msrl_state.values import UnsupportedError

__all__ = ["KEY", "Tracker"]

KEY = "@attributes"
"""The name of a tracker among the parts of a checkpoint. It comes last, and no attribute can have its name."""


class Tracker:
    """Finds and saves the state that parts do not declare: tensors, arrays, generators and changed Python values.

    A Python value that has not changed since its part was built is a setting, and a resumed part keeps its own.

    Args:
        apart: Tells the objects that are saved elsewhere or not at all, such as environments.
        policy: For a tracker of training, that of the policy, whose objects it refers to but does not save.
        settings: For the tracker of a policy, a digest of what it is built from. Under the same settings even its
            unchanged numbers are restored, since they may have been drawn at random.
        repeated: The methods that a resumed part must call again, as `Initialisers` takes them.
    """

    def __init__(
        self,
        apart: Callable[[Any], bool],
        *,
        policy: "Tracker | None" = None,
        settings: int | None = None,
        repeated: Iterable[str] = (),
    ) -> None:
        self._apart, self._policy, self._settings, self._repeated = apart, policy, settings, repeated
        self._named: dict[str, Callable[[], Any]] = {}
        self._nodes: dict[str, Node] = {}
        self._known: dict[str, Any] = {}
        self._paths: dict[int, tuple[str, Any]] = {}  # holding each value keeps its id from being reused
        self._packages: set[str] = set()
        self._rates: dict[str, Any] = {}
        self._pending: list[Any] = []
        self._has_saved = False

    @property
    def has_users_code(self) -> bool:
        """Whether any tracked object is a user's, or is held by one."""
        return any(node.start is not None or is_leaf(node.value) for node in self._nodes.values())

    def tracks(self, name: str, part: Any) -> bool:
        """Return whether `part` is tracked under this name."""
        return name in self._named and self._known.get(name) is part

    def track(self, name: str, part: Any, named: Callable[[], Any] = dict) -> None:
        """Note what `part` holds now. `named` returns what the same checkpoint holds of it by name, for `state.save`.

        Tracking a part again starts from its present state, and keeps the paths of what was found before.
        """
        self._named[name] = named
        self._packages.add(walk.package_of(type(part)))
        self._nodes = {path: node for path, node in self._nodes.items() if node.root != name}
        elsewhere = {*(id(node.value) for node in self._nodes.values()), *(self._policy._paths if self._policy else ())}

        def note(found: walk.Found) -> str:
            fresh = f"{name}.{found.path}" if found.parent else name
            if isinstance(found.value, tuple | frozenset):  # Python shares equal constants as it likes
                return fresh
            path = self._paths.setdefault(id(found.value), (fresh, found.value))[0]
            self._known[path] = found.value
            return path

        for found, node in search(part, name, self._packages, lambda it: id(it) in elsewhere or self._apart(it), note):
            self._nodes[path := note(found)] = node
            if found.key == "learning_rate" and found.parent and walk.is_optimizer(found.parent.value):
                self._rates[path] = as_array(found.value).copy()

    def save_state(self) -> State:
        """Return the arrays by path, and the Python values as `@values` and `@data`."""
        self._has_saved = True
        if not self.has_users_code:
            return self._save_leaves()
        codec = self._codec()
        record = self._save_values(codec) | {"objects": codec.objects, "parameters": self._parameters()}
        data = np.frombuffer(bytes(codec.arrays), np.uint8)
        return self._save_leaves() | {"@values": state.pack(record).view(Encoded), "@data": data.view(Encoded)}

    def restore_state(self, saved: State, prefix: str = "") -> None:
        """Restore what `save_state` returned, for the parts whose names begin with `prefix`."""
        nodes = {path: node for path, node in self._nodes.items() if node.root.startswith(prefix)}
        lost = list(self._restore_leaves(nodes, saved))
        if "@values" not in saved or not self.has_users_code:
            return
        record = state.unpack(saved["@values"])
        lacking = sorted((nodes.keys() & self._parameters()).difference(record["parameters"]))
        if lacking and self._policy is None:
            raise InputError(f"The saved state has no {lacking[0]!r}. Use the settings that it was saved with.")
        if lacking:
            log.warning("The checkpoint has no %s, so %d Parameters start afresh.", lacking[0], len(lacking))
        lost += [name for path, name in record["lost"] if path in nodes]
        codec = self._codec(record["objects"], saved["@data"].tobytes())
        if self._has_saved:
            changes.revert(nodes, self._codec())
        if self._settings is not None and record["settings"] == self._settings:
            lost += changes.restore(nodes, record["constants"], codec)
        lost += changes.restore(nodes, record["changes"], codec)
        if not prefix:
            self._restore_optimizers(record["optimizers"], codec)
        if lost:
            log.warning(
                "The checkpoint cannot restore %s. Build that in `__init__`, or give its owner `save_state` and "
                "`restore_state`.",
                ", ".join(lost),
            )

    def _codec(self, *content: Any) -> ObjectCodec:
        known = self._known | (self._policy._known if self._policy else {})
        return ObjectCodec(known, self._packages, self._apart, *content)

    def _parameters(self) -> list[str]:
        return [path for path, node in self._nodes.items() if is_parameter(node.value)]

    def _save_leaves(self) -> State:
        if not self._nodes:
            return {}
        parts = {name: named() for name, named in self._named.items()}
        named = {id(part): part for part in _named_parts(parts)}
        unnamed = {path: node.value for path, node in self._nodes.items() if id(node.value) not in named}
        saved = State()
        for path, item in unnamed.items():
            if id(item) not in named and (isinstance(item, GENERATORS) or hasattr(type(item), "restore_state")):
                saved |= state.save({path: item})
                named |= {id(part): part for part in _named_parts(item)}
        arrays = {
            path: as_array(item)
            for path, item in unnamed.items()
            if id(item) not in named and is_leaf(item) and not isinstance(item, GENERATORS)
        }
        # A `save_state` may give an array, or its first rows, without naming it.
        given = [*saved.values(), *(state.save(parts).values() if arrays else ())]
        addresses = {array.ctypes.data for array in given}
        for path, array in arrays.items():
            is_setting = path in self._rates and np.array_equal(array, self._rates[path])
            if array.ctypes.data not in addresses and not is_setting:
                saved[path] = array if is_parameter(unnamed[path]) else state.storable(array)
        return saved

    def _restore_leaves(self, nodes: Mapping[str, Node], saved: State) -> Iterator[str]:
        paths = {key[:end] for key in saved for end in range(1, len(key) + 1) if key[end : end + 1] in ("", "/")}
        weights = [as_array(each) for each in self._codec().known.values() if paths and is_parameter(each)]
        for path in filter(paths.__contains__, nodes):
            item = nodes[path].value
            is_array = isinstance(item, np.ndarray) or (is_tensor(item) and not is_parameter(item))
            if is_array and any(np.may_share_memory(as_array(item), each) for each in weights):
                continue  # a view of a Parameter, which binding may have left behind with older values
            try:
                if is_leaf(item) or hasattr(type(item), "restore_state"):
                    state.restore({path: item}, saved)
            except InputError:
                if self._policy is None or not is_array:
                    raise
                yield path

    def _save_values(self, codec: ObjectCodec) -> dict[str, Any]:
        encoded, unsaved = changes.encode(self._nodes, codec)
        holders = (changes.attribute_of(node, key) for _, node, key, _ in unsaved)
        initialisers = lazy.Initialisers(holders, self._repeated)
        kept, lost, optimizers = [], [], list(self._pending)
        for path, node, key, member, data in encoded:
            start = getattr(type(node.value), str(key), None) if node.started_as(key) is UNSET else node.started_as(key)
            if not initialisers.guards(node.value, key, start is None, member):
                kept.append([path, *data])
        for path, _, key, member in unsaved:
            found = lazy.optimizers_in(member, codec.paths)
            optimizers += [(type(each).__name__, each.parameters, state.save(lazy.slots(each))) for each in found]
            if self._is_lost(member, {*codec.paths, *map(id, found)}):
                lost.append([path, path if key is WHOLE else f"{path}.{key}"])
        return {
            "changes": kept,
            "settings": self._settings,
            "constants": [] if self._settings is None else list(changes.encode_constants(self._nodes, codec)),
            "optimizers": [[name, *codec.encode((tuple(weights), own))["tuple"]] for name, weights, own in optimizers],
            "lost": lost,
        }

    def _is_lost(self, member: Any, known: set[int]) -> bool:
        """Whether a value that cannot be saved has weights, or is anything but code, open files and other parts."""
        found = walk.walk(member, lambda it: not (id(it.value) in known or self._apart(it.value)))
        if self._apart(member) or not any(is_parameter(each.value) for each in found):
            held = (each.value for each in walk.walk(member, lambda it: not callable(it.parent and it.parent.value)))
            return not any(callable(each) or self._apart(each) or changes.is_resource(each) for each in held)
        return True

    def _restore_optimizers(self, described: Iterable[Any], codec: ObjectCodec) -> None:
        """An optimiser that was made after its part either replaced one that is there now, or will be made again."""
        self._pending.clear()
        for name, encoded_weights, arrays in described:
            with contextlib.suppress(UnsupportedError):
                weights, saved = list(codec.decode(encoded_weights)), codec.decode(arrays)
                held = (each for node in self._nodes.values() for each in members(node.value).values())
                live = [each for each in walk.cells(list(held)).values() if walk.is_optimizer(each)]
                if same := [each for each in live if lazy.matches(each, name, weights)]:
                    state.restore(lazy.slots(same[0]), saved)
                else:
                    lazy.restore_when_built(self._pending, name, weights, saved)


def _named_parts(part: Any) -> Iterator[Any]:
    """Yield `part` and each part that `save` would reach in it by name."""
    yield part
    if hasattr(part, "save_state"):
        if type(part).save_state is Stateful.save_state:
            yield from _named_parts(part.state_parts())
    elif isinstance(part, Mapping | list | tuple) or is_cell(part):
        for member in (state.cell_parts(part) if is_cell(part) else walk.members(part)).values():
            yield from _named_parts(member)
