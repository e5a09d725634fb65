"""What a generated program may say. A template is Python with fields, which `generator.Writer` fills in.

| Field | Becomes |
|---|---|
| `new` | a new variable |
| `a`, `b`; `k`; `m`; `t`, `u` | a variable of floats; of integers; of booleans; of any type |
| `ax`, `ax2`; `axis` | an axis of `a`; the first of those, spelled by position, `axis=`, `dim=` or through a variable |
| `n`; `width` | the size of that axis; of the last one |
| `c`; `key`; `index` | a Python constant; a subscript for `a`; a tensor of indices along `ax`, which may be negative |
| `weight`, `state`, `dense`, `norm`, `conv` | a trained Parameter, one that is written, or a layer: new or shared |
"""

import re


def _split(text: str) -> list[str]:
    return [item.strip().replace(" ~ ", "\n") for item in re.split("[;\n]", text) if item.strip()]


CONSTANTS = _split("""
    2; -1; 3; 0.5; -1.5; 0.1; 1; 0; 2**-1; 10**-1; 3 / 2; 7 // 2; -7 // 2; -7 % 3; 2**2; 4**0.5; (1 - 0.9); 7.5 // 2
    self.gain; -self.gain; self.count**-1; (1 / self.count); max(self.count, 2); abs(-2); int(2.7); float(self.count)
    round(2.5); math.sqrt(2); math.pi; math.log(self.count); len(x.shape); x.shape[-1] ** -0.5; (True + 1); SCALE
""")
SUBSCRIPTS = _split("0; -1; :; :; 1:; :-1; ::2; ::-1; -2:; :1; 3:0:-2; -1::-2; 1:100; -100:2")

