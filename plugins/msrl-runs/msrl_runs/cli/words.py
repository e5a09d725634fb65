"""Parses a command's arguments into a config: names or a file, then overrides."""

from collections.abc import Sequence
from pathlib import Path

from msrl_core import InputError
from msrl_core.api import Source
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
    """Return the config that `CONFIG`, `ALGORITHM ENV` or `ZOO_FILE ENV` stands for."""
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
    return dict(zip(("algorithm", "env"), names, strict=False))
