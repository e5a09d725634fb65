"""Observations that are strings."""

import functools
import hashlib
import re
from typing import Any

import numpy as np

from msrl_core.arrays import Array, as_array
from msrl_core.environment import Space


class TextSpace(Space):
    """Strings, which agents see as `size` counts of their words, by feature hashing (arXiv:0902.2206).

    It needs no vocabulary, so every process encodes any text alike. Each word is counted by itself and with its
    position, in two buckets each, so that neither word order nor one collision makes two texts look the same.
    """

    def __init__(self, size: int = 256) -> None:
        super().__init__(size, np.float32, 0, np.inf)

    def encode(self, value: Any) -> Array:
        """Return the counts of a string or of a batch of strings. Numbers are taken to be counts already."""
        if isinstance(value, str):
            return _word_counts(value, self.shape[0]).copy()
        array = as_array(value)
        return np.stack([self.encode(text) for text in value]) if array.dtype.kind in "UO" and array.ndim else array

    def leaves(self, value: Any) -> tuple[Array, ...]:
        return (self.encode(value),)

    def to_json(self) -> dict[str, Any]:
        return {"text": self.shape[0]}

    def __repr__(self) -> str:
        return f"TextSpace({self.shape[0]})"


@functools.lru_cache(maxsize=1024)
def _word_counts(text: str, size: int) -> Array:
    counts = np.zeros(size, np.float32)
    for word in re.finditer(r"\w+|[^\w ]", text):
        for token in (word[0], f"{word.start()} {word[0]}"):
            digest = hashlib.blake2b(token.encode(), digest_size=8).digest()
            np.add.at(counts, np.frombuffer(digest, "<u4") % size, 1)
    return counts
