"""Two-dimensional convolution, its transpose and its gradients, as matrix products: one for each group of channels.

The windows of an image are a strided view, which the product kernel reads in place, so they are never copied out.
Results keep their channels together in memory, whatever the order of their axes. In a depthwise convolution a product
would fill one lane of each vector, so it multiplies element by element.
"""

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

from msrl_core.arrays import Shape
from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.operators.shapes import concatenate
from msrl_engine_cpu.products import contract, matmul
from msrl_engine_cpu.program import UnsupportedError, once
from msrl_engine_cpu.reductions import total
from msrl_engine_cpu.view import StridedView

__all__ = ["padding_of", "same_padding"]

_CHANNELS_LAST = (0, 2, 3, 1)
_DENSE = 0.7  # with fewer outputs than this for each input, a gradient by convolving would multiply too many zeros

Padding = tuple[tuple[int, int], ...]
"""The zeros before and after each axis of an image."""


def same_padding(size: int, count: int, span: int, stride: int) -> tuple[int, int]:
    """Return the padding before and after an axis with which `count` windows of length `span` fit it."""
    missing = max(0, (count - 1) * stride + span - size)
    return missing // 2, missing - missing // 2


def padding_of(settings: dict[str, Any], image: Shape, output: Shape, kernel: Shape) -> Padding:
    """Return the padding that a convolution with these attributes gives its image."""
    if settings["format"] != "NCHW":
        raise UnsupportedError("a convolution with channels last")
    mode, spans = settings["pad_mode"].lower(), _spans(settings, kernel)
    if mode == "same":
        return tuple(
            same_padding(image[axis], output[axis], spans[axis], settings["stride"][axis]) for axis in (-2, -1)
        )
    top, bottom, left, right = settings["pad"] if mode == "pad" else (0,) * 4
    return (top, bottom), (left, right)


def _spans(settings: dict[str, Any], kernel: Shape) -> list[int]:
    return [(kernel[axis] - 1) * settings["dilation"][axis] + 1 for axis in (-2, -1)]


def _frame(image: Shape, padding: Padding) -> tuple[Shape, tuple[slice, ...]]:
    """Return the shape of the padded image, with channels last, and the key of the image within it."""
    sides = list(zip(image[2:], padding, strict=True))
    shape = (image[0], *(size + sum(zeros) for size, zeros in sides), image[1])
    return shape, (slice(None), *(slice(before, before + size) for size, (before, _) in sides))


@once
def _padded(x: StridedView, padding: Padding) -> StridedView:
    """Return an image with its padding, and with channels last."""
    if x.dtype != "float32":
        raise UnsupportedError("a convolution of integers")
    image, (shape, inside) = x.permute(_CHANNELS_LAST), _frame(x.shape, padding)
    if image.shape == shape:
        return image
    result, zero = x.program.empty(shape, x.dtype), x.program.constant(0, x.dtype)
    for axis in (1, 2):
        for border in (slice(inside[axis].start), slice(inside[axis].stop, None)):
            if (part := result[inside[:axis]].along(axis, border)).size:
                x.program.copy(part, zero)
    x.program.copy(result[inside], image)
    return result


def _windows(use: Use, image: StridedView, output: Shape, kernel: Shape) -> StridedView:
    """View a padded image as [group, image, row, column, kernel row, kernel column, channel of the group]."""
    (count, row, column, channel), groups = image.strides, use.attributes["group"]
    (down, across), (gap_down, gap_across) = use.attributes["stride"][-2:], use.attributes["dilation"][-2:]
    width = image.shape[-1] // groups
    strides = (channel * width, count, row * down, column * across, row * gap_down, column * gap_across, channel)
    return image.strided((groups, output[0], *output[2:], *kernel[2:], width), strides)


