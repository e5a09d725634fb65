"""Writes another algorithm's actor into the state of a new model."""

import re
from typing import Any

import numpy as np

from msrl_algos_common.distributions import Box
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import DictSpace, Space, Spaces
from msrl_core.state import State
from msrl_envs_common.packing import unpacked

LOG_STDS = -3.0, -2.0
"""The range of the first log deviation. Less would not explore, and more would not act like the policy."""
_STATISTICS_COUNT = 1_000_000
"""For how many steps the source's statistics count, so that they move no faster than the actor can follow."""
_ACTOR = re.compile(r"weights/(actor\.|remember\.\w+\.0\.)")
_LOG_STD = re.compile(r"weights/actions\..*log_std")
_INPUTS = "weights/prepare.", "observations/"
_HEAD = "weights/actor.head."


def with_actor(own: State, saved: State, trained: Spaces, spaces: Spaces, squashes: bool) -> State:
    """Return `own` with the actor and the observations' statistics of `saved`, which was trained in `trained`."""
    _check_order(trained, spaces)
    if any(name.startswith("weights/online.") for name in saved):
        saved = _q_values_as_logits(saved, spaces.action)
    actor = {name: array for name, array in saved.items() if _ACTOR.match(name)}
    inputs = {name: saved[name] for name in own if name in saved and name.startswith(_INPUTS)}
    last = max(int(name.split(".")[2]) for name in actor if name.startswith(_HEAD) and name.endswith(".weight"))
    if trained.action.continuous and spaces.action.continuous:
        scale, shift = _rescaling(trained.action.continuous, spaces.action.continuous)
        learned = next((saved[name] for name in saved if _LOG_STD.fullmatch(name)), None)
        log_std = np.full(len(scale), np.mean(LOG_STDS)) if learned is None else learned + np.log(scale + 1e-6)
        log_std = np.clip(log_std, *LOG_STDS)
        size = len(scale) + (sum(spaces.action.categories.sizes) if spaces.action.categories else 0)
        weight, bias = (actor[f"{_HEAD}{last}.{name}"][:size] for name in ("weight", "bias"))
        if squashes:  # its deviations are further outputs
            weight, bias = np.pad(weight, ((0, len(scale)), (0, 0))), np.concatenate([bias, log_std])
        own = own | dict.fromkeys(filter(_LOG_STD.fullmatch, own), log_std)
        actor |= {f"{_HEAD}{last}.weight": weight, f"{_HEAD}{last}.bias": bias}
        actor |= {f"{_HEAD}{last + 1}.scale": scale, f"{_HEAD}{last + 1}.shift": shift}
    if different := actor.keys() ^ set(filter(_ACTOR.match, own)):
        raise InputError(
            f"Only one of the two actors has {min(different)!r}. Leave out algorithm.hidden, network, memory and "
            "layer_norm, which are then the source's."
        )
    for name in [name for name in inputs if name.endswith("/count")]:
        factor = max(_STATISTICS_COUNT / max(inputs[name].item(), 1), 1)
        for weighted in (name, name.replace("/count", "/squares")):
            inputs[weighted] = inputs[weighted] * factor
    return own | inputs | actor


def _rescaling(trained: Space, space: Space) -> tuple[Array, Array]:
    """Return the scale and the shift that turn a choice in `trained` into the same action's choice in `space`."""
    old, new = Box(trained), Box(space)
    radius = np.where(new.radius.asnumpy() > 0, new.radius.asnumpy(), 1)
    return old.radius.asnumpy() / radius, (old.centre.asnumpy() - new.centre.asnumpy()) / radius


def _q_values_as_logits(saved: State, space: Space) -> State:
    """Conservative Q-learning trains its Q-values as logits of the logged actions, too."""
    if len(space.sizes) > 1:
        raise InputError(
            "It has a Q-value for each combination of the action's features, and no actor. Fine-tune it with dqn, or "
            "learn from the data with implicit-q."
        )
    return {name.replace("weights/online.", "weights/actor."): array for name, array in saved.items()}


def _check_order(trained: Spaces, spaces: Spaces) -> None:
    """Parts that come from a table's columns may be in another order than the environment's."""

    def keys(space: Any) -> list[Any]:
        space = unpacked(space)
        return [(key, keys(part)) for key, part in space.parts.items()] if isinstance(space, DictSpace) else []

    for name in ("observation", "action"):
        if keys(old := getattr(trained, name)) != keys(new := getattr(spaces, name)):
            raise InputError(
                f"Its {name} is {old}, which has other parts or another order than {new}. Train it again with env=NAME."
            )
