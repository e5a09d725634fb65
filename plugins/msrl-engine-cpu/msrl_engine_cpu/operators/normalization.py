"""Layer, batch, group and L2 normalisation, with their gradients."""

from collections.abc import Sequence
from typing import Any

from msrl_engine_cpu.kernels import normalization as kernels
from msrl_engine_cpu.kernels.target import LANES
from msrl_engine_cpu.operators.layers import CHANNELS_FIRST, channel_axis
from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.program import Instruction, once
from msrl_engine_cpu.reductions import mean, reduce, total
from msrl_engine_cpu.tasks import BLOCK, Grid, Tasks, tasks
from msrl_engine_cpu.view import StridedView

Views = tuple[StridedView, ...]


def _moments(x: StridedView, axes: Sequence[int]) -> tuple[StridedView, StridedView]:
    centre = mean(x, axes)
    return centre, mean((x - centre) * (x - centre), axes)


def _inverse_std(variance: StridedView, epsilon: float) -> StridedView:
    return 1 / (variance + epsilon).then("sqrt")


def _through_moments(dy: StridedView, normal: StridedView, axes: Sequence[int]) -> StridedView:
    """Remove from a gradient the parts that the mean and the variance along `axes` absorb."""
    return dy - mean(dy, axes) - normal * mean(dy * normal, axes)


def _is_by_rows(x: StridedView, gain: StridedView, first: int) -> bool:
    """Return whether what is normalised together lies side by side, and fills a vector, with a gain for each."""
    return x.contiguous and gain.contiguous and gain.shape == x.shape[first:] and LANES <= gain.size <= BLOCK


def _rows(*vectors: StridedView) -> list[StridedView]:
    return [vector.reshape(1, -1) for vector in vectors]


@once
def _by_rows(x: StridedView, kernel: Any, widths: tuple[int, ...], *others: StridedView) -> Views:
    """Return the matrices of these widths that a kernel computes row by row. An operand of one row serves for all."""
    rows = x.shape[0]
    outputs = tuple(x.program.empty((rows, width), "float32") for width in widths)
    inputs = tuple(view.broadcast((rows, view.shape[1])) for view in (x, *others))
    x.program.compute(Instruction(_expand_rows, outputs, inputs, kernel))
    return outputs


def _expand_rows(step: Instruction) -> list[Tasks]:
    x = step.inputs[0]
    grid = Grid.streaming(x.shape, whole_rows=True)
    arguments = grid.extents() + grid.matrices(*step.outputs, *step.inputs)
    return [tasks((step.option,), arguments, 5 * x.size / LANES + 20 * x.shape[0])]


@rule("LayerNorm")
def _layer_norm(
    use: Use, x: StridedView, gain: StridedView, bias: StridedView, first: int, _: int, epsilon: float
) -> Views:
    if _is_by_rows(x, gain, first) and bias.contiguous:
        settings = _rows(gain, bias, use.tensor(epsilon, "float32"))
        y, centre, variance = _by_rows(x.reshape(-1, gain.size), kernels.layer_norm, (gain.size, 1, 1), *settings)
        return y.reshape(*x.shape), centre, variance
    centre, variance = _moments(x, range(first % len(x.shape), len(x.shape)))
    return (x - centre) * _inverse_std(variance, epsilon) * gain + bias, centre, variance


