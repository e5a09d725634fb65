"""Finds the Python values that a Cell's code can read, and tells when they change.

A compiler turns such values into constants. Attributes of Cells report their own changes. All else that a user's code
names (globals, closures, other objects' attributes, containers, arrays, generators) is compared before each call.
"""

import collections
import copy
import functools
import operator
import random
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from mindspore import nn

from msrl_core.arrays import is_cell, is_parameter, is_tensor
from msrl_core.state.generators import GENERATORS, generator_state, set_generator_state
from msrl_engine_mindspore.modes import depends_on_mode
from msrl_state import walk
from msrl_state.authorship import is_installed, may_read_state, names_in

_ABSENT = object()
_CELL_TABLES = ("_params", "_cells", "_buffers")
_CELL_INTERNALS = frozenset(vars(nn.Cell()))
_watches: weakref.WeakSet["Watch"] = weakref.WeakSet()
_set_attribute = nn.Cell.__setattr__


class Variable:
    """One place that holds a value: `get` reads it, and `set`, unless it is None, writes it."""

    def __init__(self, name: str, key: Any, get: Callable[[], Any], set: Callable[[Any], Any] | None = None) -> None:
        self.name, self.key, self.get, self.set = name, key, get, set
        self.accept()

    def accept(self) -> None:
        """Take the present value as the unchanged one."""
        self.value = self.get()
        self._read = _reader(self.value)
        self._contents = self._read and self._read(self.value)

    @property
    def is_mutable(self) -> bool:
        """Whether the value can change while the place keeps it."""
        return self._read is not None

    def changed(self) -> bool:
        """Return whether the place holds another value, or the value other contents."""
        value = self.get()
        if value is not self.value:
            return not (type(value) is type(self.value) and isinstance(value, _COMPARABLE) and value == self.value)
        return self._read is not None and self._read(value) != self._contents

    def keep(self) -> Callable[[], None]:
        """Return a call that puts the present value back, with its present contents."""
        value, kept = self.value, _copy(self.value) if self._read else None

        def put_back() -> None:
            if self.set and self.get() is not value:
                self.set(value)
            if self.changed():
                _refill(value, kept)

        return put_back


