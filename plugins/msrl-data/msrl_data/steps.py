"""What a reader returns: steps as they were logged, before any check."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from msrl_core.arrays import Array
from msrl_core.environment import Spaces


@attrs.define(eq=False, kw_only=True)
class Steps:
    """Logged steps, laid out as in `Dataset`. A value that is missing or is no number is NaN.

    Attributes:
        observation: An array, or dicts and tuples of arrays. So is `action`.
        terminated: `[N]` booleans.
        final_rows: Left out, no final observation is known.
        spaces: Those that the file declares.
        columns: For `observation`, `action`, `reward` and `mask`, the name of each value, in the form of one row.
        locate: Says where a row is in the file, and given a column's name, what it holds there.
        faults: Rows that the reader found faulty, by the column at fault.
        gaps: Rows that do not follow from the one before them in their episode.
        notes: What is worth knowing about how the file was read.
    """

    observation: Any
    action: Any
    reward: Array | None = None
    terminated: Array
    mask: Array | None = None
    starts: Array
    final_rows: Array | None = None
    spaces: Spaces | None = None
    columns: Mapping[str, Any] = attrs.Factory(dict)
    locate: Callable[[int, str | None], str] | None = None
    faults: Mapping[str, Array] = attrs.Factory(dict)
    gaps: Array | None = None
    notes: list[str] = attrs.Factory(list)
