"""Checks that a run's weights fit the spaces in which they are to be used."""

from typing import Any

import attrs
import numpy as np

from msrl_core import InputError, Run
from msrl_core.environment import DictSpace, Spaces, TupleSpace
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


def check_playable(run: Run, spaces: Spaces) -> None:
    """Raise an error unless `run` can act in `spaces`. Action bounds that came from data may be narrower."""
    own, given = Spaces.from_json(run.config[RECORDED]["spaces"]).action, spaces.action
    if own.batch_shape and not given.batch_shape and own.feature_shape == given.feature_shape:
        raise InputError(
            f"{run.directory} acts for {own.batch_shape[0]} agents at once, but this environment is for one agent, as "
            "any with env.opponent is. Leave env.opponent out, and set a team's opponents with "
            "algorithm.teams.NAME=random. The run can itself be the env.opponent of a single-agent run."
        )
    if run.config["env"]["type"] is None and (own.shape, own.np_dtype, own.is_mixed) == (
        given.shape,
        given.np_dtype,
        given.is_mixed,
    ):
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


def _features(action: Any) -> Any:
    """Return how many features an action has, and the bounds of the discrete ones."""
    return action.low.size, action.categories and np.ravel(action.categories.boundary).tolist()