class Watch:
    """What the code of `cell`, and of the functions in `compiled`, can reach.

    Attributes:
        layers: The Cells among it.
        parameters: The Parameters among it.
        names: The names in the user's code.
        uses_global_generators: Whether that code names NumPy's or Python's `random`, or a function of theirs.
        suspect: Whether `changes` may find any.
    """

    def __init__(self, cell: Any, compiled: Iterable[Any] = ()) -> None:
        self.layers: dict[int, Any] = {}
        self.parameters: list[Any] = []
        self.names = {"construct", "bprop", "__call__"}
        self.uses_global_generators = False
        self._polled: dict[Any, Variable] = {}
        self._assigned: dict[Any, Variable] = {}
        self._seen: dict[tuple[int, bool], Any] = {}
        self._unnamed: dict[str, list[Callable[[], None]]] = collections.defaultdict(list)
        roots = [root for root in (cell, *filter(may_read_state, compiled)) if root is not None]
        self._packages = {walk.package_of(getattr(root, "__func__", root)) for root in roots}
        for root in roots:
            self._visit(root, False)
        del self._seen, self._unnamed
        self.suspect = bool(self._polled)
        _watches.add(self)

    @property
    def has_modes(self) -> bool:
        """Whether any of the code reads a `training` flag."""
        return "training" in self.names or depends_on_mode(self.layers.values())

    def trained_weights(self) -> list[Any]:
        """Return the Parameters that the optimisers among `layers` train."""
        return [weight for cell in self.layers.values() if isinstance(cell, nn.Optimizer) for weight in cell.parameters]

    def poll(self, name: str, get: Callable[[], Any]) -> None:
        """Watch one more value."""
        self._polled[name], self.suspect = Variable(name, name, get), True

    def changes(self) -> list[Variable]:
        """Return the variables whose values have changed since they were last accepted."""
        found = [variable for variable in self._polled.values() if variable.changed()]
        if self._assigned:
            found += [each for key, each in self._assigned.items() if key not in self._polled and each.changed()]
            self._assigned, self.suspect = {}, bool(self._polled)
        return found

    def keep(self) -> Callable[[], list[str]]:
        """Return a call that undoes every change from now on, and returns the names of what had changed."""
        kept = {key: variable.keep() for key, variable in self._polled.items()}

        def undo() -> list[str]:
            changed = self.changes()
            for variable in changed:
                (kept.get(variable.key) or variable.keep())()
            return [variable.name for variable in changed]

        return undo

    def before_assignment(self, cell: Any, name: str) -> None:
        """Note the value that an attribute of one of its Cells is about to lose."""
        if (id(cell), name) not in self._assigned and self._is_read(cell, name):
            self._assigned[id(cell), name], self.suspect = _cell_attribute(cell, name), True

    def _is_read(self, cell: Any, name: str) -> bool:
        if name in _CELL_INTERNALS or name in getattr(type(cell), "unread_by_graphs", ()):
            return False
        return name in self.names or "getattr" in self.names or _has_library_code(type(cell))

    def _visit(self, item: Any, users: bool) -> None:
        """`users` says that a user's code reads `item`, so that what it holds must be polled."""
        if isinstance(item, walk.SCALARS) or (id(item), users) in self._seen:
            return
        self._seen[id(item), users] = item
        self.uses_global_generators |= users and ("random" in self.names or _draws_globally(item))
        if is_parameter(item):
            self.parameters += [item] * ((id(item), not users) not in self._seen)
        elif is_cell(item):
            self._visit_cell(item)
        elif isinstance(item, types.FunctionType) and self._is_users(item):
            self._visit_function(item)
        elif isinstance(item, types.FunctionType | types.MethodType | functools.partial):
            for member in walk.members(item).values():
                self._visit(member, users)
        elif isinstance(item, property | staticmethod | classmethod):
            self._visit(item.fget if isinstance(item, property) else item.__func__, users)
        elif isinstance(item, Mapping):
            for key, member in list(item.items()):
                if not users:
                    self._visit(member, False)
                elif isinstance(key, str) and not (_is_data(member) or callable(member)):
                    self._when_named(key, functools.partial(self._add_item, item, key))
                else:
                    self._add_item(item, key)
        elif isinstance(item, (*walk.SEQUENCES, set, frozenset)):
            for member in item:
                self._add_fixed(member) if users else self._visit(member, False)
        elif isinstance(item, type):
            for base in filter(self._is_users, item.__mro__):
                self._visit_attributes(base, vars(base))
        elif isinstance(item, types.ModuleType):
            self._visit_attributes(item, vars(item) if self._is_users(item) else {})
        elif self._is_users(type(item)) or (users and not may_read_state(type(item))):
            self._visit(type(item), True)
            shadowed = {name: None for base in filter(may_read_state, type(item).__mro__) for name in _constants(base)}
            self._visit_attributes(item, shadowed | walk.attributes(item))

    def _is_users(self, code: Any) -> bool:
        """An installed package counts only if a Cell or a compiled function is from it. A logger's state is its own."""
        return may_read_state(code) and (not is_installed(code) or walk.package_of(code) in self._packages)

    def _visit_cell(self, cell: Any) -> None:
        self._packages.update(map(walk.package_of, type(cell).__mro__))
        if id(cell) in self.layers:
            return
        self.layers[id(cell)], cls = cell, type(cell)
        users = may_read_state(cls)
        if users:
            self._visit(cls, True)
            if _has_library_code(cls):  # which may call any of its methods
                bases = filter(may_read_state, cls.__mro__)
                self._name(name for base in bases for name in vars(base) if name[0] != "_")
        for name, member in walk.attributes(cell).items():
            if not users or is_cell(member) or is_parameter(member):
                self._visit(member, False)
            else:
                self._when_named(name, functools.partial(self._add_cell_attribute, cell, name), _is_data(member))
                if _has_library_code(cls):
                    self._visit(member, False)

    def _visit_function(self, function: types.FunctionType) -> None:
        names = names_in(function.__code__)
        self._name(names)
        for name in names & function.__globals__.keys():
            self._add_item(function.__globals__, name)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__" and name in walk.members(function):
                self._add_attribute(cell, "cell_contents", name)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._add_fixed(default)

    def _visit_attributes(self, owner: Any, attributes: Mapping[str, Any]) -> None:
        for name, member in list(attributes.items()):
            if isinstance(owner, type) and hasattr(member, "__get__"):
                self._when_named(name, functools.partial(self._visit, member, True))
            elif not name.startswith("__"):
                self._when_named(name, functools.partial(self._add_attribute, owner, name, name), _is_data(member))

    def _add_cell_attribute(self, cell: Any, name: str) -> None:
        variable = _cell_attribute(cell, name)
        self._add(variable) if variable.is_mutable else self._visit(variable.value, True)

    def _add_attribute(self, owner: Any, attribute: str, name: str) -> None:
        setter = setattr if isinstance(owner, type) else object.__setattr__  # a frozen class refuses its own
        get = functools.partial(getattr, owner, attribute, _ABSENT)
        self._add(Variable(name, (id(owner), attribute), get, functools.partial(setter, owner, attribute)))

    def _add_item(self, table: Any, key: Any) -> None:
        put = functools.partial(operator.setitem, table, key) if isinstance(table, dict) else None
        get = table.get if isinstance(table, dict) else functools.partial(Mapping.get, table)  # its own may differ
        self._add(Variable(str(key), (id(table), key), functools.partial(get, key, _ABSENT), put))

    def _add_fixed(self, item: Any) -> None:
        variable = Variable(f"a {type(item).__name__}", id(item), lambda: item)
        self._add(variable) if variable.is_mutable else self._visit(item, True)

    def _add(self, variable: Variable) -> None:
        if not isinstance(variable.value, types.ModuleType | type):
            self._polled.setdefault(variable.key, variable)
        self._visit(variable.value, True)

    def _when_named(self, name: str, follow: Callable[[], None], computed: bool = False) -> None:
        """Call `follow` once the user's code has `name`. With `computed`, a use of `getattr` is enough."""
        for trigger in (name, "getattr")[: 1 + computed]:
            follow() if trigger in self.names else self._unnamed[trigger].append(follow)

    def _name(self, names: Iterable[str]) -> None:
        for name in list(names):
            self.names.add(name)
            for follow in self._unnamed.pop(name, ()):
                follow()


