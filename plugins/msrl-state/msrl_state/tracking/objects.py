"""Serialises the objects that a part has made since it was built, keeping what they share and what they refer to."""

import copy
import functools
import io
import queue
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array, is_cell
from msrl_state import walk
from msrl_state.authorship import is_installed
from msrl_state.values import Codec, UnsupportedError


class Encoded(np.ndarray[Any, Any]):
    """A tracker's own output. A callback that keeps snapshots must not have each saved inside the next."""


class ObjectCodec(Codec):
    """Writes an object that was there at the start as its path, and a new one as its position in `objects`.

    Args:
        known: The objects that were there at the start, by path.
        packages: The packages of the tracked parts, whose classes are a user's even if they are installed.
        apart: Tells the objects that must never be copied, such as environments.
        objects: To decode, the `objects` of the codec that encoded.
        data: To decode, the bytes of its `arrays`.
    """

    def __init__(
        self,
        known: Mapping[str, Any],
        packages: set[str],
        apart: Callable[[Any], bool],
        objects: Any = (),
        data: bytes = b"",
    ) -> None:
        self.known, self.paths = known, {id(value): path for path, value in known.items()}
        self.objects, self.arrays = list(objects), bytearray(data)
        self._packages, self._apart = packages, apart
        self._positions: dict[int, tuple[int, Any]] = {}
        self._decoded: dict[int, Any] = {}

    def attempt(self, value: Any) -> Any:
        """As `encode`, but a value that is refused leaves nothing behind."""
        count, size = len(self.objects), len(self.arrays)
        try:
            return self.encode(value)
        except (UnsupportedError, RecursionError) as error:
            del self.objects[count:], self.arrays[size:]
            self._positions = {key: held for key, held in self._positions.items() if held[0] < count}
            raise UnsupportedError(value) from error

    def encode(self, value: Any) -> Any:
        if id(value) in self.paths and not is_opaque(value):
            return {"known": self.paths[id(value)]}
        if isinstance(value, (*walk.SCALARS, tuple, frozenset)):
            return super().encode(value)
        if id(value) not in self._positions:
            position = len(self.objects)
            self._positions[id(value)] = position, value
            self.objects.append(None)
            self.objects[position] = self._encode_new(value)
        return {"new": self._positions[id(value)][0]}

    def decode(self, data: Any) -> Any:
        match data:
            case {"known": path}:
                if path not in self.known:
                    raise UnsupportedError(path)
                return self.known[path]
            case {"new": position}:
                if position not in self._decoded:
                    self._decode_new(position)
                return self._decoded[position]
            case {"method": [owner, name]}:
                return getattr(self.decode(owner), name)
            case {"copy": [original, arrays, trainable]}:
                cell = copy.deepcopy(self.decode(original))
                for path, tensor in walk.tensors(cell).items():
                    tensor.assign_value(super().decode({"Tensor": arrays[path]}))  # copied Tensors share their memory
                for path, parameter in walk.parameters(cell).items():
                    parameter.requires_grad = path in trainable
                return cell
        return super().decode(data)

    def encode_array(self, array: Array) -> Any:
        self.arrays += array.tobytes()
        return [array.dtype.str, list(array.shape), len(self.arrays) - array.nbytes]

    def decode_array(self, content: Any) -> Array:
        dtype, shape, offset = content
        return np.frombuffer(self.arrays, dtype, int(np.prod(shape)), offset).reshape(shape).copy()

    def encode_class(self, cls: type) -> str:
        return _class_name(cls)

    def decode_class(self, name: str, base: type) -> Any:
        """Nothing is imported: the class must exist already. Of several with one name, the newest is taken."""
        if not issubclass(cls := self._classes.get(name, object), base) or cls is object or hasattr(cls, "__del__"):
            raise UnsupportedError(name)
        return cls

    @functools.cached_property
    def _classes(self) -> dict[str, type]:
        classes, seen = [object], {id(object)}
        for cls in classes:
            classes += (inner for inner in type.__subclasses__(cls) if id(inner) not in seen)
            seen.update(map(id, type.__subclasses__(cls)))
        return {_class_name(cls): cls for cls in classes}

    def _encode_new(self, value: Any) -> Any:
        if self._apart(value):
            raise UnsupportedError(value)
        if isinstance(value, types.MethodType) and getattr(value.__self__, value.__name__, None) == value:
            return {"method": [self.encode(value.__self__), value.__name__]}
        if is_cell(value):
            return self._encode_copy(value)
        if self._is_plain(type(value)):
            return {"object": [_class_name(type(value)), self.encode_items(walk.attributes(value))]}
        return super().encode(value)

    def _decode_new(self, position: int) -> None:
        match self.objects[position]:
            case {"object": [name, attributes]}:
                if not self._is_plain(cls := self.decode_class(name, object)):
                    raise UnsupportedError(name)
                made = self._decoded[position] = cls.__new__(cls)  # before its attributes, which may lead back to it
                for key, member in self.decode(attributes):
                    object.__setattr__(made, key, member)
            case list(members):
                self._decoded[position] = []
                self._decoded[position] += self.decode(members)
            case data:
                self._decoded[position] = self.decode(data)

    def _encode_copy(self, cell: Any) -> Any:
        """A new Cell, such as a target network or a past opponent, is rebuilt from one of the same form."""
        tensors = walk.tensors(cell)
        if not any(id(parameter) in self.paths for parameter in walk.parameters(cell).values()):
            for path, other in self.known.items():
                if type(other) is type(cell) and _form(other) == _form(cell):
                    arrays = {name: self.encode_array(tensor.asnumpy()) for name, tensor in tensors.items()}
                    trainable = [name for name, each in walk.parameters(cell).items() if each.requires_grad]
                    return {"copy": [{"known": path}, arrays, trainable]}
        raise UnsupportedError(cell)

    def _is_plain(self, cls: Any) -> bool:
        """Whether an instance is nothing but its attributes, and of a class that a checkpoint may name."""
        if cls is types.SimpleNamespace:
            return True
        python_only = cls.__new__ is object.__new__ and not hasattr(cls, "__del__") and cls is not object
        return python_only and (not is_installed(cls) or walk.package_of(cls) in self._packages)


def is_opaque(item: Any) -> bool:
    """Return whether `item` changes where no search can see, as an iterator does. A file is no state."""
    return isinstance(item, Iterator | queue.Queue) and not isinstance(item, io.IOBase)


def _class_name(cls: type) -> str:
    return f"{getattr(cls, '__module__', '')}:{cls.__qualname__}".replace("__mp_main__", "__main__")


def _form(cell: Any) -> Any:
    kinds = {path: type(inner) for path, inner in walk.cells(cell).items()}
    return kinds, {path: (tensor.shape, tensor.dtype) for path, tensor in walk.tensors(cell).items()}
