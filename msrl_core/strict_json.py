"""Writes JSON that any parser reads. Python's own `NaN` and `Infinity` are not part of the format."""

import json
import re
from typing import Any

_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|NaN|Infinity')
_SPELLINGS = {"NaN": "null", "Infinity": "1e999"}


def dumps(data: Any, indent: int | None = None) -> str:
    """Return `data` as JSON, with NaN as null and infinity as 1e999, which is read back as infinity."""
    return _STRING_OR_CONSTANT.sub(lambda match: _SPELLINGS.get(match[0], match[0]), json.dumps(data, indent=indent))