@rule("LayerNormGrad")
def _layer_norm_grad(
    use: Use,
    x: StridedView,
    dy: StridedView,
    variance: StridedView,
    centre: StridedView,
    gain: StridedView,
    first: int,
    _: int,
) -> Any:
    axes, leading = range(first % len(x.shape), len(x.shape)), tuple(range(len(x.shape) - len(gain.shape)))
    scale = _inverse_std(variance, use.attributes["epsilon"])
    if _is_by_rows(x, gain, first) and dy.contiguous:
        rows, *others = (each.reshape(x.size // gain.size, -1) for each in (x, dy, centre, scale))
        dx, parts = _by_rows(rows, kernels.layer_norm_grad, (gain.size, gain.size), *others, *_rows(gain))
        return dx.reshape(*x.shape), total(parts, 0), reduce(dy, "add", leading)
    normal = (x - centre) * scale
    dx = _through_moments(dy * gain, normal, axes) * scale
    return dx, reduce(dy * normal, "add", leading), reduce(dy, "add", leading)


def _per_channel(x: StridedView, layout: int, *vectors: StridedView) -> tuple[list[int], list[StridedView]]:
    """Return the axes of `x` other than its channels, and vectors of channels shaped to broadcast against it."""
    channels = channel_axis(x, layout)
    shape = [size if axis == channels else 1 for axis, size in enumerate(x.shape)]
    return [axis for axis in range(len(shape)) if axis != channels], [vector.reshape(*shape) for vector in vectors]


@rule("BatchNorm")
def _batch_norm(use: Use, x: StridedView, *inputs: Any) -> Views:
    """Outputs 1 and 2 are scratch space. Output 2 goes to the gradient, so it carries the gain as it is now."""
    training, epsilon, momentum, layout = inputs[4:8]
    axes, (gain, bias, centre, variance) = _per_channel(x, layout, *inputs[:4])
    if training:
        moving_mean, moving_variance, count = centre, variance, x.size // gain.size
        centre, variance = _moments(x, axes)
        use.written[3] = moving_mean * (1 - momentum) + centre * momentum
        use.written[4] = moving_variance * (1 - momentum) + variance * count / (count - 1) * momentum
    return (x - centre) * _inverse_std(variance, epsilon) * gain + bias, bias, gain, centre, variance


@rule("BatchNormGrad")
def _batch_norm_grad(use: Use, dy: StridedView, x: StridedView, _: StridedView, *inputs: Any) -> Views:
    training, epsilon, layout = inputs[3:6]
    axes, (centre, variance, gain) = _per_channel(x, layout, *inputs[:3])
    scale = _inverse_std(variance, epsilon)
    normal = (x - centre) * scale
    dx = (_through_moments(dy, normal, axes) if training else dy) * (gain * scale)
    return dx, total(dy * normal, axes), total(dy, axes)


@rule("GroupNorm")
def _group_norm(use: Use, x: StridedView, groups: int, gain: StridedView, bias: StridedView, epsilon: float) -> Views:
    _, (gain, bias) = _per_channel(x, CHANNELS_FIRST, gain, bias)
    grouped = x.reshape(x.shape[0], groups, -1, *x.shape[2:])
    centre, variance = _moments(grouped, range(2, len(grouped.shape)))
    scale = _inverse_std(variance, epsilon)
    return ((grouped - centre) * scale).reshape(*x.shape) * gain + bias, centre, scale


@rule("GroupNormGrad")
def _group_norm_grad(
    use: Use,
    dy: StridedView,
    x: StridedView,
    centre: StridedView,
    scale: StridedView,
    gain: StridedView,
    groups: int,
    *_: bool,
) -> Views:
    others, (gain,) = _per_channel(x, CHANNELS_FIRST, gain)
    grouped = x.reshape(x.shape[0], groups, -1, *x.shape[2:])
    axes = range(2, len(grouped.shape))
    new_axes = (..., *[None] * len(axes))
    centre, scale = centre[new_axes], scale[new_axes]
    normal = (grouped - centre) * scale
    dx = _through_moments((dy * gain).reshape(*grouped.shape), normal, axes) * scale
    return dx, total(dy * normal.reshape(*x.shape), others), total(dy, others)


def _length(use: Use, x: StridedView) -> StridedView:
    return total(x * x, use.attributes["axis"]).then("sqrt").then("maximum", use.attributes["epsilon"])


rule("L2Normalize", lambda use, x: x / _length(use, x))
rule("L2NormalizeGrad", lambda use, x, y, dy: (dy - y * total(y * dy, use.attributes["axis"])) / _length(use, x))
