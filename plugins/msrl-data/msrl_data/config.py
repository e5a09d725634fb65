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
    """The settings that name columns are for tables.

    Left out, one takes the columns that bear its own name, if there are any. `false` says that there are none.
    """

    path: Any = setting(
        None,
        "A CSV or Parquet file, a Minari data set, or a list or pattern of them to read as one. "
        "From Python, also a DataFrame, a dict of arrays or a Dataset.",
    )
    format: str | None = setting(None, "The reader, from `msrl list reader`. By default the one for the file's suffix.")
    observation: Columns = setting(None, "The columns that the policy sees: `[a,b]`, `sensor_*`, or a table of parts.")
    action: Columns = setting(None, "The columns of the action taken on that row's observation, in its own units.")
    reward: Column = setting(None, "The column of the reward for that action. Imitation needs none.")
    episode: Column = setting(None, "The column that names each row's episode, in numbers or text.")
    terminated: Column = setting(None, "The column that is true where the task ended. Any other end is a cut.")
    truncated: Column = setting(None, "The column that is true where an episode was cut short.")
    step: Column = setting(None, "A column of counts or times, by which rows are ordered and gaps are found.")
    mask: Columns = setting(None, "The columns that are true for each legal action.")
    next_observation: Columns = setting(None, "The columns of the observation after the action, if the table has them.")
    delimiter: str | None = setting(None, "What separates the cells of a CSV file. By default DuckDB finds it.")
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark of a CSV file, if its numbers leave a doubt.")
    time_format: str | None = setting(
        None, "How a table writes the times in `step`, such as `%d.%m.%Y %H:%M`. By default ISO."
    )
    encoding: Literal["utf-8", "utf-16", "latin-1"] = setting("utf-8", "The text encoding of a CSV file.")
    discrete: bool | None = setting(
        None, "Without an environment, whether actions are categories. By default a few whole numbers are."
    )
    on_fault: Literal["refuse", "skip"] = setting(
        "refuse", "What to do about gaps, NaN and illegal actions. `skip` leaves those rows out and cuts the episode."
    )
    clip_actions: bool = setting(False, "Move continuous actions that lie outside their bounds onto them.")
    held_out: float = setting(
        0.1, "The share of episodes kept out of training, where no environment can score a policy.", at_least=0, below=1
    )
