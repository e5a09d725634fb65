"""Follows NaN and infinity through one eager call, forward and backward, to the operator that made them."""

import contextlib
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType, FunctionType, MethodDescriptorType
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from msrl_core.arrays import Array
from msrl_engine_mindspore.guard import OPTIMIZERS
from msrl_engine_mindspore.patches import patched

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_SYMBOLS |= {"matmul": "@", "neg": "-", "abs": "abs", "getitem": "[]"}
_SPECIAL = {f"__{side}{name}__": symbol for name, symbol in _SYMBOLS.items() for side in ("", "r", "i")}
_LIBRARY = ("mindspore.", "msrl_engine_mindspore.")


class Cause(NamedTuple):
    """Where a value that is not finite came from.

    Attributes:
        text: A sentence that says so.
        computed: Whether an operator made it. Otherwise the call was given it.
        intended: Whether it is an infinity that was given, as the `-inf` of a mask is.
    """

    text: str
    computed: bool
    intended: bool = False


class _Call(NamedTuple):
    """One operator, as the user's code called it."""

    name: str
    place: str
    operands: list[Array]

    def cause(self, results: Sequence[Array], *, backward: bool = False) -> Cause:
        subject = f"The gradient of `{self.name}`" if backward else f"`{self.name}`"
        ranges = " and ".join(map(_range, self.operands[:3]))
        return Cause(f"{subject} gave {_kind(results)}{ranges and f' from {ranges}'}, {self.place}", True)


