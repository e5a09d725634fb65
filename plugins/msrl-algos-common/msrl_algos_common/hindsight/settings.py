"""The table `algorithm.hindsight`, and the spaces that it needs. This module does not import MindSpore."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from msrl_core import InputError, setting
from msrl_core.config.structure import structure
from msrl_core.environment import BaseSpace, DictSpace, Space

GOALS = "achieved_goal", "desired_goal"


@attrs.frozen(kw_only=True)
class HindsightSettings:
    share: float = setting(
        0.8, "The fraction of each minibatch that is relabelled with a new goal.", at_least=0, at_most=1
    )
    strategy: Literal["future", "final", "episode"] = setting(
        "future",
        "Which achieved goal becomes the new goal: that of this or a later step, of the last step, or of any step of "
        "the episode (SB3: goal_selection_strategy).",
    )
    horizon: int = setting(
        1000, "The maximum number of steps between a transition and the step that supplies its new goal.", at_least=1
    )
    keep_info: bool = setting(
        False,
        "Store the numbers in `info` and pass them to compute_reward. This is automatic if it fails without them.",
    )


def hindsight_settings(given: Any) -> dict[str, Any] | None:
    """Return all the settings that `true` or a table stands for, or None for `false`."""
    if not isinstance(given, Mapping) and not given:
        return None
    table = given if isinstance(given, Mapping) else {}
    return attrs.asdict(structure(HindsightSettings, table, "algorithm.hindsight"))


def goal_leaves(space: BaseSpace) -> tuple[int, int]:
    """Return the positions of the achieved and the desired goal among an observation's leaves."""
    if not (isinstance(space, DictSpace) and set(GOALS) <= space.parts.keys()):
        raise InputError(
            f"algorithm.hindsight needs Dict observations with achieved_goal and desired_goal, but they are {space}. "
            "Add those keys, and remove any wrapper that flattens them."
        )
    achieved, desired = (space[key] for key in GOALS)
    if not (isinstance(achieved, Space) and isinstance(desired, Space)):
        raise InputError("algorithm.hindsight needs goals that are arrays, not Dicts or Tuples. Give each one Box.")
    if achieved.stacked or desired.stacked:
        raise InputError("algorithm.hindsight cannot replace a goal in a stack of frames. Stack `observation` only.")
    if (achieved.shape, achieved.np_dtype) != (desired.shape, desired.np_dtype):
        raise InputError(
            f"algorithm.hindsight puts achieved_goal, which is {achieved}, in the place of desired_goal, which is "
            f"{desired}. Give both the same space."
        )
    keys = [key for key, part in space.parts.items() for _ in part.leaf_spaces]
    return keys.index(GOALS[0]), keys.index(GOALS[1])
