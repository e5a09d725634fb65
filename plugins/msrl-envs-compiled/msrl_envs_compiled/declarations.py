"""What an author declares. This module does not import Numba, so a plugin's settings can be listed at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from msrl_core import setting


@attrs.frozen(kw_only=True)
class CompiledConfig:
    """The settings of every compiled environment. A subclass adds its own."""

    max_episode_steps: int | None = setting(
        None, "The time limit of an episode, in steps. By default the task's own limit.", at_least=1
    )


class Dynamics(NamedTuple):
    """The functions that define one environment. `state` holds its variables, and `rng` is its NumPy generator.

    Attributes:
        reset: `(state, settings, rng)` gives the first observation.
        step: `(state, action, settings, rng)` gives `(observation, reward, terminated)`, and optionally `truncated`.
        action_mask: `(state, settings)` gives a flag for each action, true where it is legal.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]
    action_mask: Callable[..., Any] | None = None
