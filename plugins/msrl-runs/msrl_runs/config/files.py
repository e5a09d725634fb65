"""Reads config files and `key=value` overrides into plain data."""

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from msrl_core import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

__all__ = ["read_file", "read_override"]

MAX_BYTES = 1 << 20


def read_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the table in a UTF-8 TOML, JSON or YAML file. A repeated key is an error in all three."""
    path = Path(path)
    parse = _PARSERS.get(path.suffix.lower())
    if parse is None:
        raise InputError(f"Cannot tell the format of {path}. A config file ends in {', '.join(_PARSERS)}.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a config. Is it the right file?"
            )
        text = path.read_text(encoding="utf-8-sig")
        table = parse(text) if text.strip() else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid {path.suffix[1:].upper()}: {_explain(error, text)}") from None
    if not isinstance(table, dict):
        raise InputError(f"{path} holds no table of settings. It needs at least `algorithm` and `env`.")
    return table


def read_override(text: str) -> tuple[str, Any]:
    """Split `key=value`. The value is read as TOML, or else as YAML, in which text needs no quotes."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"{text!r} is not a setting. Write key=value without spaces, such as steps=50000.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        pass
    try:
        return key, _parse_yaml(value)
    except ValueError:
        raise InputError(
            f"Cannot read the value in {text!r}. Close each bracket, and quote it if it has spaces."
        ) from None


def _explain(error: Exception, text: str) -> str:
    """Add the line that a parser names, with its invisible characters spelled out, and the likely fix."""
    problem = str(error).rstrip(".")
    if not (place := re.search(r"line (\d+)", problem)):
        return f"{problem}."
    lines = ["", *text.split("\n"), ""]
    number = min(int(place[1]), len(lines) - 1)
    if ":\xa0" in lines[number - 1]:  # YAML reads that key as text, and fails only on the next line
        return f"{problem}. Line {number - 1} has a no-break space after its colon. Replace it with a plain space."
    line = lines[number]
    if line.lstrip().startswith("```"):
        fix = " Remove the Markdown fences around the config."
    elif not line.isprintable():
        fix = " Replace tabs and special spaces with plain spaces."
    elif isinstance(error, json.JSONDecodeError):
        fix = " JSON takes only double quotes, no comments, and no comma before a closing bracket."
    else:
        fix = ""
    return f"{problem}. The line is {line[:120]!r}.{fix}"


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice. Keep one.")
        table[key] = value
    return table


def _parse_yaml(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        raise ValueError(f"{error.problem} (line {error.problem_mark.line + 1})") from None
    except YAMLError as error:
        raise ValueError(error) from None


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": tomllib.loads,
    ".json": functools.partial(json.loads, object_pairs_hook=_unique),
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
}
