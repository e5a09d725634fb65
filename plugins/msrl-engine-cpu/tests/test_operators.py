"""Every operator that the tape lowers, and its gradient, against eager MindSpore.

A case is an expression over the inputs of `draw`. An export is slow, so a group of cases shares one graph.
"""

import functools
import importlib.util
import re
import sys

import numpy as np
import pytest

from msrl_engine_cpu.lowering import lower
from msrl_engine_cpu.operators import RULES
from msrl_engine_mindspore.eager import EagerEngine
from msrl_engine_mindspore.graph import export, export_model, read_graph
from msrl_engine_mindspore.parameters import pin_all
from msrl_engine_mindspore.patches import compiler_fixes
from msrl_engine_mindspore.reference import Reference
from msrl_engine_mindspore.settings import using_mindspore

# Cases whose gradient is checked too.
SMOOTH = {
    "arithmetic": """
        x + row; x - column; x * y; z / (row * row + 1); 1 - x; x / 3; 2 / p; -x; x.abs(); ops.addn([x, y, x])
        x ** 2; x ** 3; p ** y; p ** 0.3; ops.square(x); ops.sqrt(p); ops.rsqrt(p); ops.lerp(x, y, 0.1)
        mint.add(x, row, alpha=2); mint.sub(x, y, alpha=3); x.T * y.T + x.T; z.swapaxes(0, 2) * row[:, None, None]
    """,
    "functions": """
        ops.exp(x); ops.log(p); ops.log1p(p); ops.expm1(x); ops.erf(x); ops.sin(x); ops.cos(x); ops.atanh(p / 9)
        (p / 3).tan()
        ops.minimum(x, row); ops.maximum(x, column); ops.clamp(x, -0.5, 1); ops.clamp(x, None, 0.5)
        ops.clamp(x, y - 1, y + 1); ops.where(x > y, x, row); ops.select(x <= 0, x, 1.0); x.masked_fill(mask, -9.0)
        ops.masked_fill(x, mask, ms.Tensor(2.0))
    """,
    "activations": """
        ops.relu(x); ops.relu6(x * 4); ops.elu(x); ops.leaky_relu(x); ops.tanh(x); ops.sigmoid(x); ops.softplus(x)
        ops.Softplus()(x); ops.silu(x); ops.mish(x); ops.gelu(x); ops.GeLU()(x); ops.selu(x); ops.softsign(x)
        ops.softmax(x); ops.softmax(z, 1); ops.log_softmax(x); ops.log_softmax(x, 0); ops.log_softmax(z)
        ops.celu(x, 0.5); ops.fast_gelu(x); ops.hardsigmoid(x * 3); ops.hardswish(x * 3); ops.hardshrink(x)
        ops.softshrink(x); ops.prelu(x, row); ops.prelu(z, row[:1]); mint.nn.functional.glu(ops.cat([x, y]), 0)
    """,
    "layers": """
        x @ y.T; ops.matmul(z, y.T); ops.MatMul(True, False)(x, y); ops.bmm(z, z.swapaxes(1, 2)); x @ row
        ops.BatchMatMul(True, False)(z, z); mint.bmm(z, z.swapaxes(1, 2)); ops.dense(z, y, column[:, 0])
        ops.bias_add(x, row); ops.bias_add(z, column[:, 0]); ops.relu(ops.bias_add(ops.matmul(x, w), row))
        ops.matmul(ops.tanh(x), w); ops.matmul(ops.relu(x), w) + y; ops.LayerNorm(-1, -1, 1e-2)(z, row, row * 2)[0]
        ops.smooth_l1_loss(x, y, 0.5); ops.smooth_l1_loss(x, y, 1.0, "mean"); ops.huber_loss(x, y)
        ops.binary_cross_entropy_with_logits(x, p / 9, p, reduction="none"); ops.cross_entropy(x, i)
        ops.L2Normalize(1)(x)
        ops.BatchNorm(False, 0.1)(image, *[kernel[0, :, 0, 0] ** n for n in (1, 3, 1, 2)])[0]
    """,
    "reductions": """
        x.sum(); x.sum(0); z.sum(1, keepdims=True); z.sum((0, 2)); ops.square(x).sum(); ops.square(z).sum(-1)
        x.mean(); z.mean(-1); x.T.mean(1); mint.mean(z, 0); ops.ReduceSum()(z, 1); x.var(0); ops.norm(x)
        ops.amax(x, 1); ops.amin(z, 0); ops.max(x, 1)[0]; ops.min(x, 0)[0]; mint.max(z, 1)[0]; mint.min(x, 1)[0]
        ops.logsumexp(x, 1); ops.cumsum(x, 1); ops.CumSum(True, True)(z, 1)
        x.cumsum(dim=0)
    """,
    "shapes": """
        ops.cat([x, column, y], 1); ops.cat([x, y]); ops.stack([x, y], 1); ops.stack([x, y], -1); ops.unstack(z)[1]
        ops.split(z, 1)[1]; ops.split(z, [1, 2])[1]; z[1]; x[:, ::2]; z[..., 1:]; x[:, None]; z[-1, :, -1]
        ops.slice(z, (1, 0, 0), (2, 1, 2)); z.flatten(start_dim=1); x.T.reshape(-1); x.unsqueeze(0).squeeze(0)
        x[:1] * x[1:].sum(0); x[:, :1] * x[:, 1:2] * x[:, -1:]; x[:, :2] * x[:, 1:3]
        z.permute(2, 0, 1); x.tile((2, 3)); row.broadcast_to(z.shape); ops.flip(z, (0, 2)); ops.pad(x, (1, 2, 0, 1))
        z.flatten(1); z.split(2, dim=0)[1]; z.chunk(2, dim=0)[0]; x.tril(); x.triu(1)
        mint.permute(z, (2, 0, 1)); mint.transpose(z, 0, 1); mint.narrow(z, 1, 1, 1); mint.unsqueeze(x, 1)
        x.T.contiguous(); ops.Pad(((1, 0), (0, 2)))(x); x + ops.eye(x.shape[0], x.shape[1])
        filled(x * 2, y)
    """,
    "indices": """
        ops.gather_elements(x, 1, i[:, None]); ops.gather_elements(x, 1, j); ops.gather_elements(x.T, 0, j.T)
        ops.gather(x, i, 1); w[i]; ops.gather(w, j, 0); x[ops.arange(x.shape[0]), i]; ops.gather_nd(w, i[:, None])
        ops.scatter(x, 1, i[:, None], column); ops.tensor_scatter_update(z, ms.Tensor([[2]]), y[None])
        ops.unsorted_segment_sum(x, i - 1, x.shape[1]); ops.ReverseSequence(1, 0)(x, i + 1)
        ops.sort(x, 0, True)[0]; ops.topk(z, 2)[0]; ops.ResizeNearestNeighborV2()(image, (20, 7))
    """,
}
# Cases without a gradient, or whose gradient MindSpore gets wrong on a CPU (a negative step, a mean logistic loss).
STEPPED = {
    "logic": """
        x > y; x >= 0; x < 0.5; x < 0; x <= row; x == y; x != y; i == 1; x == 1; ops.isnan(x); ops.isfinite(x); ~mask
        mask & (x > 0); mask | (x > 0); ops.logical_and(mask, x > 0); ops.logical_or(mask, x > 0)
        ops.logical_xor(mask, x > 0); mask.any(1); mask.all(0); ops.sign(x); ops.floor(x); ops.ceil(x); ops.round(x)
        x % 0.75; x % p; ops.floor_mod(x, p); x // 0.75; ops.where(mask, j, -j); mask * x
    """,
    "integers": """
        big + 1; big - j; big * 3; big // 7; big % 7; -big // 7; (j - 3) % 2; big.sum(0); big > big[0]; big.abs()
        ops.maximum(big, big[0]); ops.amax(big, 1); ops.gather_elements(big, 1, j); big.T; j.sum(); mask.sum(1)
        pixels.astype(ms.float32) / 255; pixels.astype(ms.int32) * 2; pixels.T; pixels > 100; mask.astype(ms.float32)
        big.astype(ms.int32); j.astype(ms.int64); j.astype(ms.float32); j.astype(ms.bool_); j / 2
        ops.sort(j)[0]; ops.sort(j, 0, True)[1]; ops.argsort(pixels)
        (p * 50).astype(ms.int32); ops.one_hot(i, x.shape[1]); ops.one_hot(j, 3, ms.Tensor(2.0), ms.Tensor(-1.0), 1)
    """,
    "others": """
        x.argmax(1); ops.argmax(x); x.argmin(0); ops.max(z, 2)[1]; mint.min(x, 0)[1]; x.max(); mint.max(x); mint.min(x)
        x.min(); ops.std(x, 0); x[:, ::-2]; x.copy(); x.argmax(dim=1); ops.ReduceProd()(z, 0); z.prod(dim=0)
        x.trunc(); 3 % p; x.new_zeros((2,)); x.greater_equal(0.5); (x * 2).copy_(y)
        ops.zeros_like(x) + ops.ones_like(y); mint.zeros(x.shape) + mint.ones(row.shape); ops.full_like(x, 2)
        ops.strided_slice(z, (1, 1), (2, 2), (1, 1), 1, 0, 0, 0, 3)
        in_place(x + 0.5, y); ops.binary_cross_entropy_with_logits(x, p / 9)
    """,
}
CONVOLUTIONS = """
    ops.conv2d(image, kernel); ops.conv2d(image, kernel, stride=2, pad_mode="same")
    ops.conv2d(image, kernel, stride=(3, 2), pad_mode="pad", padding=(1, 2), dilation=2)
    ops.conv2d(ops.relu(ops.conv2d(image, kernel, kernel[:, 0, 0, 0])), kernel.swapaxes(0, 1), stride=2)
    _same(image, kernel[:2]).sum((2, 3)) + _same(image[:, :, 1:, 1:], kernel[:2]).sum((2, 3))
    ops.conv2d(image.tile((1, 2, 1, 1)), kernel[:2].tile((3, 1, 1, 1)), pad_mode="same", groups=2)
    ops.conv2d(image[..., :4, :3], kernel); ops.conv2d(image[..., :4, :4], kernel[0, :, None], groups=image.shape[1])
    ops.conv2d(image, kernel[0, :, None], stride=2, groups=image.shape[1])
    ops.conv2d(image, kernel[0, :, None], pad_mode="same", dilation=2, groups=image.shape[1])
    _spread(image[:, :1].tile((1, 2, 1, 1)) * image[:, -1:], kernel[:2], 2)
"""
SMOOTH["recurrent"] = "lstm(z, x, y, w, row); lstm(z[:1, 1:], None, None, w, None)"
SMOOTH["convolutions"] = CONVOLUTIONS
SMOOTH["pooling"] = """
    ops.MaxPool(2, 2)(image); ops.MaxPool((3, 4), (2, 1), "same")(image.clamp(-9, 0.5))
    ops.max_pool3d(image[:, :, None], (1, 3, 3), (1, 2, 2), (0, 1, 1)); ops.AvgPool(2, 2)(image)
    ops.AvgPool((3, 4), (2, 1), "same")(image)
    ops.avg_pool3d(image[:, :, None], (1, 3, 3), (1, 2, 2), (0, 0, 1, 1, 1, 1))
    ops.adaptive_avg_pool2d(image, (4, 1)); ops.adaptive_max_pool2d(image, (4, 3)); ops.max_pool2d(image, 3, 2, 1)
    ops.group_norm(z.swapaxes(1, 2).tile((1, 2, 1)), 2, row.tile((2,)), row.tile((2,)))
"""
OPTIMIZERS = """
    Adam(weights, 0.1); Adam(weights, 0.1, use_nesterov=True, weight_decay=0.1)
    AdamWeightDecay(weights, 0.1, weight_decay=0.1); RMSProp(weights, 0.1, momentum=0.5)
    RMSProp(weights, 0.1, centered=True); Momentum(weights, 0.1, 0.9); Momentum(weights, 0.1, 0.9, use_nesterov=True)
    SGD(weights, 0.1); SGD(weights, 0.1, 0.9, dampening=0.2, weight_decay=0.1); SGD(weights, 0.1, 0.9, nesterov=True)
"""
HEADER = """
import mindspore as ms
from mindspore import mint, nn, ops

_sum = ops.ReduceSum()
_same = ops.Conv2D(2, (3, 2), pad_mode="same", stride=2)

def _spread(a, filters, groups):
    shape = (a.shape[0], filters.shape[1] * groups, a.shape[2] * 2, a.shape[3] * 2)
    return ops.Conv2DTranspose(2, (3, 2), pad_mode="same", stride=2, group=groups)(a, filters, shape)

def lstm(steps, h, c, weight, bias):
    size, zeros = weight.shape[0], ops.zeros(steps.shape[1:])
    parts = [ops.cat([weight, -weight, weight.T, weight / 2]), ops.cat([weight.T, weight / 2, -weight.T, weight])]
    parts = parts + ([] if bias is None else [ops.cat([bias, -bias, bias * 2, bias + 1])])
    layer = ops.LSTM(size, size, 1, bias is not None, False, 0.0)
    starts = (zeros[None], zeros[None]) if h is None else (h[None], c[None])
    return ops.cat(layer(steps, starts[0], starts[1], ops.cat([part.reshape(-1, 1, 1) for part in parts]))[:3])

def filled(a, b):
    a[1:] = b[:-1]
    return a

def in_place(a, b):
    a += b
    a *= 2
    a -= 1
    a /= b * b + 1
    a -= b
    a *= b
    a += 1
    a /= 3
    a[0] = b[1]
    return a
"""
EDGES = np.float32([np.nan, np.inf, -np.inf, 0, 1, -1, 30, -30, 1e-20])
# Where MindSpore turns a NaN into a number, or an infinity into a NaN, and the tape does not.
LOSES_NAN = r"max|min[(i]|clamp|relu|sign|[sS]oftplus|mish|%|floor_mod|logits|fast_gelu|shrink|L2Norm|sort|topk"
SEEDS = (0, 1)