_ARITHMETIC = """
    {a} + {b}; {a} - {b}; {a} * {b}; {a} / ({b} * {b} + 1); {a} * {c}; {c} - {a}; {a} + {c}; {a} / {c}; -{a}; {a} ** 2
    ({a}.abs() + 1) ** {c}; 2 ** {a}; {a} % 0.7; {a} // 0.3; ops.maximum({a}, {b}); {a}.minimum({b}); {a}.clamp(-1, {c})
    {a}.clip(min={c}); ops.where({m}, {a}, {b}); ops.where({a} > 0, {a}, {c}); {a}.masked_fill({m}, -2.0); {a}.add({b})
    {a}.sub({b}, alpha=2); {a}.mul({c}); {a}.div(2); {a}.pow(3); {a}.square(); {a}.neg(); {a}.floor(); {a}.round()
    {a} @ {b}.T; ops.matmul({a}, {b}); ops.relu({a}); {a}.tanh(); ops.tanh({a}); {a}.sigmoid(); ops.softplus({a})
    ops.gelu({a}); ops.silu({a}); ops.elu({a}); ops.leaky_relu({a}); {a}.exp(); ({a} * {a} + 1).log(); {a}.sin()
    ({a} * {a} + 1).sqrt(); ops.mse_loss({a}, {b}); ops.smooth_l1_loss({a}, {b}); ops.ones_like({a}); {a}.copy()
    ops.binary_cross_entropy_with_logits({a}, {a}.sigmoid()); {a} if {a}.ndim > 1 else {b}; sum([{a}, {b}])
"""
_REDUCTIONS = """
    {a}.sum({axis}); {a}.mean({axis}); {a}.max({axis}); {a}.min({axis}); {a}.max({axis})[0]; {a}.min({axis})[1]
    {a}.argmax({axis}); {a}.argmin({axis}); {a}.std({axis}); {a}.var({axis}); {a}.cumsum({axis}); {a}.prod({axis})
    {a}.sum(); {a}.mean(); {a}.max(); {a}.min(); {a}.argmax(); {a}.argmin(); {a}.std(); {a}.var(); {a}.norm()
    {a}.sum({ax}, keepdims=True); {a}.sum(dim={ax}, keepdim=True); {a}.mean({ax}, True); {a}.mean(({ax}, {ax2}))
    {a}.max({ax}, True); {a}.amax({axis}); {a}.logsumexp({axis}); {a}.softmax({axis}); {a}.log_softmax({axis})
    ops.softmax({a}, {ax}); ops.max({a}, {ax})[0]; ops.argmax({a}, {ax}); ({a} > 0).any({axis}); ({a} > 0).all({axis})
    {a}.norm(dim={ax}); ops.std({a}, {ax}); ({a} > 0).sum({axis})
"""
_SHAPES = """
    {a}[{key}]; {a}[{key}]; {a}[{key}]; {a}.T; {a}.transpose({ax}, {ax2}); {a}.swapaxes({ax}, {ax2}); {a}.reshape(-1)
    {a}.reshape(-1, {n}); {a}.view({n}, -1); {a}.flatten(); {a}.flatten(1); {a}.flatten(start_dim=1); {a}.squeeze()
    {a}.unsqueeze({axis}); {a}.squeeze({axis}); {a}.permute(1, 0); {a}.flip(({ax},)); {a}.tile((2, 1)); {a}.repeat(2, 1)
    {a}.expand_as({b}); {a}.broadcast_to((2,) + {a}.shape); ops.cat([{a}, {b}], {ax}); ops.stack([{a}, {b}], {ax})
    {a}.split(2, {axis})[-1]; {a}.chunk(2, {axis})[0]; {a}.unbind({axis})[-1]; ops.pad({a}, (1, 0))
    {a}.narrow({ax}, 0, 1); {a}.repeat_interleave(2, {axis}); ops.gather({a}, {index}, {ax})
    {a}.index_select({ax}, {index}); {a}[i % {a}.shape[0] - 1]; {a}[..., i % {width} - 1]
    {a}[ops.arange({a}.shape[0]), -1]
    ops.gather_elements({a}, {ax}, ({a} > 0).astype(ms.int32) - 1); {a}.gather({ax}, {a}.argmax({ax}, True))
    ops.one_hot(i % 3, 3); ops.unsorted_segment_sum({a}, i % 3 - 1, 2)
"""
_TYPES = """
    {t} + {u}; {t} - {u}; {t} * {u}; {t} / ({k} * 0 + 2); {t} == {u}; {t} != {u}; {t} < {u}; {t} >= {u}; {t} > {c}
    {t} == {c}; {t} < {c}; {t} * {c}; {t} + {c}; {c} - {t}; {k} // 3; {k} % 3; {k} // -2; {k} % -2; {k} // {t}; {k} / 2
    {k} ** 2; -{k}; {k}.abs(); {t}.sum(); {t}.max(); ops.maximum({t}, {u}); ops.where({m}, {t}, {u}); {k}.clamp(0, 2)
    {m} + {m}; {m} & ({a} > 0); {m} | ({a} < 0); ~{m}; {m} * {a}; {a} * {k}; {t}.float(); {t}.int()
    {t}.long(); {t}.bool()
    {t}.astype(ms.float32); {k}.astype(ms.uint8); {k}.astype(ms.int8); {t}.to({u}.dtype); {t}.cumsum(0); {t}[::-1]
"""
_LAYERS = """
    {dense}({a}); {dense}({a}); ops.relu({dense}({a})); {dense}({dense}({a})); {a} * {weight}; {a} + {weight}
    {norm}({a}); {norm}({a}); {conv}({a}[None, None])[0, 0]; {a} - {state}; {a} * {state}; {state} * 2
"""
_IN_PLACE = """
    {a} += {b}; {a} += {b}; {a} *= {b}; {a} -= {b}; {a} += {c}; {a} *= {c}; {a} /= 2; {a} /= {b} * {b} + 1; {a} **= 2
    {a} += {a}; {a} += {dense}({a}); {a} *= {weight}; {a} += {k}; {k} += 1; {k} *= 2; {k} //= 2; {k} %= 3; {m} &= {m}
    {a}[{key}] = {c}; {a}[{key}] = {b}; {a}[{key}] = {b}[{key}]; {a}[{key}] += 1; {a}[{key}] *= {b}[{key}]
    {a}[{a} > 0] = {c}; {a}[i % {a}.shape[0]] = 0.5; {a}.add_({b}); {a}.mul_({c}); {a}.sub_({b}); {a}.div_(2)
    {a}.clamp_(-1, 1); {a}.copy_({b}); {a}.zero_(); {a}.fill_(2); {a}.masked_fill_({m}, 0.5); {new} = {a}.add_(1)
    for _ in range(2): ~     {a} += {b}
    {new} = {a} ~ {a} += {b}; {new} = {a} ~ {new} *= 2; {new} = {a}[{key}] ~ {a} += 1; {new} = {a}[{key}] ~ {new} *= 2
    {new} = {a}.reshape(-1) ~ {new} += 1; {new} = {a}.T ~ {a} *= 2; {new} = {a}; {new} = doubled({a})
    {a}, {b} = {b}, {a}
    seen = [] ~ for _ in range(2): ~     {a} *= 0.5 ~     seen.append({a}) ~ {new} = ops.stack(seen)
    held = {{"first": {a}, "second": {b}}} ~ held["first"] += 1 ~ {new} = held["first"] * held["second"]
    {new} = 0 ~ for term in ({a}, {b}, {a}): ~     {new} += term
"""
_EFFECTS = """
    ops.assign({state}, {a}.mean() + {state} * 0.5); {state} += {a}.mean(); {state} *= 0.5; {state} = {state} + 1
    ops.assign_add({state}, ops.ones_like({state})); {new} = {state} + 0 ~ ops.assign({state}, {state} * 2)
    {new} = {state} ~ {state} -= 1; {state}[0] = {c}; {state}.copy_({state} + {a}.sum()); ops.exp({state})
    {weight} + {state}; unused = {weight} * 2; unused = {dense}({a})
"""


def _assigned(text: str) -> list[str]:
    return ["{new} = " + expression for expression in _split(text)]


STATEMENTS = [
    (3, _assigned(_ARITHMETIC)),
    (3, _assigned(_REDUCTIONS)),
    (3, _assigned(_SHAPES)),
    (2, _assigned(_TYPES)),
    (3, _assigned(_LAYERS)),
    (3, _split(_IN_PLACE)),
    (2, _split(_EFFECTS)),
]
"""Kinds of statement: how often each is drawn, and its templates."""

HEADER = """\
import math

import mindspore as ms
import numpy as np
from mindspore import nn, ops

SCALE = 1.5


def doubled(value):
    value *= 2
    return value


class Program(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gain, self.count = 0.25, 4
        self.listed, self.named, self.cell_list = [], {}, nn.CellList()
"""
