"""Parses a command's arguments into a config: names or a file, then overrides."""

import os
from collections.abc import Sequence
from pathlib import Path

from msrl_core import InputError
from msrl_core.api import Source
from msrl_core.discovery import installed_registry
from msrl_runs.sb3.zoo import ZOO_FILE, read_source

__all__ = ["config_source", "names_a_file", "split_words"]


def split_words(words: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Return the leading names, and the `key=value` overrides that follow them."""
    words = list(words or ())
    count = next((i for i, word in enumerate(words) if "=" in word and not Path(word).is_file()), len(words))
    return words[:count], words[count:]


def names_a_file(word: str) -> bool:
    """Return whether `word` is the path of a config file, as opposed to an algorithm's or environment's name."""
    return ":" not in word[2:] and (Path(word).suffix[1:].isalpha() or Path(word).is_file())


def config_source(names: Sequence[str]) -> Source:
    """Return the config that `CONFIG`, `ALGORITHM ENV`, `ALGORITHM LOGS` or `ZOO_FILE ENV` stands for."""
    if len(names) == 1 and names_a_file(names[0]):
        return names[0]
    if len(names) == 2 and Path(names[0]).suffix.lower() in (".yml", ".yaml") and ZOO_FILE in read_source(names[0]):
        return {**read_source(names[0]), "env": names[1]}
    if not 1 <= len(names) <= 2 or names_a_file(names[0]):
        given = f"Cannot read {' '.join(names)!r}" if names else "There is nothing to train"
        raise InputError(
            f"{given}. Give an algorithm and an environment, or a config file, then settings as key=value: "
            "msrl train ppo CartPole-v1 steps=50000"
        )
    if len(names) == 2 and _names_data(Path(names[1])):
        return {"algorithm": names[0], "data": {"path": names[1]}}
    return dict(zip(("algorithm", "env"), names, strict=False))


def _names_data(path: Path) -> bool:
    """Return whether this is a file of logs, or the path of a folder, which no environment's name can be."""
    is_file = path.suffix[1:].isalpha() and installed_registry().get("reader", path.suffix[1:].lower())
    return ":" not in str(path)[2:] and bool(is_file or (len(path.parts) > 1 and os.path.isdir(path)))  # noqa: PTH112