def split(text):
    return [case.strip() for case in re.split("[;\n]", text) if case.strip()]


def draw(seed, group):
    """Seed 0 gives tall and narrow matrices, as a policy's outputs are, and others any size around a few vectors."""
    random = np.random.default_rng([seed, len(group)])
    rows, columns = (int(size) for size in (random.integers(2, 70, 2) if seed else random.integers((17, 2), (40, 4))))

    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    return {
        "x": normal(rows, columns),
        "y": normal(rows, columns),
        "z": normal(3, rows, columns),
        "w": normal(columns, columns) / columns**0.5,
        "p": random.uniform(0.1, 3, (rows, columns)).astype(np.float32),
        "row": normal(columns),
        "column": normal(rows, 1),
        "image": normal(2, 1 + columns % 19, 9 + rows % 5, 11),
        "kernel": normal(rows, 1 + columns % 19, 3, 2) / 4,
        "i": random.integers(0, columns, rows, np.int32),
        "j": random.integers(0, columns, (rows, columns), np.int32),
        "big": random.integers(2**40, 2**41, (rows, columns)),
        "pixels": random.integers(0, 256, (rows, columns), np.uint8),
        "mask": random.random((rows, columns)) < 0.7,
    }


def source(group, arrays):
    """Return the text of a Cell that computes a group of cases, and a label for each of its outputs."""
    lines, body, labels = [HEADER], [], []
    for number, case in enumerate(split((SMOOTH | STEPPED)[group])):
        used = [name for name in arrays if re.search(rf"\b{name}\b", case)]
        real = [name for name in used if arrays[name].dtype == np.float32] if group in SMOOTH else []
        labels += [case, *(f"d({case})/d{name}" for name in real)]
        if real:
            names, positions = ", ".join(used), tuple(used.index(name) for name in real)
            lines += [
                f"def case{number}({names}):",
                f"    value = {case}",
                "    return _sum(value * value + value), value",
            ]
            body += [f"results, gradients = ms.value_and_grad(case{number}, {positions}, None, True)({names})"]
            body += ["out += (results[1],) + " + ("gradients" if len(real) > 1 else "(gradients,)")]
        else:
            body += [f"out += ({case},)"]
    lines += ["class Cases(nn.Cell):", f"    def construct(self, {', '.join(arrays)}):"]
    return "\n".join(lines + [f"        {line}" for line in ("out = ()", *body, "return out")]), labels


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(text):
        path = tmp_path_factory.mktemp("cases") / "cases.py"  # MindSpore needs a source file, and a module
        path.write_text(text + "\n")
        spec = importlib.util.spec_from_file_location(path.parent.name, path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module.Cases

    return load


@pytest.fixture(scope="module")
def built(load):
    @functools.cache
    def built(group, seed):
        arrays = draw(seed, group)
        text, labels = source(group, arrays)
        cell, inputs = load(text)(), list(arrays.values())
        parameters = pin_all(cell)
        with using_mindspore(), compiler_fixes(in_place=True):  # or `a += b` would be compiled as `a = a + b`
            graph = read_graph(export_model(cell, inputs, parameters), parameters)
        return arrays, labels, graph, lower(graph, inputs, ()), EagerEngine().bind(cell, *inputs)

    return built


def differences(labels, tape, eager, accept=lambda label, got, wanted: False):
    tape.run()
    eager.run()
    wrong = []
    for label, got, wanted in zip(labels, tape.outputs, eager.outputs, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), label
        if got.dtype == np.float32:
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            loose = re.search("tanh|mish|GeLU", label)  # MindSpore's tanh is off by up to 1e-4
            same = np.isclose(got, wanted, rtol=1e-4, atol=(1e-3 if loose else 1e-5) * min(scale, 100), equal_nan=True)
        else:
            same = got == wanted
        same |= accept(label, got, wanted)
        if not same.all():
            wrong.append(f"{label}: {got[~same][:4]} instead of {wanted[~same][:4]}")
    return wrong


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("group", SMOOTH | STEPPED)
def test_operators_match_eager(built, group, seed):
    _, labels, _, tape, eager = built(group, seed)
    assert not (wrong := differences(labels, tape, eager)), "\n".join(wrong)


@pytest.mark.parametrize("group", SMOOTH | STEPPED)
def test_nan_and_infinity_propagate(built, group):
    arrays, labels, _, tape, eager = built(group, 0)
    random = np.random.default_rng(0)
    kept = {name: arrays[name].copy() for name in ("x", "y", "z", "p", "image")}
    for name in kept:
        values = arrays[name].reshape(-1)
        values[random.choice(values.size, len(EDGES), replace=False)] = EDGES

    def accept(label, got, wanted):
        if not re.search(LOSES_NAN, label) or not re.search(r"\b(x|z|image)\b", label):
            return False
        if re.search(r"arg|\[1\]$|^d.*(\[0\]|max_pool2d)|sort|topk", label):  # these follow the position of the NaN
            return True
        assert label.startswith("d(") or np.isnan(got).any(), label
        return np.isnan(got) | (np.isnan(wanted) & (np.isinf(got) | ("%" in label or "mod" in label)))

    try:
        assert not (wrong := differences(labels, tape, eager, accept)), "\n".join(wrong)
    finally:
        for name, values in kept.items():
            arrays[name][...] = values


@pytest.fixture(scope="module")
def optimizers(load):
    lines = [HEADER, "class Cases(nn.Cell):", "    def __init__(self, start):", "        super().__init__()"]
    for number, case in enumerate(split(OPTIMIZERS)):
        lines += [f"        weights = [ms.Parameter(start, name='w{number}')]", f"        self.o{number} = nn.{case}"]
    lines += ["        self.count = ms.Parameter(ms.Tensor(5), name='count')", "    def construct(self, gradient):"]
    lines += [f"        self.o{number}((gradient,))" for number in range(len(split(OPTIMIZERS)))]
    lines += [
        "        before = self.count * 2",
        "        ops.assign_sub(self.count, ms.Tensor(1))",
        "        return before + self.count",
    ]
    cases, gradient = load("\n".join(lines)), np.zeros((5, 7), np.float32)
    ours, theirs = (cases(np.linspace(-1, 1, 35, dtype=np.float32).reshape(5, 7)) for _ in range(2))
    return ours, theirs, gradient, export(ours, [gradient])


def test_optimizers_match_eager(optimizers):
    ours, theirs, gradient, graph = optimizers
    tape, eager = lower(graph, [gradient], ()), Reference(theirs, [gradient])  # an engine would refuse the last step
    random = np.random.default_rng(0)
    for step in range(4):
        gradient[...] = random.normal(size=gradient.shape)
        gradient[0, :2] = (np.nan, np.inf) if step == 3 else 0
        tape.run()
        with using_mindspore():
            eager.call([gradient], (), None)
        assert tape.outputs[0] == 3 * (5 - step) - 1
        for (name, got), wanted in zip(ours.parameters_and_names(), theirs.get_parameters(), strict=True):
            got, wanted = got.asnumpy().copy(), wanted.asnumpy().copy()
            if step == 3 and got.shape == gradient.shape:  # MindSpore's centred RMSProp skips such a step
                assert np.isnan(got[0, 0]) or got[0, 0] == wanted[0, 0], name
                got[0, :2] = wanted[0, :2]
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-6, err_msg=name)
    assert all(np.isnan(weight.asnumpy()[0, 0]) for cell in ours.cells() for weight in cell.parameters)


