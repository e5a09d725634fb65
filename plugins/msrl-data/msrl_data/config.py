"""The `data` settings: where the logs are, and which column is what."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from msrl_core import setting

Column = str | bool | None
Columns = Column | tuple[str, ...] | Mapping[str, Any]
"""One column or a pattern, a list of them, or a table with the columns of each part of a Dict or Tuple."""


@attrs.frozen(kw_only=True)
class DataConfig:
    """The settings of the `data` table. Those that name columns apply only to tabular files.

    If you leave one out, it uses any columns with its own name. Set it to `false` if there are none.
    """

    path: Any = setting(
        None,
        "A CSV or Parquet file, a Minari data set, or a list or pattern of them to read as one. "
        "From Python, also a DataFrame, a dict of arrays or a Dataset.",
    )
    format: str | None = setting(
        None, "The file format, as a name from `msrl list reader`. By default it follows the file's suffix."
    )
    observation: Columns = setting(
        None,
        "The observation's columns: a list such as `[a,b]`, a pattern such as `sensor_*`, or a table of them for a "
        "Dict observation.",
    )
    action: Columns = setting(
        None, "The columns of the action that was taken on that row's observation, in the environment's units."
    )
    reward: Column = setting(None, "The column of the reward for that action. Imitation learning does not need one.")
    episode: Column = setting(None, "The column of episode IDs, which may be numbers or text.")
    terminated: Column = setting(
        None, "The column that is true where an episode terminated. Any other end of an episode counts as a truncation."
    )
    truncated: Column = setting(None, "The column that is true where an episode was truncated.")
    step: Column = setting(None, "A column of step numbers or timestamps, used to sort the rows and to find gaps.")
    mask: Columns = setting(None, "The columns of the action mask, which are true for legal actions.")
    next_observation: Columns = setting(None, "The columns of the observation after the action, if the table has them.")
    delimiter: str | None = setting(None, "The delimiter of a CSV file. By default it is detected.")
    decimal: Literal[".", ","] | None = setting(
        None, "The decimal mark of a CSV file. Set it if the numbers are ambiguous."
    )
    time_format: str | None = setting(
        None, "The format of the timestamps in `step`, such as `%d.%m.%Y %H:%M`. By default ISO 8601."
    )
    encoding: Literal["utf-8", "utf-16", "latin-1"] = setting("utf-8", "The text encoding of a CSV file.")
    discrete: bool | None = setting(
        None,
        "Whether the actions are discrete, if there is no environment to say. By default they are if they take only a "
        "few integer values.",
    )
    on_fault: Literal["refuse", "skip"] = setting(
        "refuse",
        "What to do about gaps, NaN and illegal actions. `skip` drops those rows and truncates the episode there.",
    )
    clip_actions: bool = setting(
        False, "Clip continuous actions to their bounds, instead of treating those outside as faults."
    )
    held_out: float = setting(
        0.1,
        "The fraction of episodes held out for validation, if there is no environment to evaluate in.",
        at_least=0,
        below=1,
    )
