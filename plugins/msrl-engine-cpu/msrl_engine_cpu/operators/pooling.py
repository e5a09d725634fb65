"""Max pooling and average pooling, with their gradients.

A tap is one place in the pooling window: the outputs that have an input there, and those inputs. Both are slices, so
padding is never stored.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array, Shape
from msrl_engine_cpu.kernels import pooling
from msrl_engine_cpu.kernels.target import LANES
from msrl_engine_cpu.operators.convolution import same_padding
from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.program import Instruction, Program, UnsupportedError, once
from msrl_engine_cpu.tasks import BLOCK, Grid, Tasks, tasks
from msrl_engine_cpu.view import StridedView

__all__ = ["adaptive_windows"]

Taps = list[tuple[slice, slice]]
"""The taps along one axis, each as a slice of the output and a slice of the input."""

_SAME = 1  # MindSpore's number for that padding mode


def _taps(size: int, count: int, kernel: int, stride: int, before: int) -> Taps:
    taps = []
    for offset in range(-before, kernel - before):
        first, stop = max(0, -(offset // stride)), min(count, (size - 1 - offset) // stride + 1)
        if first < stop:
            taps.append((slice(first, stop), slice(offset + first * stride, offset + (stop - 1) * stride + 1, stride)))
    return taps


def _regular(image: Shape, output: Shape, kernel: Shape, strides: Shape, padding: Shape | None) -> list[Taps]:
    """Return the taps of each axis after the channels. `padding` comes before each axis; None means `same`."""
    axes = range(2 - len(image), 0)
    before = padding or [same_padding(image[axis], output[axis], kernel[axis], strides[axis])[0] for axis in axes]
    return [_taps(image[axis], output[axis], kernel[axis], strides[axis], before[axis]) for axis in axes]


def adaptive_windows(size: int, count: int) -> list[range]:
    """Return the inputs of each of `count` outputs along an axis."""
    return [range(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]


def _adaptive(image: Shape, output: Shape) -> list[Taps]:
    if len(image) != 4:
        raise UnsupportedError("adaptive pooling without a batch axis")

    def along(size: int, count: int) -> Taps:
        if size % count == 0:
            return _taps(size, count, size // count, size // count, 0)
        windows = adaptive_windows(size, count)
        return [(slice(at, at + 1), slice(i, i + 1)) for at, window in enumerate(windows) for i in window]

    return [along(size, count) for size, count in zip(image[2:], output[2:], strict=True)]


def _channels_last(x: StridedView) -> StridedView:
    if x.dtype != "float32":
        raise UnsupportedError("the pooling of integers")
    return x.program.dense(x.move_last(1))


def _channels_first(x: StridedView) -> StridedView:
    return x.permute([0, -1, *range(1, len(x.shape) - 1)])


def _sum_taps(x: StridedView, shape: Shape, axes: Sequence[Taps], *, backward: bool = False) -> StridedView:
    """Sum each window, one axis at a time; or, `backward`, add each output to all the inputs of its window."""
    x, program = _channels_last(x), x.program
    for axis, taps in enumerate(axes, 1):
        result = program.empty((*x.shape[:axis], shape[axis + 1], *x.shape[axis + 1 :]), x.dtype)
        program.copy(result, program.constant(0, x.dtype))
        for tap in taps:
            target, source = tap[::-1] if backward else tap
            program.accumulate(result.along(axis, target), x.along(axis, source))
        x = result
    return _channels_first(x)


def _window_sizes(output: Shape, axes: Sequence[Taps]) -> Array:
    counts = [np.zeros(size) for size in output[2:]]
    for count, taps in zip(counts, axes, strict=True):
        for outputs, _ in taps:
            count[outputs] += 1
    return functools.reduce(np.multiply.outer, counts)


def _average(use: Use, x: StridedView, axes: Sequence[Taps], size: int | None = None) -> StridedView:
    """Divide each window's sum by `size`, or by the number of inputs that it has."""
    return _sum_taps(x, use.type.shape, axes) / use.tensor(size or _window_sizes(use.type.shape, axes))


def _average_grad(use: Use, dy: StridedView, axes: Sequence[Taps], size: int | None = None) -> StridedView:
    return _sum_taps(dy / use.tensor(size or _window_sizes(dy.shape, axes)), use.type.shape, axes, backward=True)


def _window_table(program: Program, image: Shape, output: Shape, axes: Sequence[Taps]) -> StridedView:
    """Return the flat positions in each output's window, in order. A short window repeats its own."""
    table = np.zeros((1, 1), np.int64)
    for size, count, taps in zip(image[2:], output[2:], axes, strict=True):
        windows: list[list[int]] = [[] for _ in range(count)]
        for outputs, inputs in taps:
            for at, place in zip(range(count)[outputs], range(size)[inputs], strict=True):
                windows[at].append(place)
        places = np.array([np.resize(window, max(map(len, windows))) for window in windows])
        table = (table[:, None, :, None] * size + places[:, None]).reshape(len(table) * count, -1)
    return program.stored(table.astype(np.int32).tobytes(), "int32").reshape(*table.shape)


@once
def _largest(x: StridedView, table: StridedView) -> tuple[StridedView, ...]:
    images = _pixels(_channels_last(x))
    results = tuple(x.program.empty((x.shape[0], table.shape[0], x.shape[1]), dtype) for dtype in ("float32", "int32"))
    x.program.compute(Instruction(_expand_maximum, results, (images, table)))
    return results