class Tracer:
    """Notes the cause of each tensor that is not finite. Tensors are told apart by their content.

    Causes that no tensor of the forward pass shows, such as those of gradients, are kept apart.
    """

    def __init__(self) -> None:
        self._causes: dict[bytes, Cause] = {}
        self._hidden: list[Cause] = []
        self._hooked: set[str] = set()
        self._open: tuple[FrameType, list[Array]] | None = None

    def given(self, name: str, array: Array) -> None:
        """Note an input or a Parameter."""
        if non_finite([array]):
            cause = Cause(f"{name} already held {_kind([array])}.", False, _kind([array]) != "NaN")
            self._causes.setdefault(array.tobytes(), cause)

    def watching(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return `function`, with each operator that it calls traced."""

        def call(*arguments: Any) -> Any:
            with patched(_visible_methods()), _profiling(self._on_event):
                return function(*arguments)

        return call

    def cause_of(self, results: Any) -> Cause | None:
        """Return the cause of the results that are not finite, or else of the first such gradient or other value."""
        unintended = [cause for cause in self._causes.values() if not cause.intended]  # MindSpore's ReLU hides a NaN
        causes = [*self._known(_arrays(results)), *self._hidden]
        return _likeliest(causes + unintended if not causes or not causes[0].computed else causes)

    def _on_event(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "call" and self._open is None and _is_operator(frame):
            self._open = frame, _arrays([*frame.f_locals.values()])
        elif event == "return" and self._open and frame is self._open[0]:
            call, self._open = _Call(_name(frame), _place(frame), self._open[1]), None
            self._forward(call, _arrays(result))
            for tensor in _flatten(result):
                if isinstance(tensor, ms.Tensor):
                    self._hook(tensor._grad_node, call, _arrays(result))

    def _forward(self, call: _Call, results: list[Array]) -> None:
        if "softmax" in call.name.lower() and any(np.isneginf(x).all(-1).any() for x in call.operands if x.ndim):
            text = f"`{call.name}` gave NaN from a row that is masked entirely, {call.place}"
            self._hidden.append(Cause(text, True))  # as it does on the tape, but not in eager MindSpore
        if not (spoiled := non_finite(results)):
            return
        cause, operands = _likeliest(self._known(call.operands)), non_finite(call.operands)
        if not operands or (_kind(operands) != _kind(spoiled) and (cause is None or cause.intended)):
            cause = call.cause(spoiled)
        elif cause is None:
            cause = Cause(f"`{call.name}` was given {_kind(operands)}, {call.place}", False, _kind(operands) != "NaN")
        for array in spoiled:
            self._causes.setdefault(array.tobytes(), cause)

    def _hook(self, node: Any, call: _Call, results: list[Array]) -> None:
        """Watch the nodes of the backward pass that `call` has added. A node's text holds its serial number."""
        if node is None or node.is_leaf() or repr(node) in self._hooked:
            return

        def check(outgoing: Any, incoming: Any) -> None:
            if (spoiled := non_finite(_arrays(outgoing))) and not non_finite(_arrays(incoming)):
                forward = [cause for cause in self._known(call.operands + results) if not cause.intended]
                self._hidden.append(_likeliest(forward) or call.cause(spoiled, backward=True))

        self._hooked.add(repr(node))
        node.register_hook(check)
        for earlier, _ in node.next_functions:
            self._hook(earlier, call, results)

    def _known(self, arrays: Sequence[Array]) -> list[Cause]:
        return [cause for array in non_finite(arrays) if (cause := self._causes.get(array.tobytes()))]


def _likeliest(causes: Sequence[Cause]) -> Cause | None:
    return min(causes, key=lambda cause: (not cause.computed, cause.intended), default=None)


def _visible_methods() -> Iterator[tuple[Any, str, Any]]:
    """Wrap each method of Tensor. Most are native, and a profiler is not told what those return."""
    for name in dir(ms.Tensor):
        method = inspect.getattr_static(ms.Tensor, name)
        if isinstance(method, FunctionType | MethodDescriptorType) and (name in _SPECIAL or name[0] != "_"):
            yield ms.Tensor, name, _wrapped(method, _SPECIAL.get(name, name))


def _wrapped(method: Callable[..., Any], label: str) -> Callable[..., Any]:
    def tensor_method(*arguments: Any, _label: str = label, **options: Any) -> Any:
        return method(*arguments, **options)

    return tensor_method


@contextlib.contextmanager
def _profiling(function: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    before = sys.getprofile()
    sys.setprofile(function)
    try:
        yield
    finally:
        sys.setprofile(before if callable(before) else None)


def _is_operator(frame: FrameType) -> bool:
    module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    if name == "__call__":
        primitive = frame.f_locals.get("self")  # what an optimiser returns is memory that it has not written
        return isinstance(primitive, ops.Primitive) and primitive.name not in OPTIMIZERS
    functions = ("mindspore.ops.function", "mindspore.ops.auto_generate", "mindspore.mint")
    if module.startswith(functions) and not module.startswith("mindspore.ops.function.grad"):
        return "self" not in frame.f_locals and name[0] not in "_<" and name != "multi_head_attention_forward"
    return module == __name__ and name == "tensor_method" and frame.f_locals["_label"] != "asnumpy"


def _name(frame: FrameType) -> str:
    names = frame.f_locals
    return names.get("_label") or (names["self"].name if "self" in names else frame.f_code.co_name)


def _place(frame: FrameType) -> str:
    """Name the nearest line outside MindSpore, and MindSpore's own layer between there and the operator, if any."""
    layer = ""
    while frame.f_globals.get("__name__", "").startswith(_LIBRARY) and frame.f_back:
        if not layer and isinstance(cell := frame.f_locals.get("self"), nn.Cell):
            layer = f"in {type(cell).__name__}, "
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    return f"{layer}at line {line} of {file}: `{linecache.getline(file, line, frame.f_globals).strip()}`."


def _flatten(value: Any) -> list[Any]:
    if isinstance(value, dict | tuple | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in _flatten(item)]
    return [value]


def _arrays(value: Any) -> list[Array]:
    """Return copies of the real tensors in a nest. Of its numbers it takes only those that are not finite."""
    items = (item.asnumpy() if isinstance(item, ms.Tensor) else item for item in _flatten(value))
    arrays = (np.array(item) for item in items if isinstance(item, np.ndarray) or _is_non_finite_number(item))
    return [array for array in arrays if array.dtype.kind == "f" and array.size]


def _is_non_finite_number(item: Any) -> bool:
    return isinstance(item, float) and not np.isfinite(item)


def non_finite(arrays: Sequence[Array]) -> list[Array]:
    """Return the arrays that hold a NaN or an infinity."""
    return [array for array in arrays if array.dtype.kind == "f" and not np.isfinite(array).all()]


def _kind(arrays: Sequence[Array]) -> str:
    return "NaN" if any(np.isnan(array).any() for array in arrays) else "infinity"


def _range(array: Array) -> str:
    low, high = array.min(), array.max()
    return f"{low:.3g}" if low == high or np.isnan(low) else f"values in [{low:.3g}, {high:.3g}]"