def _cell_attribute(cell: Any, name: str) -> Variable:
    """MindSpore keeps Parameters, Cells and buffers in tables of their own, where `setattr` would not put a value."""
    table = next((vars(cell)[key] for key in _CELL_TABLES if name in vars(cell)[key]), vars(cell))

    def put(value: Any) -> None:
        for holder in (table, vars(cell)) if name in vars(cell) else (table,):
            holder.pop(name) if value is _ABSENT else holder.update({name: value})

    get = functools.partial(table.get, name, _ABSENT)
    return Variable(f"{type(cell).__name__}.{name}", (id(cell), name), get, put)


def _has_library_code(cls: type) -> bool:
    return any(not may_read_state(base) for base in cls.__mro__ if base not in nn.Cell.__mro__)


def _draws_globally(item: Any) -> bool:
    bound_to = item.__self__ if isinstance(item, types.MethodType | types.BuiltinMethodType) else None
    return item is random or item is np.random or bound_to is random._inst or bound_to is np.random.mtrand._rand


def _constants(cls: type) -> list[str]:
    return [name for name, member in vars(cls).items() if not hasattr(member, "__get__")]


def _is_data(value: Any) -> bool:
    return isinstance(value, (*walk.SCALARS, np.ndarray)) or is_tensor(value)


_COMPARABLE = (*walk.SCALARS, types.MethodType)


def _reader(value: Any) -> Callable[[Any], Any] | None:
    """Return a function that gives the contents of a mutable value in a form that compares exactly."""
    if isinstance(value, np.ndarray):
        return np.ndarray.tobytes
    if is_tensor(value):
        return None if is_parameter(value) else _tensor_bytes
    if isinstance(value, list | collections.deque | set | dict):
        return _identities
    return generator_state if isinstance(value, GENERATORS) else None


def _tensor_bytes(tensor: Any) -> bytes:
    return tensor.asnumpy().tobytes()


def _identities(items: Any) -> list[Any]:
    return [item if isinstance(item, walk.SCALARS) else id(item) for item in items]


def _copy(value: Any) -> Any:
    if is_tensor(value):
        return value.asnumpy().copy()
    return generator_state(value) if isinstance(value, GENERATORS) else copy.copy(value)


def _refill(value: Any, kept: Any) -> None:
    if is_tensor(value):
        value.asnumpy()[...] = kept
    elif isinstance(value, np.ndarray):
        value[...] = kept
    elif isinstance(value, GENERATORS):
        set_generator_state(value, kept)
    else:
        value.clear()
        (value.update if isinstance(value, set | dict) else value.extend)(kept)


def _reporting_setattr(cell: Any, name: str, value: Any) -> None:
    for watch in list(_watches):
        if id(cell) in watch.layers:
            watch.before_assignment(cell, name)
    _set_attribute(cell, name, value)


nn.Cell.__setattr__ = _reporting_setattr
