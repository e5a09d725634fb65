"""Checks that a run's weights fit the spaces in which they are to be used."""

from functools import partial
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError, Run
from msrl_core.environment import DictSpace, Spaces, TupleSpace
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves
from msrl_runs.config.layers import RECORDED

__all__ = ["check_playable"]

_NESTED = (DictSpace, TupleSpace)


def check_start(source: Run, spaces: Spaces, any_bounds: bool = False) -> None:
    """Refuse to use the weights of `source` in other spaces than they were trained in."""
    trained = Spaces.from_json(source.config[RECORDED]["spaces"])
    if any_bounds and _features(trained.action) == _features(spaces.action):
        trained = attrs.evolve(trained, action=spaces.action)
    try:
        check_spaces(trained, spaces, f"{source.directory} was trained with")
    except InputError as error:
        if source.config["env"]["type"] is None:
            raise InputError(f"{error} Or train that run again with env=NAME: its spaces came from its data.") from None
        raise


def check_playable(run: Run, spaces: Spaces, by_key: bool = False) -> None:
    """Raise an error unless `run` can act in `spaces`. Spaces that came from data need not match exactly.

    Their action bounds may be narrower, and they take a discrete observation as the number that the logs held.

    Args:
        by_key: Whether the caller picks the parts of a Dict observation by key, so that their order is free.
    """
    trained, from_data = Spaces.from_json(run.config[RECORDED]["spaces"]), run.config["env"]["type"] is None
    own, given = trained.action, spaces.action
    if own.batch_shape and not given.batch_shape and own.feature_shape == given.feature_shape:
        raise InputError(
            f"{run.directory} acts for {own.batch_shape[0]} agents at once, but this environment is for one agent, as "
            "any with env.opponent is. Leave env.opponent out, and set a team's opponents with "
            "algorithm.teams.NAME=random. The run can itself be the env.opponent of a single-agent run."
        )
    form = _shapes if from_data and _is_numeric(trained.observation) else partial(_form, name="observation")
    same_order = _keys(trained.observation) == _keys(spaces.observation)
    if form(trained.observation) == form(spaces.observation) and (by_key or same_order):
        spaces = attrs.evolve(spaces, observation=trained.observation)
    if from_data and (own.shape, own.np_dtype, own.is_mixed) == (given.shape, given.np_dtype, given.is_mixed):
        within = np.all(own.low >= given.low) and np.all(own.high <= given.high)
        spaces = attrs.evolve(spaces, action=own) if within and spaces.mask is None else spaces
    check_start(run, spaces)


def check_spaces(trained: Spaces, spaces: Spaces, source: str, other: str = "this environment") -> None:
    """Refuse `spaces` unless weights for the `trained` ones fit them. `source` and `other` begin the two clauses."""
    for name in ("observation", "action"):
        old, new = getattr(trained, name), getattr(spaces, name)
        if _form(old, name) != _form(new, name):
            where, old, new = _differing_part(old, new, name)
            raise InputError(
                f"{source} the {name}{where} space {old}, but {other} has {new}. "
                "Use an environment with matching spaces."
            )
        if (before := _keys(unpacked(old))) != (now := _keys(unpacked(new))) and sorted(before) == sorted(now):
            raise InputError(
                f"{source} the {name} keys in the order {', '.join(before)}, but {other} has {', '.join(now)}. "
                "The weights depend on that order, so declare the Dict space in the first one."
            )


def _differing_part(old: Any, new: Any, name: str) -> tuple[str, Any, Any]:
    """Return the index of the first part in which two spaces differ, and that part of each."""
    if isinstance(old, _NESTED) and isinstance(new, _NESTED) and list(old.parts) == list(new.parts):
        for key in old.parts:
            if _form(old[key], name) != _form(new[key], name):
                where, *parts = _differing_part(old[key], new[key], name)
                return f"[{key!r}]{where}", parts[0], parts[1]
    return "", old, new


def _form(space: Any, name: str) -> Any:
    """What weights depend on. The bounds of a continuous observation may differ."""
    return space.assemble(
        (leaf.shape, leaf.is_discrete, (leaf.is_discrete or name == "action") and np.array(leaf.boundary).tolist())
        for leaf in space.leaf_spaces
    )


def _keys(space: Any) -> list[str]:
    """Return the path of each leaf, in the order in which networks take them."""
    return [name.removeprefix(".") for name, _ in named_leaves(space, "")]


def _shapes(space: Any) -> Any:
    return space.assemble(leaf.shape for leaf in space.leaf_spaces)


def _is_numeric(space: Any) -> bool:
    return not any(leaf.is_discrete for leaf in space.leaf_spaces)


def _features(action: Any) -> Any:
    """Return how many features an action has, and the bounds of the discrete ones."""
    return action.low.size, action.categories and np.ravel(action.categories.boundary).tolist()
