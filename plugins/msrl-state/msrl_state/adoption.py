"""Makes a Cell own the layers and Parameters that it keeps in lists, dicts and other plain containers.

MindSpore sees only those that are attributes, so the others would run but never be trained. After `install`, they are
among a Cell's `parameters_and_names`, `trainable_params` and `named_buffers`, and they follow its `set_train`.
"""

import functools
import itertools
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msrl_core.arrays import is_cell, is_parameter, is_tensor
from msrl_core.engine import Engine
from msrl_state import walk
from msrl_state.authorship import is_library, is_users

__all__ = ["contained", "install", "name_apart", "optimizer_parts"]

_parts: weakref.WeakSet[type] = weakref.WeakSet()


@functools.cache
def install() -> None:
    """Extend `nn.Cell`, for the rest of the process. A Cell without such containers behaves as it did."""
    from mindspore import nn

    registered, own_buffers, set_registered = nn.Cell.parameters_and_names, nn.Cell.named_buffers, nn.Cell.set_train

    @functools.wraps(registered)
    def parameters_and_names(cell: Any, name_prefix: str = "", expand: bool = True) -> Iterator[tuple[str, Any]]:
        named = list(registered(cell, name_prefix, expand))
        known = {id(parameter) for _, parameter in named}
        adopted = [
            (f"{name_prefix}.{found.path}" if name_prefix else found.path, found.value)
            for found in contained(cell)
            if is_parameter(found.value) and id(found.value) not in known and (expand or _holder(found) is cell)
        ]
        taken = {parameter.name for _, parameter in named} if adopted else set()
        for path, parameter in adopted:
            parameter.is_adopted = True
            _rename(parameter, path, taken)
        adopt_slots(parameter for _, parameter in named + adopted)
        yield from named + adopted

    @functools.wraps(own_buffers)
    def named_buffers(cell: Any, prefix: str = "", recurse: bool = True, **options: Any) -> Iterator[tuple[str, Any]]:
        if not recurse:
            yield from own_buffers(cell, prefix, recurse, **options)
        for found in contained(cell) if recurse else ():
            if is_tensor(found.value) and found.key in getattr(found.parent and found.parent.value, "_buffers", ()):
                yield f"{prefix}.{found.path}" if prefix else found.path, found.value

    @functools.wraps(set_registered)
    def set_train(cell: Any, mode: bool = True) -> Any:
        for found in contained(cell):
            if is_cell(found.value):
                set_registered(found.value, mode)
        return set_registered(cell, mode)

    for method in (parameters_and_names, named_buffers, set_train):
        setattr(nn.Cell, method.__name__, method)


def declare_part(cls: Any) -> Any:
    """Return `cls`, the class of a part of an algorithm. A Cell that refers to one does not own its networks."""
    if isinstance(cls, type) and cls.__module__ != "builtins":
        _parts.add(cls)
    return cls


def contained(cell: Any) -> list[walk.Found]:
    """Return what a Cell owns beside its registered layers. It does not own its parent, or a part of the algorithm."""
    if all(is_library(type(inner)) and not inner._buffers for _, inner in cell.cells_and_names()):
        return []
    return [found for found in walk.walk(cell, _is_owned) if not found.registered]


def is_adopted(parameter: Any) -> bool:
    """Return whether a Parameter was found in a plain container. Older checkpoints lack those."""
    return getattr(parameter, "is_adopted", False)


def adopt_slots(weights: Iterable[Any]) -> None:
    """Mark what optimisers keep for the adopted ones among `weights`, such as Adam's moments, as adopted too."""
    for weight in filter(is_adopted, weights):
        for slot in getattr(weight.param_info, "cloned_obj", ()):
            slot.is_adopted = True


def optimizer_parts(optimizer: Any) -> dict[str, Any]:
    """Name an optimiser's own Parameters by position, since their names follow those of the weights.

    What belongs to adopted weights is counted last, which leaves the others where older checkpoints have them. Call
    this once, when the optimiser is made: a weight may be adopted later.
    """
    adopt_slots(optimizer.parameters)
    weights, listed = set(map(id, optimizer.parameters)), sorted(optimizer.get_parameters(), key=is_adopted)
    return {str(index): part for index, part in enumerate(listed) if id(part) not in weights}


def name_apart(parameters: Iterable[Any]) -> list[Any]:
    """Return the Parameters, renamed where their names clash, as an optimiser or a `ParameterTuple` needs."""
    listed, taken = list(parameters), set[str]()
    for parameter in {id(each): each for each in listed}.values():
        _rename(parameter, parameter.name, taken)
    return listed


def _rename(parameter: Any, wanted: str, taken: set[str]) -> None:
    if parameter.name in taken:
        names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
        parameter.name = next(name for name in names if name not in taken)
    taken.add(parameter.name)


def _is_owned(found: walk.Found) -> bool:
    assert found.parent
    item, parent = found.value, found.parent.value
    if is_cell(parent) and any(found.key in table for table in (parent._params, parent._cells, parent._buffers)):
        return True
    if not (walk.is_container(parent) or is_users(parent, found.key)) or type(item) in _parts:
        return False
    if isinstance(item, Mapping):  # the `params` of a part, which hold every other part
        return not any(isinstance(member, Engine) for member in item.values())
    if is_cell(item) and item._create_time < (holder := _holder(found))._create_time:
        return not any(inner.value is holder for inner in walk.walk(item))
    return True


def _holder(found: walk.Found) -> Any:
    """Return the nearest Cell above `found`."""
    assert found.parent
    return found.parent.value if is_cell(found.parent.value) else _holder(found.parent)