def _grouped(use: Use, x: StridedView) -> StridedView:
    """View an output as [group, pixel, channel of the group]."""
    groups = use.attributes["group"]
    return x.permute(_CHANNELS_LAST).reshape(-1, groups, x.shape[1] // groups).permute((1, 0, 2))


def _filters(use: Use, weight: StridedView) -> StridedView:
    """View weights as [group, output channel of the group, kernel row, kernel column, input channel of the group]."""
    return weight.reshape(use.attributes["group"], -1, *weight.shape[1:]).move_last(2)


def _depth_order(windows: StridedView) -> list[int]:
    """Return the last three axes of windows in the order of their memory."""
    return [axis for axis in windows.memory_order() if axis >= 4]


def _is_depthwise(use: Use, kernel: Shape) -> bool:
    return kernel[0] == use.attributes["group"] > 1 == kernel[1]


def _taps(windows: StridedView) -> Iterator[StridedView]:
    """Yield each place in the windows, as [..., group, channel of the group]."""
    for row, column in itertools.product(*map(range, windows.shape[-3:-1])):
        yield windows[..., row, column, :].move_last(0).transposed


def _correlate(windows: StridedView, filters: StridedView) -> StridedView:
    """Return the products of `_windows` with `_filters`, as an image with channels first."""
    groups, count, *_ = filters.shape
    if groups > 1 and count == filters.shape[-1] == 1:
        pairs = zip(_taps(windows), _taps(filters), strict=True)
        result = functools.reduce(operator.add, (values[..., 0] * weights[..., 0] for values, weights in pairs))
    else:
        depth = _depth_order(windows)
        columns = filters.permute([0, *(axis - 2 for axis in depth), 1]).reshape(groups, -1, count)
        result = contract(windows.permute([0, 1, 2, 3, *depth]), columns, 3).move_last(0).transposed
    return result.reshape(*windows.shape[1:4], -1).unpermute(_CHANNELS_LAST)


@rule("Conv2D")
def _convolve(use: Use, x: StridedView, weight: StridedView) -> StridedView:
    image = _padded(x, padding_of(use.attributes, x.shape, use.type.shape, weight.shape))
    return _correlate(_windows(use, image, use.type.shape, weight.shape), _filters(use, weight))


@rule("Conv2DBackpropFilter")
def _filter_gradient(use: Use, dy: StridedView, x: StridedView, _: Any) -> StridedView:
    kernel = use.type.shape
    windows = _windows(use, _padded(x, padding_of(use.attributes, x.shape, dy.shape, kernel)), dy.shape, kernel)
    if _is_depthwise(use, kernel):
        sums = [total(values[..., 0] * dy.permute(_CHANNELS_LAST), (0, 1, 2)) for values in _taps(windows)]
        return concatenate([each.reshape(-1, 1) for each in sums], 1)
    depth = _depth_order(windows)
    result = contract(windows.permute([0, *depth, 1, 2, 3]), _grouped(use, dy), 3)
    return result.unpermute([0, *(axis - 2 for axis in depth), 1]).permute((0, 1, 4, 2, 3))


@rule("Conv2DBackpropInput Conv2DTranspose")
def _transposed(use: Use, dy: StridedView, weight: StridedView, _: Any) -> StridedView:
    padding, filters = padding_of(use.attributes, use.type.shape, dy.shape, weight.shape), _filters(use, weight)
    spans = _spans(use.attributes, weight.shape)
    rest = tuple((span - 1 - before, span - 1 - after) for span, (before, after) in zip(spans, padding, strict=True))
    sparse = dy.shape[2] * dy.shape[3] < _DENSE * use.type.shape[2] * use.type.shape[3]
    if set(use.attributes["stride"]) == {1} and min(itertools.chain(*rest)) >= 0 and not sparse:
        # A convolution, by the flipped filters.
        windows = _windows(use, _padded(dy, rest), use.type.shape, weight.shape)
        return _correlate(windows, filters[:, :, ::-1, ::-1].permute((0, 4, 2, 3, 1)))
    shape, inside = _frame(use.type.shape, padding)
    image = use.program.empty(shape, "float32")
    windows = _windows(use, image, dy.shape, weight.shape)
    if _is_depthwise(use, weight.shape):
        shares: Any = ((dy.permute(_CHANNELS_LAST) * weights[..., 0])[..., None] for weights in _taps(filters))
    else:
        shares = _taps(matmul(_grouped(use, dy), filters.reshape(*filters.shape[:2], -1)).reshape(*windows.shape))
    use.program.copy(image, use.tensor(0))
    for place, share in zip(_taps(windows), shares, strict=True):  # windows overlap, but one place in each does not
        use.program.accumulate(place, share)
    return image[inside].unpermute(_CHANNELS_LAST)