NORMALIZED = """
class Cases(nn.Cell):
    def __init__(self):
        super().__init__()
        self.flat, self.deep = nn.BatchNorm1d(3, momentum=0.7), nn.BatchNorm2d(3, eps=0.1)
        self.optimizer = nn.SGD(self.trainable_params(), 0.1)

    def loss(self, x):
        return ops.sin(self.flat(self.flat(x[:, :, 0, 0]) ** 2) + 1).sum() + ops.sin(self.deep(x) * x).mean()

    def construct(self, x):
        loss, (dx, gradients) = ms.value_and_grad(self.loss, 0, self.optimizer.parameters)(x)
        self.optimizer(gradients)
        return loss, dx
"""


def test_batch_norm_trains_as_in_eager_with_a_layer_that_is_used_twice(load):
    cases, x = load(HEADER + NORMALIZED), np.zeros((6, 3, 4, 5), np.float32)
    ours, theirs = cases().set_train(), cases().set_train()
    tape, eager = lower(export(ours, [x]), [x], ()), EagerEngine().bind(theirs, x)
    for seed in range(3):
        x[...] = np.random.default_rng(seed).normal(2, 3, x.shape)
        assert not differences(["loss", "dx"], tape, eager)
        for got, wanted in zip(ours.get_parameters(), theirs.get_parameters(), strict=True):
            np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-4, atol=1e-5, err_msg=got.name)
    assert (ours.deep.moving_mean.asnumpy() > 0.3).all()


