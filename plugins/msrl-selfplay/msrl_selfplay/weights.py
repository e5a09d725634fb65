"""Copies of a policy's state, and lists of them in a checkpoint."""

from collections.abc import Sequence

from msrl_core.state import State, section, storable


def detached(weights: State) -> State:
    """Return a copy that training does not change, and that a checkpoint accepts even if it holds a mask of -inf."""
    return {name: storable(array).copy() for name, array in weights.items()}


def flatten(name: str, policies: Sequence[State]) -> State:
    """Return several policies as the arrays of one state."""
    return {f"{name}/{index}/{key}": array for index, policy in enumerate(policies) for key, array in policy.items()}


def unflatten(name: str, state: State) -> list[State]:
    """Undo `flatten`."""
    saved = section(state, name)
    count = len({key.partition("/")[0] for key in saved})
    return [detached(section(saved, str(index))) for index in range(count)]
