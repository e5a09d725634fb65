"""What an agent has learned about a grid world."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from msrl_core import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NO_CHOICE = ["G", "H", "C"]
"""No action is ever taken from a goal, a hole or a cliff."""


def is_grid(env_config: Mapping[str, Any]) -> bool:
    """Return whether an environment's `config` describes a grid world."""
    return all(key in env_config for key in ("grid", "cells", "moves"))


def plot_policy(axes: "Axes", agent: Any) -> None:
    """Colour each cell by its highest Q-value and draw its greedy action as an arrow.

    `agent` comes from `msrl_core.load`. A cell whose actions all have the same value gets no arrow.
    """
    config = agent.env_config
    if not is_grid(config):
        raise InputError("This agent was not trained on a grid world. Use `plot_run` to draw its learning curve.")
    letters = np.array([list(row) for row in config["cells"]])
    q_values = agent.q_values(np.arange(letters.size)).reshape(*config["grid"], -1)
    no_choice = np.isin(letters, _NO_CHOICE)

    axes.set_facecolor("0.85")
    values: Any = np.ma.masked_array(q_values.max(axis=-1), no_choice)
    image = axes.imshow(values, cmap="summer")
    axes.figure.colorbar(image, ax=axes, label="value", shrink=0.8)

    rows, columns = np.nonzero(~no_choice & (np.ptp(q_values, axis=-1) > 0))
    down, right = 0.55 * np.array(config["moves"])[q_values.argmax(axis=-1)[rows, columns]].T
    if rows.size:
        axes.quiver(
            columns, rows, right, down, angles="xy", scale_units="xy", scale=1, units="xy", width=0.05, pivot="mid"
        )
    for row, column in np.argwhere(no_choice):
        axes.text(column, row, letters[row, column], ha="center", va="center", weight="bold")
    for row, column in np.argwhere(letters == "S"):
        axes.text(column - 0.44, row - 0.44, "S", ha="left", va="top", weight="bold")
    axes.set(title="Greedy policy", xticks=[], yticks=[])
