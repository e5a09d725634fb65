"""Operators that MindSpore has no CPU kernel for, most of them in `mint`, written with those that it has.

So are two that no graph could hold as they are: `multinomial`, and the call of `nn.MultiheadAttention`.
While msrl works they stand in for MindSpore's own, so every engine and every export sees the same plain operators.
MindSpore compiles these functions, so they keep to simple statements. Users name their arguments, so those are its own.
"""

import functools
import importlib
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, nn, ops

from msrl_engine_mindspore.patches import Patch

Sizes = int | tuple[int, ...]
_HOMES = (
    *("mint", "mint.nn.functional", "mint.nn.layer.conv", "ops.auto_generate.gen_ops_def"),
    *("ops.function.array_func", "ops.function.math_func", "ops.function.nn_func"),
)


def _elu(x: Tensor, alpha: float) -> Tensor:
    return ops.where(x > 0, x, alpha * ops.expm1(ops.minimum(x, 0.0)))


def _gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    return ops.gelu(input, approximate)


def _softplus(x: Tensor, beta: float, _threshold: float) -> Tensor:
    return ops.Softplus()(x * beta) / beta


def _leaky_relu(x: Tensor, slope: float) -> Tensor:
    return ops.where(x > 0, x, x * slope)


def _log_sigmoid(x: Tensor) -> tuple[Tensor]:
    return (-ops.Softplus()(-x),)


def _log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    axis = (0 if input.ndim in (0, 1, 3) else 1) if dim is None else dim
    return ops.log_softmax(input if dtype is None else input.astype(dtype), axis)


def _log_softmax_layer(self: Any, x: Tensor) -> Tensor:
    return _log_softmax(x, self.dim)