def _maximum(use: Use, x: StridedView, output: Shape, axes: Sequence[Taps]) -> tuple[StridedView, ...]:
    """Return each window's maximum, and the flat position in its channel where that first occurs."""
    return tuple(result.transposed for result in _largest(x, _window_table(use.program, x.shape, output, axes)))


def _maximum_grad(use: Use, x: StridedView, dy: StridedView, axes: Sequence[Taps]) -> StridedView:
    table = _window_table(use.program, x.shape, dy.shape, axes)
    result = use.program.empty(_pixels(_channels_last(x)).shape, "float32")
    inputs = _pixels(_channels_last(dy)), _largest(x, table)[1], table
    use.program.compute(Instruction(_expand_maximum_gradient, (result,), inputs))
    return result.transposed


def _pixels(image: StridedView) -> StridedView:
    return image.reshape(image.shape[0], -1, image.shape[-1])


def _table_arguments(grid: Grid, table: StridedView) -> list[Any]:
    return [*grid.matrices(table[None, :, :1]), table.shape[1]]


def _expand_maximum(step: Instruction) -> list[Tasks]:
    (values, positions), (images, table) = step.outputs, step.inputs
    grid = Grid.streaming(values.shape, BLOCK // 4, whole_rows=True)
    arguments = [*grid.extents(), *grid.matrices(values, positions), *_table_arguments(grid, table)]
    arguments += [grid.address(images[:, :1]), images.strides[1]]
    return [tasks((pooling.maximum,), arguments, 3 * table.shape[1] * values.size / LANES)]


def _expand_maximum_gradient(step: Instruction) -> list[Tasks]:
    (images,), (dy, positions, table) = step.outputs, step.inputs
    grid = Grid(dy.shape, dy.shape[1:])  # one task for an image, since windows overlap
    arguments = [*grid.extents(), *grid.matrices(dy, positions), *_table_arguments(grid, table)]
    arguments += [images.shape[1], *grid.matrices(images)]
    return [tasks((pooling.maximum_gradient,), arguments, (3 * table.shape[1] * dy.size + images.size) / LANES)]


def _planar(image: Shape, output: Shape, kernel: Shape, strides: Shape, mode: Any, layout: Any) -> list[Taps]:
    """Operators name their padding mode and layout either by a word or by a number."""
    if layout not in (0, "NCHW"):
        raise UnsupportedError("pooling with channels last")
    return _regular(image, output, kernel, strides, None if mode in (_SAME, "SAME", "same") else (0, 0))


def _max_pool_taps(use: Use, image: Shape, output: Shape) -> list[Taps]:
    """With a padding, `nn.MaxPool2d` is a three-dimensional operator, and `ops.max_pool2d` is a third kind."""
    settings = use.attributes
    if "pads" not in settings:
        return _planar(image, output, *(settings[name] for name in ("kernel_size", "strides", "pad_mode", "format")))
    if set(settings["dilation"]) != {1}:
        raise UnsupportedError("dilated pooling")
    kernel = settings.get("ksize") or settings["kernel_size"]
    return _regular(image, output, kernel, settings["strides"], settings["pads"])


@rule("MaxPool3DWithArgmax MaxPoolWithArgmaxV2")
def _max_pool_with_positions(use: Use, x: StridedView) -> tuple[StridedView, ...]:
    return _maximum(use, x, use.type[0].shape, _max_pool_taps(use, x.shape, use.type[0].shape))


@rule("MaxPoolGrad MaxPool3DGradWithArgmax MaxPoolGradWithArgmaxV2")
def _max_pool_grad(use: Use, x: StridedView, *others: StridedView) -> StridedView:
    dy = others["pads" not in use.attributes]
    return _maximum_grad(use, x, dy, _max_pool_taps(use, x.shape, dy.shape))


def _padded_windows(use: Use, image: Shape, output: Shape) -> tuple[list[Taps], int | None]:
    """`nn.AvgPool2d` with a padding is an `AvgPool3D`, with a depth of 1. Return its taps and its divisor."""
    settings, kernel = use.attributes, use.attributes["kernel_size"]
    if settings["pad_mode"] != "PAD" or settings["ceil_mode"] or settings["divisor_override"]:
        raise UnsupportedError("average pooling with these settings")
    size = int(np.prod(kernel)) if settings["count_include_pad"] else None
    return _regular(image, output, kernel, settings["strides"], settings["pad_list"][::2]), size


rule("MaxPool", lambda use, x: _maximum(use, x, use.type.shape, _max_pool_taps(use, x.shape, use.type.shape))[0])
rule("AvgPool", lambda use, x, *settings: _average(use, x, _planar(x.shape, use.type.shape, *settings)))
rule("AvgPoolGrad", lambda use, x, _, dy, *settings: _average_grad(use, dy, _planar(x.shape, dy.shape, *settings)))
rule("AvgPool3D", lambda use, x: _average(use, x, *_padded_windows(use, x.shape, use.type.shape)))
rule("AvgPool3DGrad", lambda use, _, dy: _average_grad(use, dy, *_padded_windows(use, use.type.shape, dy.shape)))
rule("AdaptiveAvgPool2D", lambda use, x: _average(use, x, _adaptive(x.shape, use.type.shape)))
rule("AdaptiveAvgPool2DGrad", lambda use, dy, _: _average_grad(use, dy, _adaptive(use.type.shape, dy.shape)))
rule("AdaptiveMaxPool2D", lambda use, x, _: _maximum(use, x, use.type[0].shape, _adaptive(x.shape, use.type[0].shape)))
rule("AdaptiveMaxPool2DGrad", lambda use, dy, x, _: _maximum_grad(use, x, dy, _adaptive(x.shape, dy.shape)))
