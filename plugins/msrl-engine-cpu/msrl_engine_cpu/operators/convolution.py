"""Two-dimensional convolution and its gradients, as matrix products.

The windows of an image are a strided view, which the product kernel reads in place, so they are never copied out.
Results keep their channels together in memory, whatever the order of their axes.
"""

from typing import Any

from msrl_core.arrays import Shape
from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.operators.shapes import embed
from msrl_engine_cpu.products import contract, matmul
from msrl_engine_cpu.program import UnsupportedError
from msrl_engine_cpu.view import StridedView

_CHANNELS_LAST = (0, 2, 3, 1)


def same_padding(size: int, count: int, span: int, stride: int) -> tuple[int, int]:
    """Return the padding before and after an axis with which `count` windows of length `span` fit it."""
    missing = max(0, (count - 1) * stride + span - size)
    return missing // 2, missing - missing // 2


def _padding(use: Use, image: Shape, output: Shape, kernel: Shape) -> tuple[Shape, tuple[Any, ...]]:
    """Return the shape of the padded image, with channels last, and the key of the image within it."""
    if use.attributes["group"] != 1 or use.attributes["format"] != "NCHW":
        raise UnsupportedError("a convolution with groups, or with channels last")
    mode, shape, key = use.attributes["pad_mode"].lower(), [image[0]], [slice(None)]
    for axis in (-2, -1):
        before, after = use.attributes["pad"][2 * axis :][:2] if mode == "pad" else (0, 0)
        if mode == "same":
            span = (kernel[axis] - 1) * use.attributes["dilation"][axis] + 1
            before, after = same_padding(image[axis], output[axis], span, use.attributes["stride"][axis])
        shape.append(before + image[axis] + after)
        key.append(slice(before, before + image[axis]))
    return (*shape, image[1]), tuple(key)


def _windows(use: Use, image: StridedView, output: Shape, kernel: Shape) -> StridedView:
    """View a padded image, with channels last, as [image, row, column, kernel row, kernel column, channel]."""
    count, row, column, channel = image.strides
    (down, across), (gap_down, gap_across) = use.attributes["stride"][-2:], use.attributes["dilation"][-2:]
    strides = (count, row * down, column * across, row * gap_down, column * gap_across, channel)
    return image.strided((output[0], *output[2:], *kernel[2:], kernel[1]), strides)


def _padded_windows(use: Use, x: StridedView, output: Shape, kernel: Shape) -> StridedView:
    if x.dtype != "float32":
        raise UnsupportedError("a convolution of integers")
    shape, inside = _padding(use, x.shape, output, kernel)
    image = x.permute(_CHANNELS_LAST)
    return _windows(use, image if image.shape == shape else embed(image, shape, inside), output, kernel)


def _depth_order(windows: StridedView) -> list[int]:
    """Return the last three axes of windows in the order of their memory."""
    return [axis for axis in windows.memory_order() if axis >= 3]


@rule("Conv2D")
def _convolve(use: Use, x: StridedView, weight: StridedView) -> StridedView:
    windows = _padded_windows(use, x, use.type.shape, weight.shape)
    depth = _depth_order(windows)
    filters = weight.permute(_CHANNELS_LAST).permute([0, *(axis - 2 for axis in depth)]).move_last(0)
    result = contract(windows.permute([0, 1, 2, *depth]), filters.reshape(-1, weight.shape[0]), 3)
    return result.unpermute(_CHANNELS_LAST)


@rule("Conv2DBackpropFilter")
def _filter_gradient(use: Use, dy: StridedView, x: StridedView, _: Any) -> StridedView:
    windows = _padded_windows(use, x, dy.shape, use.type.shape)
    depth = _depth_order(windows)
    result = contract(windows.permute([*depth, 0, 1, 2]), dy.permute(_CHANNELS_LAST).reshape(-1, dy.shape[1]), 3)
    return result.unpermute([*(axis - 2 for axis in depth), 0]).unpermute(_CHANNELS_LAST)


@rule("Conv2DBackpropInput")
def _input_gradient(use: Use, dy: StridedView, weight: StridedView, _: Any) -> StridedView:
    shape, inside = _padding(use, use.type.shape, dy.shape, weight.shape)
    image = use.program.empty(shape, "float32")
    windows = _windows(use, image, dy.shape, weight.shape)
    rows = dy.permute(_CHANNELS_LAST).reshape(-1, dy.shape[1])
    shares = matmul(rows, weight.permute(_CHANNELS_LAST).reshape(weight.shape[0], -1)).reshape(*windows.shape)
    use.program.copy(image, use.tensor(0))
    for row in range(weight.shape[2]):  # windows overlap, but the same place in each of them does not
        for column in range(weight.shape[3]):
            use.program.accumulate(windows[..., row, column, :], shares[..., row, column, :])
    return image[inside].unpermute(_CHANNELS_LAST)