def _rms_norm(x: Tensor, gain: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    scale = ops.rsqrt(ops.mean(x * x, tuple(range(x.ndim - gain.ndim, x.ndim)), True) + epsilon)
    return x * scale * gain, scale


def _layer_norm(x: Tensor, shape: Any, gain: Tensor, bias: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    first = x.ndim - gain.ndim
    return ops.LayerNorm(first, first, epsilon)(x, gain, bias)


def _batch_norm(
    x: Tensor, gain: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, epsilon: float
) -> tuple[Tensor]:
    shape, others = (-1,) + (1,) * (x.ndim - 2), (0,) + tuple(range(2, x.ndim))  # noqa: RUF005
    if training:
        centre, spread = ops.mean(x, others), _variance(x, others, 0, False)
        if mean is not None:
            count = x.size // x.shape[1]
            ops.assign(mean, mean + (centre - mean) * momentum)
            ops.assign(variance, variance + (spread * count / (count - 1) - variance) * momentum)
    else:
        centre, spread = mean, variance
    y = (x - centre.reshape(shape)) * ops.rsqrt(spread + epsilon).reshape(shape)
    y = y if gain is None else y * gain.reshape(shape)
    return (y if bias is None else y + bias.reshape(shape),)


def _variance(x: Tensor, axes: Any, correction: int, keep: bool) -> Tensor:
    mean = ops.mean(x, axes, True)
    count = x.size // mean.size
    return ops.mean(ops.square(x - mean), axes, keep) * (count / (count - correction))


def _deviation(x: Tensor, axes: Any, correction: int, keep: bool) -> Tensor:
    return ops.sqrt(_variance(x, axes, correction, keep))


def _norm(x: Tensor, order: float, axes: Any, keep: bool, dtype: Any) -> Tensor:
    x = x if dtype is None else x.astype(dtype)
    if order == 0:
        return ops.sum((x != 0).astype(x.dtype), axes, keep)
    total = ops.sum(ops.abs(x) ** order, axes, keep)
    return ops.where(total == 0, total, ops.where(total == 0, 1.0, total) ** (1 / order))  # with a gradient of 0 at 0


def _pair(sizes: Any) -> tuple[int, ...]:
    return (sizes, sizes) if isinstance(sizes, int) else (sizes[0], sizes[-1])


def _row(sizes: Any, first: int) -> tuple[int, int]:
    """Return the setting of one axis as that of a picture of one row."""
    return first, _pair(sizes)[1]


def _conv2d(x: Tensor, weight: Tensor, bias: Any, stride: Sizes, padding: Any, dilation: Sizes, groups: int) -> Tensor:
    named = isinstance(padding, str)
    zeros = 0 if named else _pair(padding)
    return ops.conv2d(x, weight, bias, _pair(stride), padding if named else "pad", zeros, _pair(dilation), groups)


def _conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    zeros = padding if isinstance(padding, str) else _row(padding, 0)
    y = _conv2d(input.unsqueeze(2), weight.unsqueeze(2), bias, _row(stride, 1), zeros, _row(dilation, 1), groups)
    return y.squeeze(2)


def _conv_transpose2d(
    x: Tensor, weight: Tensor, bias: Any, stride: Sizes, padding: Sizes, extra: Sizes, groups: int, dilation: Sizes
) -> Tensor:
    """Make the whole picture, pad its end by `extra`, and cut `padding` from each side."""
    steps, gaps, cut, more = _pair(stride), _pair(dilation), _pair(padding), _pair(extra)
    rows = (x.shape[2] - 1) * steps[0] + (weight.shape[2] - 1) * gaps[0] + 1
    columns = (x.shape[3] - 1) * steps[1] + (weight.shape[3] - 1) * gaps[1] + 1
    transpose = ops.Conv2DTranspose(weight.shape[0], weight.shape[2:], stride=steps, dilation=gaps, group=groups)
    y = ops.pad(transpose(x, weight, (x.shape[0], weight.shape[1] * groups, rows, columns)), (0, more[1], 0, more[0]))
    y = y[:, :, cut[0] : y.shape[2] - cut[0], cut[1] : y.shape[3] - cut[1]]
    return y if bias is None else y + bias.reshape(-1, 1, 1)


def _max_pool2d(x: Tensor, kernel: Sizes, stride: Any, padding: Sizes, dilation: Sizes, ceil: bool, _: bool) -> Any:
    return ops.max_pool2d(x, _pair(kernel), _pair(stride or kernel), _pair(padding), _pair(dilation), True, ceil)


def _avg_pool2d(x: Tensor, kernel: Sizes, stride: Any, padding: Sizes, ceil: bool, padded: bool, divisor: Any) -> Any:
    rows, columns = _pair(padding)
    zeros = rows, rows, columns, columns
    return ops.avg_pool2d(x, _pair(kernel), _pair(stride or kernel), zeros, ceil, padded, divisor or 0)


def _avg_pool1d(x: Tensor, kernel: Sizes, stride: Any, padding: Sizes, ceil: bool, padded: bool) -> Tensor:
    steps = _row(stride or kernel, 1)
    return _avg_pool2d(x.unsqueeze(2), _row(kernel, 1), steps, _row(padding, 0), ceil, padded, None).squeeze(2)


def _adaptive_avg_pool1d(x: Tensor, size: Sizes) -> Tensor:
    return ops.adaptive_avg_pool2d(x.unsqueeze(2), _row(size, 1)).squeeze(2)


def _adaptive_max_pool1d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    values, positions = ops.adaptive_max_pool2d(input.unsqueeze(2), _row(output_size, 1), True)
    return (values.squeeze(2), positions.squeeze(2)) if return_indices else values.squeeze(2)


def _pad(x: Tensor, padding: Any, value: Any) -> Tensor:
    return ops.pad(x, tuple(padding), "constant", value)


def _sort(x: Tensor, axis: int, descending: bool, _stable: bool) -> tuple[Tensor, Tensor]:
    values, positions = ops.sort(x, axis, descending)
    return values, positions.astype(ms.int64)


def _argsort(x: Tensor, axis: int, descending: bool, stable: bool) -> Tensor:
    return _sort(x, axis, descending, stable)[1]


def _top(x: Tensor, count: int, axis: int, largest: bool, _sorted: bool) -> tuple[Tensor, Tensor]:
    values, positions = ops.topk(x, count, axis, largest)
    return values, positions.astype(ms.int64)


def _arange(start: Any, end: Any, step: Any, dtype: Any) -> Tensor:
    return ops.arange(start, end, step, dtype=dtype)


def _ones_like(x: Tensor, dtype: Any) -> Tensor:
    return ops.ones(x.shape, dtype or x.dtype)


def _index_select(x: Tensor, axis: int, index: Tensor) -> Tensor:
    return ops.gather(x, index, axis)


def _dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return ops.dropout(input, float(p), training)


def _dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return ops.dropout2d(input, float(p), training)


def _dropout_layer(self: Any, input: Tensor) -> Tensor:
    return _dropout(input, self.p, self.training)


def _dropout2d_layer(self: Any, input: Tensor) -> Tensor:
    return _dropout2d(input, self.p, self.training)


def _normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None) -> Tensor:
    return mean + std * ops.randn(size or (mean + std).shape)


def _randint(*limits_and_size: Any, dtype: Any = None) -> Tensor:
    low = limits_and_size[0] if len(limits_and_size) == 3 else 0
    return ops.randint(low, limits_and_size[-2], limits_and_size[-1], dtype=dtype)


def _bernoulli(input: Tensor) -> Tensor:
    return (ops.rand_like(input) < input).astype(input.dtype)


def multinomial(input: Tensor, num_samples: int, replacement: bool = True, seed: Any = None) -> Tensor:
    """Draw by the running totals of the weights, or without replacement by the largest of randomised keys."""
    if not replacement:
        return ops.topk(ops.log(ops.rand(input.shape, seed=seed)) / input, num_samples)[1]
    totals = ops.cumsum(input, -1).unsqueeze(-2)
    points = ops.rand(input.shape[:-1] + (num_samples, 1), seed=seed) * totals[..., -1:]  # noqa: RUF005
    return ops.minimum((totals <= points).astype(ms.int32).sum(-1), input.shape[-1] - 1).astype(ms.int32)


def _call_attention(self: Any, *arguments: Any, **options: Any) -> Any:
    """MindSpore's notes in the layer which arguments are one tensor. A graph would keep the answer of one call."""
    vars(self).update(k_is_v=False, q_is_k=False)
    return nn.Cell.__call__(self, *arguments, **options)


# By the global through which MindSpore's own function reaches its kernel, or else by that function's public name.
_GLOBALS = {
    "elu_ext_impl": _elu,
    "softplus_ext_op": _softplus,
    "leaky_relu_ext_op": _leaky_relu,
    "logsigmoid_op": _log_sigmoid,
    "mish_ext_op": ops.mish,
    "selu_ext_op": ops.selu,
    "hardtanh_op": ops.hardtanh,
    "rms_norm_impl": _rms_norm,
    "layer_norm_ext_op": _layer_norm,
    "batch_norm_ext_op": _batch_norm,
    "var_op": _variance,
    "std_op": _deviation,
    "conv_transpose2d_op": _conv_transpose2d,
    **dict.fromkeys(("conv2d_op", "conv2d_ext_op", "conv2d_padding_op"), _conv2d),
    **dict.fromkeys(("conv1d_ext_op", "conv1d_padding_op"), _conv1d),
    "func_max_pool2d_op": _max_pool2d,
    "avg_pool2d_op": _avg_pool2d,
    "avg_pool1d_op": _avg_pool1d,
    "adaptive_avg_pool1d_op": _adaptive_avg_pool1d,
    "adaptive_avg_pool2d_ext_op": ops.adaptive_avg_pool2d,
    "_pad_ext_constant": _pad,
    "sort_ext_": _sort,
    "argsort_op": _argsort,
    "topk_ext_op": _top,
    "tril_ext_op": ops.tril,
    "stack_ext_impl": ops.stack,
    "index_select_op": _index_select,
    "arange_": _arange,
    "ones_like_ext_": _ones_like,
    "linalg_vector_norm_op": _norm,
}
_FUNCTIONAL = {
    "gelu": _gelu,
    "log_softmax": _log_softmax,
    "conv1d": _conv1d,
    "adaptive_max_pool1d": _adaptive_max_pool1d,
    "dropout": _dropout,
    "dropout2d": _dropout2d,
}
_SAMPLERS = {
    "rand": ops.rand,
    "rand_like": ops.rand_like,
    "randn": ops.randn,
    "randn_like": ops.randn_like,
    "normal": _normal,
    "randint": _randint,
    "bernoulli": _bernoulli,
}


@functools.cache
def substitutes() -> list[Patch]:
    """Return the patches that put these functions in place."""
    modules = [importlib.import_module(f"mindspore.{name}") for name in _HOMES]
    layers = {
        mint.nn.LogSoftmax: _log_softmax_layer,
        mint.nn.Dropout: _dropout_layer,
        mint.nn.Dropout2d: _dropout2d_layer,
    }
    return [
        *((module, name, new) for module in modules for name, new in _GLOBALS.items() if name in vars(module)),
        *((mint.nn.functional, name, new) for name, new in _FUNCTIONAL.items()),
        *((mint, name, new) for name, new in _SAMPLERS.items()),
        *((layer, "construct", new) for layer, new in layers.items()),
        (ops, "multinomial", multinomial),
        (nn.MultiheadAttention, "__call__", _call_attention),
    ]
