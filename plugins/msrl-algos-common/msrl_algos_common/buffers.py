"""Puts the buffer that the setting `buffer` names in the place of an algorithm's own."""

import inspect
from typing import Any

from msrl_algos_common.components import as_table, chosen
from msrl_algos_common.config import ReplayConfig
from msrl_core import InputError
from msrl_core.config.component import component_class
from msrl_core.errors import suggest
from msrl_state.authorship import is_library


def with_chosen_buffer(section: dict[str, Any], config: Any) -> dict[str, Any]:
    """Return a `replay_buffer` section with the class that the settings name, if any, and its arguments."""
    if (given := chosen(config, "buffer")) is None:
        return section
    from msrl_core.core import Buffer  # with Numba, which `msrl describe` does without

    base = Buffer if section["type"] == "uniform" else component_class("buffer", section["type"], Buffer)
    cls, own = component_class("buffer", given, base), as_table(given)
    del own["type"]
    _refuse_unused_methods(cls)
    arguments = inspect.signature(cls).parameters
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values())
    if not takes_any and (unknown := sorted(own.keys() - arguments.keys())):
        raise InputError(f"The buffer {cls.__name__} has no argument {unknown[0]}. {suggest(unknown[0], arguments)}")
    return section | {"type": cls, "params": section.get("params", {}) | own}


def is_prioritized(config: ReplayConfig) -> bool:
    """Return whether replay is by priority, because the settings say so or name such a buffer."""
    if (given := chosen(config, "buffer")) is None:
        return config.prioritized
    from msrl_core.core import Buffer

    by_priority = issubclass(component_class("buffer", given, Buffer), component_class("buffer", "priority", Buffer))
    if config.prioritized and not by_priority:
        raise InputError(
            "With algorithm.prioritized, algorithm.buffer must be a subclass of PriorityReplayBuffer. Unset one."
        )
    return by_priority


def _refuse_unused_methods(cls: Any) -> None:
    """Training binds a buffer's `writer` and `draw`, and never calls `insert` or `sample`."""
    from msrl_core.core import Buffer

    base = next(each for each in cls.__mro__ if is_library(each))
    own = cls.__mro__[: cls.__mro__.index(base)]
    draws = any("draw" in (*vars(each), *each.__init__.__code__.co_names) for each in own if issubclass(each, Buffer))
    if cls.insert is not base.insert and cls.writer is base.writer:
        raise InputError(f"Training would never call {cls.__name__}.insert. To change what is stored, write `writer`.")
    if not draws and (base is Buffer or cls.sample is not base.sample):
        raise InputError(
            f"{cls.__name__} has no `draw`, and training never calls `sample`. Write a method `draw(self)` that puts "
            "the slots of a batch, from 0 to `self.size()`, into the array `self.indices`."
        )