TYPES = {"f": np.float32, "i": np.int32, "u": np.uint8, "s": np.int8, "m": np.bool_}
MIXED = """
    u == s; u < s; s >= u; u != i; m == u; f <= i; u == 300; u < 300; u > -1; i < 2.5; m == 2; m < 2; u + s; u * f
    i - u; ops.maximum(u, s); ops.where(m, u, s); mint.add(m, m); f // 0.1; f % 0.1; f // f.T; i // i.T; i % i.T
    u // u.T; u % u.T; s // s.T; s % s.T; i // 0; i // u.T; i / i.T
"""


def test_mixed_types_and_division_match_eager(load):
    values = np.array([[200, 44, 1, 6, 0, -1, -56]])
    inputs = [values.astype(dtype) for dtype in TYPES.values()]
    text = (
        f"class Cases(nn.Cell):\n    def construct(self, {', '.join(TYPES)}):\n        return {', '.join(split(MIXED))}"
    )
    cell = load(HEADER + text)()
    tape, eager = lower(export(cell, inputs), inputs, ()), EagerEngine().bind(cell, *inputs)
    assert not (wrong := differences(split(MIXED), tape, eager)), "\n".join(wrong)


def test_every_rule_has_a_case(built, optimizers):
    graphs = [built(group, seed)[2] for group in SMOOTH | STEPPED for seed in SEEDS] + [optimizers[3]]
    untested = RULES.keys() - {node.op for graph in graphs for node in graph.nodes}
    assert not untested, sorted(untested)
