"""Serialises Python values as strict JSON that keeps their types. Reading it back runs no code of the file's choosing.

Numbers, text, None and lists stand for themselves. Any other value is a table with one key, which names its type.
"""

import ast
import collections
import datetime
import decimal
import enum
import fractions
import itertools
import math
import pathlib
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array, is_parameter, is_tensor
from msrl_core.state.generators import generator_state, set_generator_state

__all__ = ["Codec", "UnsupportedError"]

_COLLECTIONS = {cls.__name__: cls for cls in (tuple, set, frozenset)}
_MAPPINGS = {cls.__name__: cls for cls in (dict, collections.OrderedDict, collections.Counter)}
_FACTORIES = {cls.__name__: cls for cls in (int, float, bool, str, list, dict, set, collections.deque)}
_TEXTS: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Any]]] = {
    float: ("float", repr, float),
    complex: ("complex", repr, complex),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    decimal.Decimal: ("Decimal", str, decimal.Decimal),
    fractions.Fraction: ("Fraction", str, fractions.Fraction),
    datetime.date: ("date", datetime.date.isoformat, datetime.date.fromisoformat),
    type(pathlib.Path()): ("Path", str, pathlib.Path),
}
_PARSERS = {name: parse for name, _, parse in _TEXTS.values()}
_BITS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}


class UnsupportedError(Exception):
    """A value cannot be encoded as JSON data. The value is the exception's argument."""


class Codec:
    """Encodes and decodes collections, NumPy values and Tensors. A subclass says how classes and others are written."""

    def encode(self, value: Any) -> Any:
        """Return `value` as JSON data, or raise `UnsupportedError`."""
        cls = type(value)
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return self._all(value)
        if cls in _TEXTS:
            name, write, _ = _TEXTS[cls]
            return {name: write(value)}
        if cls in _COLLECTIONS.values():
            return {cls.__name__: self._all(value) if cls is tuple else sorted(self._all(value), key=repr)}
        if cls in _MAPPINGS.values():
            return {cls.__name__: self.encode_items(value)}
        if cls is collections.defaultdict and value.default_factory in _FACTORIES.values():
            return {"defaultdict": [value.default_factory.__name__, self.encode_items(value)]}
        if cls is collections.deque:
            return {"deque": [self._all(value), value.maxlen]}
        if cls is itertools.count:
            return {"count": self._all(ast.literal_eval(f"{repr(value)[6:-1]},"))}  # only its repr tells where it is
        if cls in (range, slice):
            return {cls.__name__: self._all((value.start, value.stop, value.step))}
        if isinstance(value, enum.Enum):
            return {"enum": [self.encode_class(cls), self.encode(value.value)]}
        if isinstance(value, tuple) and hasattr(cls, "_fields"):
            return {"namedtuple": [self.encode_class(cls), self._all(value)]}
        if (cls is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufcSUMm":
            return {"array" if cls is np.ndarray else "scalar": self.encode_array(np.asarray(value))}
        if isinstance(value, np.dtype) and value.kind in "biufc":
            return {"dtype": value.str}
        if is_tensor(value) and not is_parameter(value):
            return {"Tensor": self.encode_array(value.asnumpy())}
        if cls in (np.random.Generator, np.random.RandomState, random.Random):
            return {cls.__name__: generator_state(value)}
        raise UnsupportedError(value)

    def decode(self, data: Any) -> Any:
        """Return the value that `encode` was given."""
        if isinstance(data, list):
            return [self.decode(member) for member in data]
        if not isinstance(data, dict):
            return data
        ((kind, content),) = data.items()
        if kind in _PARSERS:
            return _PARSERS[kind](content)
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](self.decode(content))
        if kind in _MAPPINGS:
            return _MAPPINGS[kind](dict(self.decode(content)))
        match kind:
            case "defaultdict":
                return collections.defaultdict(_FACTORIES[content[0]], self.decode(content[1]))
            case "deque":
                return collections.deque(*self.decode(content))
            case "range" | "slice" | "count":
                return {"range": range, "slice": slice, "count": itertools.count}[kind](*self.decode(content))
            case "enum":
                return self.decode_class(content[0], enum.Enum)(self.decode(content[1]))
            case "namedtuple":
                return tuple.__new__(self.decode_class(content[0], tuple), self.decode(content[1]))
            case "array":
                return self.decode_array(content)
            case "scalar":
                return self.decode_array(content)[()]
            case "dtype":
                return np.dtype(content)
            case "Tensor":
                import mindspore as ms

                return ms.Tensor(self.decode_array(content))
            case "Generator" | "RandomState" | "Random":
                generator = random.Random() if kind == "Random" else _numpy_generator(kind, content["bit_generator"])
                set_generator_state(generator, content)
                return generator
        raise UnsupportedError(kind)

    def encode_items(self, mapping: Mapping[Any, Any]) -> list[Any]:
        """Return the items of a mapping as pairs, since its keys need not be text."""
        return [self._all(pair) for pair in mapping.items()]

    def encode_array(self, array: Array) -> Any:
        """Return an array as JSON data."""
        return [array.dtype.str, list(array.shape), self._all(array.ravel().tolist())]

    def decode_array(self, content: Any) -> Array:
        """Undo `encode_array`."""
        dtype, shape, items = content
        return np.array(self.decode(items), dtype).reshape(shape)

    def encode_class(self, cls: type) -> str:
        """Return a name for `cls`, or raise `UnsupportedError`."""
        raise NotImplementedError

    def decode_class(self, name: str, base: type) -> Any:
        """Return the subclass of `base` with this name."""
        raise NotImplementedError

    def _all(self, values: Iterable[Any]) -> list[Any]:
        return [self.encode(value) for value in values]


def _numpy_generator(kind: str, bits: str) -> Any:
    return (np.random.Generator if kind == "Generator" else np.random.RandomState)(_BITS[bits]())
