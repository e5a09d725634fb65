"""Seeds the generators that an environment draws from but does not seed itself."""

import ctypes
import functools
import random
import struct
import threading
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from msrl_core.environment.space import BaseSpace
from msrl_core.seeding import derive_seed
from msrl_core.state import State, pack, unpack

__all__ = ["GlobalRandom", "reseed_generators"]

_KEY = "global_random"
_DEPTH = 4
_SKIPPED = (types.ModuleType, BaseSpace, float, int, str)


def _fields(instance: Any, size: int) -> memoryview:
    """Return the C fields of an object as bytes that can be written."""
    start = object.__basicsize__
    return memoryview((ctypes.c_char * (size - start)).from_address(id(instance) + start)).cast("B")


def _spare_normal(generator: np.random.RandomState) -> memoryview:
    """Return the fields `has_gauss` and `gauss`, in which NumPy keeps the second of each pair of normal draws."""
    marked, size = np.random.RandomState(), np.random.RandomState.__basicsize__
    marked.set_state((*marked.get_state()[:3], 1, np.pi))  # type: ignore[arg-type, index]
    at = _fields(marked, size).tobytes().index(struct.pack("d", np.pi))
    return _fields(generator, size)[at - 8 : at + 8]


# `getstate` and `get_state` take 10 and 45 microseconds, more than most steps. These fields hold no pointers.
_TWISTER_SIZE = random.Random.__mro__[1].__basicsize__
_PYTHON: Any = random.random.__self__  # type: ignore[attr-defined]
_TWISTER, _NORMAL = _fields(_PYTHON, _TWISTER_SIZE), _spare_normal(np.random.mtrand._rand)
_LOCK = threading.RLock()
_get_bits, _set_bits = np.random.get_bit_generator, np.random.set_bit_generator


class GlobalRandom:
    """One copy's own state of the global generators of `np.random` and `random`, swapped in while its code runs.

    Copies then draw the same numbers however they are shared among processes, and neither evaluation nor the calling
    program disturbs them or is disturbed.
    """

    def __init__(self, seed: int | None) -> None:
        self._running = False
        self.seed(seed, "building")

    def seed(self, seed: int | None, purpose: str = "episodes") -> None:
        """Start both generators anew."""
        seed = derive_seed(seed, purpose)
        self._bits: Any = np.random.MT19937(seed)
        python = random.Random(seed)
        self._state = _fields(python, _TWISTER_SIZE).tobytes(), bytes(len(_NORMAL)), None
        self._unused = self._fingerprint()

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Return what `function` returns when the global generators are these."""
        with _LOCK:
            if self._running:
                return function(*arguments, **keywords)
            bits, outer = _get_bits(), (_TWISTER.tobytes(), _NORMAL.tobytes(), _PYTHON.gauss_next)
            try:
                self._running = True
                _set_bits(self._bits)
                _TWISTER[:], _NORMAL[:], _PYTHON.gauss_next = self._state
                return function(*arguments, **keywords)
            finally:
                self._running, self._state = False, (_TWISTER.tobytes(), _NORMAL.tobytes(), _PYTHON.gauss_next)
                _set_bits(bits)
                _TWISTER[:], _NORMAL[:], _PYTHON.gauss_next = outer

    def attach(self, env: Any, methods: tuple[str, ...], copy_seed: Callable[[int], int | None]) -> None:
        """Have `env` run `methods` with these generators, and seed, save and restore them along with itself."""
        for name in methods:
            setattr(env, name, functools.partial(self.call, getattr(env, name)))
        if callable(env.seed):
            env.seed = functools.partial(self._seed_with, env.seed, copy_seed)
        env.save_state = functools.partial(self._save_with, env.save_state)
        env.restore_state = functools.partial(self._restore_with, env.restore_state)

    def _seed_with(self, seed_env: Callable[[int], None], copy_seed: Callable[[int], int | None], seed: int) -> None:
        self.seed(copy_seed(seed))
        self.call(seed_env, seed)

    def _save_with(self, save_env: Callable[[], State]) -> State:
        """Generators that have never been drawn from are left out, as they take 14 kB."""
        state = self.call(save_env)
        if self._fingerprint() == self._unused:
            return state
        python, (kind, key, *rest) = self.call(lambda: (random.getstate(), np.random.get_state()))  # noqa: NPY002
        return {**state, _KEY: pack([python, [kind, key.tolist(), *rest]])}

    def _restore_with(self, restore_env: Callable[[State], None], state: State) -> None:
        own = self._bits.state, self._state
        self.call(restore_env, {name: array for name, array in state.items() if name != _KEY})
        if _KEY in state:
            (version, twister, spare), numpy = unpack(state[_KEY])
            self.call(random.setstate, (version, tuple(twister), spare))
            self.call(np.random.set_state, tuple(numpy))
        else:
            self._bits.state, self._state = own

    def _fingerprint(self) -> int:
        state = self._bits.state["state"]
        return hash((state["pos"], *state["key"][:4].tolist(), *self._state[0][:32]))


def reseed_generators(holder: Any, seed: int | None) -> None:
    """Seed in place each generator that `holder` or its attributes hold: the first with `seed`, the others from it."""
    found: dict[int, Any] = {}
    _visit(holder, found, _DEPTH)
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    for index, generator in enumerate(each for each in found.values() if isinstance(each, kinds)):
        own = derive_seed(seed, f"generator {index}") if index else seed
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            generator.seed(own and own % 2**32)


def _visit(value: Any, found: dict[int, Any], depth: int) -> None:
    if id(value) in found or callable(value) or isinstance(value, _SKIPPED):
        return
    found[id(value)] = value
    members = value if isinstance(value, list | tuple | Mapping) else getattr(value, "__dict__", ())
    for member in (members.values() if isinstance(members, Mapping) else members) if depth else ():
        _visit(member, found, depth - 1)
