"""Plays one copy both compiled and as plain Python, and refuses it if the two differ."""

from collections.abc import Callable
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.kernels import Call


def compare_with_python(env: Any, python: Callable[[bool], None], compile_: Callable[[], tuple[Call, Call]]) -> None:
    """Take each of `env.trial_steps` steps both ways from the same state, and leave `env` as it was.

    Python goes first, since its errors show the line that raised them.
    """
    arrays, rng = _arrays(env), np.random.default_rng(0)
    untouched = _copies(arrays)
    env.seed(0)
    steps = []
    for step in range(1 + env.trial_steps):
        if step:
            env.action[...] = env.action_space.sample(rng, env.result.mask)
        before = _copies(arrays)
        with np.errstate(all="ignore"):
            python(not step)
        steps.append((before, _copies(arrays)))
    restart, advance = compile_()
    for step, (before, expected) in enumerate(steps):
        _put_back(arrays, before)
        advance() if step else restart()
        same_draws = np.array_equal(arrays["random"], expected["random"])  # Numba may sample by another method
        for name, array in arrays.items():
            if same_draws and not np.allclose(array, expected[name], rtol=1e-4, atol=1e-6, equal_nan=True):
                raise InputError(
                    f"{type(env).__name__} gives the {name} {array[0]} when compiled, but {expected[name][0]} in plain "
                    f"Python, at step {step} of random play. Keep all that changes in `state`, and integers "
                    "within 64 bits."
                )
    _put_back(arrays, untouched)


def checking_outcome(step: Callable[..., Any]) -> Callable[..., Any]:
    """Return `step`, made to refuse a result of the wrong form."""

    def checked(state: Any, action: Any, settings: Any, rng: Any) -> Any:
        outcome = step(state, action, settings, rng)
        if not (isinstance(outcome, tuple) and len(outcome) in (3, 4) and all(map(_is_flag, outcome[2:]))):
            raise InputError(
                f"The environment's `step` returned {outcome!r:.200}. Return (observation, reward, terminated), and "
                "optionally truncated, where each flag is True or False. In place of an info dict, list variables in "
                "the class's log_info."
            )
        return outcome

    return checked


def _is_flag(value: Any) -> bool:
    return isinstance(value, int | np.integer | np.bool_) and value in (0, 1)


def _arrays(env: Any) -> dict[str, Array]:
    result, leaves = env.result, env.observation_space.leaves
    arrays = {f"variable `{name}`": env.states[name] for name in env.variables}
    for label, observation in (("observation", result.state), ("final observation", result.final_state)):
        arrays |= {f"{label} (part {index})": leaf for index, leaf in enumerate(leaves(observation))}
    fields = {name: getattr(result, name) for name in ("reward", "terminated", "truncated", "done", "mask")}
    arrays |= {name: array for name, array in fields.items() if array is not None}
    return arrays | {"action": env.action, "random": env._streams, "elapsed": env._elapsed}


def _copies(arrays: dict[str, Array]) -> dict[str, Array]:
    return {name: array.copy() for name, array in arrays.items()}


def _put_back(arrays: dict[str, Array], values: dict[str, Array]) -> None:
    for name, array in arrays.items():
        array[...] = values[name]
