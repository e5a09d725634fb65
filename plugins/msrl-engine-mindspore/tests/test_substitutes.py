"""Operators without a CPU kernel run on the tape, and give what their definitions say."""

import itertools
import math

import mindspore as ms
import numpy as np
from mindspore import mint, nn, ops
from mindspore.mint.nn import functional

from msrl_engine_cpu.engine import CpuEngine

RANDOM = np.random.default_rng(0)
X, IMAGE, KERNEL = (RANDOM.normal(size=shape).astype(np.float32) for shape in ((3, 5), (2, 4, 5, 6), (4, 2, 3, 2)))


def check(cell, inputs, wanted):
    engine = CpuEngine()
    for index, (got, expected) in enumerate(zip(engine.compile(cell)(*inputs), wanted, strict=True)):
        assert got.shape == np.shape(expected), index
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, err_msg=f"output {index}")
    assert engine.name == "cpu"


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(image, size, stride, padding, fill=0.0):
    padded = np.pad(image, [(0, 0), (0, 0), *((each, each) for each in padding)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))[:, :, ::stride, ::stride]


class Vectors(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm, self.log_softmax = mint.nn.LayerNorm(5), mint.nn.LogSoftmax(0)

    def construct(self, x):
        return (
            *(functional.elu(x, 0.5), functional.gelu(x), functional.softplus(x, 2), functional.leaky_relu(x, 0.1)),
            *(functional.logsigmoid(x), functional.mish(x), functional.selu(x), functional.relu6(x * 9)),
            *(self.log_softmax(x), self.norm(x), ops.rms_norm(x, x[0])[0], functional.normalize(x), mint.norm(x, 1)),
            *(mint.var(x, 1), mint.std(x, 0, correction=0, keepdim=True), mint.sort(x, dim=0, descending=True)[0]),
            *(mint.argsort(x), mint.topk(x, 2, largest=False)[0], mint.tril(x), mint.stack([x, -x], 1)),
            *(mint.index_select(x, 1, mint.arange(1, 3)), mint.ones_like(x), functional.pad(x, (1, 0), value=2.0)),
        )


def test_activations_normalisations_and_sorting():
    x, softplus = X.astype(float), np.logaddexp(X, 0)
    wanted = [
        *(np.where(x > 0, x, np.expm1(x) / 2), x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2),
        *(np.logaddexp(2 * x, 0) / 2, np.maximum(x, x / 10), x - softplus, x * np.tanh(softplus)),
        *(1.050701 * np.where(x > 0, x, 1.673263 * np.expm1(x)), (x * 9).clip(0, 6), x - np.log(np.exp(x).sum(0))),
        *(standardised(x, 1), x / np.sqrt((x * x).mean(1, keepdims=True)) * x[0]),
        *(x / np.linalg.norm(x, axis=1, keepdims=True), abs(x).sum(), x.var(1, ddof=1), x.std(0, keepdims=True)),
        *(-np.sort(-x, 0), x.argsort(), np.sort(x)[:, :2], np.tril(x), np.stack([x, -x], 1), x[:, 1:3], x**0),
        np.pad(x, ((0, 0), (1, 0)), constant_values=2),
    ]
    check(Vectors(), [X], wanted)


class Pictures(nn.Cell):
    def construct(self, image, kernel):
        line, bias = image[:, :, 0], kernel[:, 0, 0, 0]
        return (
            functional.conv2d(image, kernel, bias, 2, (1, 0), groups=2),
            functional.conv1d(line, kernel[:, :, 0], padding=1, groups=2),
            functional.conv_transpose2d(image, kernel, bias[:2], 2, (1, 0), (1, 1)),
            *(functional.max_pool2d(image, 3, 2, 1), functional.avg_pool2d(image, 3, 2, 1)),
            *(functional.avg_pool1d(line, 2), functional.adaptive_avg_pool1d(line, 3)),
            *(functional.adaptive_max_pool1d(line, 2), functional.adaptive_avg_pool2d(image, 1)),
        )


def test_convolutions_and_pooling():
    def grouped(patches, kernel):
        halves = zip(np.split(patches, 2, 1), np.split(kernel, 2), strict=True)
        return np.concatenate([np.einsum("ncyxij,ocij->noyx", *half) for half in halves], 1)

    line, bias, spread = IMAGE[:, :, 0], KERNEL[:, 0, :1, :1], np.zeros((2, 2, 12, 13))
    for y, x in itertools.product(range(5), range(6)):
        spread[:, :, 2 * y : 2 * y + 3, 2 * x : 2 * x + 2] += np.einsum("nc,coij->noij", IMAGE[:, :, y, x], KERNEL)
    wanted = [
        grouped(windows(IMAGE, (3, 2), 2, (1, 0)), KERNEL) + bias,
        grouped(windows(IMAGE[:, :, :1], (1, 2), 1, (0, 1)), KERNEL[:, :, :1])[:, :, 0],
        spread[:, :, 1:-1] + bias[:2],
        *(windows(IMAGE, (3, 3), 2, (1, 1), -9).max((4, 5)), windows(IMAGE, (3, 3), 2, (1, 1)).mean((4, 5))),
        *[line.reshape(2, 4, 3, 2).mean(-1)] * 2,
        *(line.reshape(2, 4, 2, 3).max(-1), IMAGE.mean((2, 3), keepdims=True)),
    ]
    check(Pictures(), [IMAGE, KERNEL], wanted)


def test_batch_norm_keeps_statistics_for_inference():
    with CpuEngine().context():
        layer = mint.nn.BatchNorm1d(5, momentum=0.25)
    call = CpuEngine().compile(layer.set_train())
    np.testing.assert_allclose(call(X), standardised(X, 0), atol=1e-5)
    layer.set_train(False)
    mean, variance = X.mean(0) / 4, 0.75 + X.var(0, ddof=1) / 4
    np.testing.assert_allclose(call(X), (X - mean) / np.sqrt(variance + 1e-5), atol=1e-5)


class Attending(nn.Cell):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(6, 1, has_bias=False, batch_first=True)

    def construct(self, x, other):
        causal = ops.ones((5, 5)).triu(1) > 0
        return self.attention(x, other, other)[0], self.attention(x, x, x, attn_mask=causal)[0]


def test_one_attention_layer_serves_for_cross_attention_and_for_masked_self_attention():
    cell, (x, other) = Attending(), IMAGE
    cell(ms.Tensor(x), ms.Tensor(other))  # outside an engine, which leaves the layer set for self-attention
    to_query, to_key, to_value = np.split(cell.attention.in_proj_weight.asnumpy().T.copy(), 3, 1)

    def attend(source, allowed):
        scores = np.exp((x @ to_query) @ (source @ to_key).swapaxes(1, 2) / 6**0.5) * allowed
        return scores / scores.sum(-1, keepdims=True) @ source @ to_value @ cell.attention.out_proj.weight.asnumpy().T

    check(cell, [x, other], [attend(other, 1), attend(x, np.tri(5))])
