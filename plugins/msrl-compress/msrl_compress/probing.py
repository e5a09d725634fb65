"""Watches what goes into the Cells inside a Cell."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, nn

from msrl_compress.visits import chunks, joined
from msrl_core.arrays import Array
from msrl_core.engine import Input, layout, leaves, regroup


def watch(
    root: nn.Cell, inputs: Sequence[Input], cells: Iterable[nn.Cell], note: Callable[[nn.Cell, Any, Any], None]
) -> None:
    """Run `root` eagerly on all of `inputs`, and call `note(cell, arguments, result)` whenever one of `cells` runs."""
    with contextlib.ExitStack() as stack:
        for cell in cells:
            stack.callback(cell.register_forward_hook(note).remove)
        for chunk in chunks(leaves(inputs), 1024):
            root(*regroup(layout(inputs), [Tensor(array) for array in chunk]))


def arguments_of(root: nn.Cell, inputs: Sequence[Input], cells: Sequence[nn.Cell]) -> dict[nn.Cell, tuple[Any, ...]]:
    """Return the arguments that each of `cells` is called with, as arrays, if it is called at all."""
    calls: dict[nn.Cell, list[Any]] = {}
    watch(root, inputs, cells, lambda cell, arguments, _: calls.setdefault(cell, []).append(_arrays(arguments)))
    return {cell: joined(seen) for cell, seen in calls.items()}


def sample(inputs: Sequence[Input], count: int) -> tuple[Any, ...]:
    """Return at most `count` rows of the inputs, evenly spread."""
    arrays = leaves(inputs)
    rows = np.linspace(0, len(arrays[0]) - 1, min(count, len(arrays[0]))).astype(int)
    return regroup(layout(inputs), [array[rows] for array in arrays])


def rows_for(layer: nn.Cell, seen: Array, count: int) -> Array:
    """Return at most `count` of the vectors that a layer multiplies by its weight: for a convolution, windows."""
    generator = np.random.default_rng(0)
    if not isinstance(layer, nn.Conv2d):
        return generator.permutation(seen.reshape(-1, seen.shape[-1]))[:count]
    reach = [(size - 1) * gap + 1 for size, gap in zip(layer.kernel_size, layer.dilation[-2:], strict=True)]
    if layer.pad_mode != "valid":
        seen = np.pad(seen, [(0, 0), (0, 0), *((size // 2, size // 2) for size in reach)])
    windows = np.lib.stride_tricks.sliding_window_view(seen, reach, (2, 3))  # type: ignore[call-overload]
    windows = windows[:, :, :: layer.stride[-2], :: layer.stride[-1], :: layer.dilation[-2], :: layer.dilation[-1]]
    image, row, column = (generator.integers(windows.shape[axis], size=count) for axis in (0, 2, 3))
    return windows[image, :, row, column].reshape(count, -1)


def _arrays(value: Any) -> Any:
    return tuple(map(_arrays, value)) if isinstance(value, tuple) else None if value is None else value.asnumpy().copy()
