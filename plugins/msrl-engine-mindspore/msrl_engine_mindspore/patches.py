"""Fixes that reach inside MindSpore. Each holds only for a `with` block, and leaves MindSpore as it was."""

import contextlib
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.graph._parse import parser
from mindspore.ops.auto_generate import gen_ops_def

from msrl_engine_mindspore.rewriting import source_lines

__all__ = ["compiler_fixes"]

Patch = tuple[Any, str, Any]
"""A module or a class, the name of one of its attributes, and the value to put there."""

_ABSENT = object()
_call_tanh = ops.Tanh.__call__
_tanh, _gather, _getitem, _copy = ops.Tanh(), ops.Gather.__call__, ms.Tensor.__getitem__, ms.Tensor.copy_


@contextlib.contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """Apply `patches` for the block."""
    originals = []
    try:
        for owner, name, value in patches:
            originals.append((owner, name, vars(owner).get(name, _ABSENT)))
            setattr(owner, name, value)
        yield
    finally:
        for owner, name, original in reversed(originals):
            delattr(owner, name) if original is _ABSENT else setattr(owner, name, original)


@contextlib.contextmanager
def compiler_fixes(in_place: bool = False) -> Iterator[list[Any]]:
    """Make MindSpore's compiler read source as Python does. It gives the list of the functions that are compiled.

    Args:
        in_place: Whether `h += x` writes into `h`, as it must if that is a Parameter. The compiler then often gets
            gradients wrong, so by default it means `h = h + x`.
    """
    compiled = []

    def read(function: Any) -> tuple[list[str], int]:
        compiled.append(function)
        return source_lines(function, in_place)

    reader = types.SimpleNamespace(**{**vars(parser.inspect), "getsourcelines": read})
    # All compilations would share one `Map`, whose cached graphs can refer to those of an earlier compilation.
    builtins = {**parser.convert_object_map, map: ops.Map()}
    with patched([(parser, "inspect", reader), (parser, "convert_object_map", builtins)]):
        yield compiled


def saving_copies() -> contextlib.AbstractContextManager[Any]:
    """Make eager gradients keep copies of the tensors that they need. MindSpore's would use what overwrites them."""
    return ms.saved_tensors_hooks(lambda tensor: np.array(tensor.asnumpy()), ms.Tensor.from_numpy)


def _bounded_tanh(x: Any) -> Any:
    """MindSpore's reaches 1.00001, and then `log(1 - a * a)` is NaN."""
    y = _tanh(x)
    return ops.where(y.abs() > 1, ops.sign(y), y)  # `ops.clamp` would turn a NaN into a number


def _bounded_tanh_layer(self: Any, x: Any) -> Any:
    return _bounded_tanh(x)


def _exact_tanh(x: Any) -> Any:
    """In float32 MindSpore's is off by 1e-4, which near saturation is most of its gradient."""
    return _tanh(x.astype(ms.float64)).astype(x.dtype if x.is_floating_point() else ms.float32)


def _exact_tanh_layer(self: Any, x: Any) -> Any:
    return _exact_tanh(x)


def _exact_tanh_call(self: Any, x: Any) -> Any:
    return _call_tanh(self, x.astype(ms.float64)).astype(x.dtype if x.is_floating_point() else ms.float32)


def _wrapped(indices: Any, size: int) -> Any:
    """Count negative indices from the start. MindSpore's gradient of `gather` skips them."""
    return ops.where(indices < 0, indices + size, indices)


def _compiled_gather(input_params: Any, input_indices: Any, axis: Any, batch_dims: int = 0) -> Any:
    return gen_ops_def.gather(input_params, _wrapped(input_indices, input_params.shape[axis]), axis, batch_dims)


def _eager_gather(self: Any, source: Any, indices: Any, axis: Any) -> Any:
    return _gather(self, source, _wrapped(indices, source.shape[int(axis)]), axis)


def _eager_getitem(tensor: Any, index: Any) -> Any:
    """Index without negative steps or negative indices, whose gradients MindSpore's CPU kernels lose."""
    parts = list(index) if isinstance(index, tuple) else [index]
    widths = [_axes_indexed(part) for part in parts]
    axis = 0
    for position, (part, width) in enumerate(zip(parts, widths, strict=True)):
        if isinstance(part, slice) and part.step is not None and part.step < 0:
            last = tensor.shape[axis] - 1
            start, stop, step = part.indices(last + 1)
            tensor, parts[position] = ops.flip(tensor, (axis,)), slice(last - start, last - stop, -step)
        elif isinstance(part, ms.Tensor) and part.dtype in (ms.int32, ms.int64) and axis < tensor.ndim:
            parts[position] = _wrapped(part, tensor.shape[axis])
        elif isinstance(part, list) and all(type(item) is int for item in part) and axis < tensor.ndim:
            parts[position] = [item + tensor.shape[axis] * (item < 0) for item in part]
        axis += tensor.ndim - sum(widths) if part is Ellipsis else width
    return _getitem(tensor, tuple(parts) if isinstance(index, tuple) else parts[0])


def _axes_indexed(part: Any) -> int:
    if part is None or part is Ellipsis or isinstance(part, bool):
        return 0
    return part.ndim if isinstance(part, ms.Tensor) and part.dtype == ms.bool_ else 1


def _eager_copy(tensor: Any, source: Any, *arguments: Any, **options: Any) -> Any:
    """MindSpore's ignores a view that has gaps or an offset.

    It also loses the gradient of a copy onto itself, and that of any view taken earlier of a computed tensor.
    """
    if source is tensor:
        return tensor
    packed = tensor.is_contiguous() and not tensor.storage_offset()
    if packed and (tensor._is_leaf or "View" in repr(tensor._grad_node)):
        return _copy(tensor, source, *arguments, **options)
    tensor[...] = source.astype(tensor.dtype)
    return tensor


def _assigning(method: str) -> Callable[..., Any]:
    """Return the in-place form of a Tensor's method. On a CPU, eager MindSpore's own only returns the result."""

    def write(tensor: Any, *arguments: Any, **options: Any) -> Any:
        result = getattr(tensor, method)(*arguments, **options)
        if isinstance(tensor, ms.Parameter):
            ops.assign(tensor, result)
        else:
            tensor[...] = result
        return tensor

    return write


_TANH: list[Patch] = [(gen_ops_def, "tanh_op", _bounded_tanh), (nn.Tanh, "construct", _bounded_tanh_layer)]
EXACT_TANH: list[Patch] = [
    (gen_ops_def, "tanh_op", _exact_tanh),
    (nn.Tanh, "construct", _exact_tanh_layer),
    (ops.Tanh, "__call__", _exact_tanh_call),
]
"""For the CPU, which has a kernel in float64."""
_IN_PLACE = {"__iadd__": "add", "__isub__": "sub", "__imul__": "mul", "__itruediv__": "div"}

JIT_FIXES: list[Patch] = [*_TANH, (ops, "gather", _compiled_gather)]
"""For MindSpore's own kernels under `ms.jit`."""

EAGER_FIXES: list[Patch] = [
    *_TANH,
    (ops.Gather, "__call__", _eager_gather),
    (ms.Tensor, "__getitem__", _eager_getitem),
    (ms.Tensor, "copy_", _eager_copy),
    *((ms.Parameter, name, _assigning(method)) for name, method in _IN_PLACE.items()),
    *((ms.Tensor, f"{method}_", _assigning(method)) for method in _IN_PLACE.values()),
]
"""For MindSpore's own kernels, called one at a time."""
