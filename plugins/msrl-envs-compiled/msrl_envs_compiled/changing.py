"""Changes a setting of a compiled environment in place, so that its kernel need not be compiled again."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.config.structure import structure
from msrl_core.errors import suggest


def changed_settings(owner: str, settings: Any, name: str, value: Any) -> Any:
    """Return `settings` with one of them changed, and checked as when the environment is built."""
    names = attrs.fields_dict(type(settings)).keys() - {"max_episode_steps"}
    if name not in names:
        raise InputError(
            f"{owner} has no setting {name!r} that can change. {suggest(name, names)} "
            "A compiled environment takes those of its Config, but not max_episode_steps."
        )
    try:
        return structure(type(settings), {name: value}, base=settings)
    except InputError as error:
        rounding = " Add integer=true to its schedule." if "whole number" in str(error) else ""
        raise InputError(f"In {owner}: {error}{rounding}") from None


def overwrite(record: Array, values: Mapping[str, Any], cause: str) -> None:
    """Write into the record that the kernel reads, unless a value would not fit its field."""
    arrays = {name: np.asarray(values[name]) for name in record.dtype.names or () if name in values}
    unseen = [name for name, value in values.items() if name not in arrays and np.asarray(value).dtype.kind in "biuf"]
    unfit = [
        name
        for name, array in arrays.items()
        if array.shape != record[name].shape[1:] or not np.can_cast(array.dtype, record[name].dtype, "same_kind")
    ]
    if misfits := unseen + unfit:
        raise InputError(
            f"Setting {cause} changes the type or the shape of `{misfits[0]}`, which the compiled code has fixed. "
            "Keep both as they were at the start: write 1.0 for a float, and pad an array to its largest size."
        )
    for name, array in arrays.items():
        record[name][0] = array
