"""The LSTM of `nn.LSTM`, and its gradient. MindSpore writes its other recurrent layers with plain operators.

A large batch is cut in two, and sequences here are [half, time, member, feature]. Every step is shared between threads
along its first axis, so each half stays in the caches of one core from the first step to its weights' gradients.
"""

from typing import Any, NamedTuple

from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.operators.shapes import concatenate, split
from msrl_engine_cpu.products import contract, matmul
from msrl_engine_cpu.program import UnsupportedError, once
from msrl_engine_cpu.reductions import total
from msrl_engine_cpu.view import StridedView

Views = tuple[StridedView, ...]

_LARGE_BATCH, _MANY_ROWS = 16, 6


class _Unrolled(NamedTuple):
    """`cells` starts with the initial state, and `saved` has what the gradient of each step needs."""

    hidden: StridedView
    cells: list[StridedView]
    saved: list[list[StridedView]]


def _weights(use: Use, packed: StridedView) -> Views:
    """Return the weights of the input and of the hidden state, and then the bias if there is one."""
    settings, rows = use.attributes, 4 * use.attributes["hidden_size"]
    if settings["num_layers"] > 1 or settings["bidirectional"] or settings["proj_size"]:
        raise UnsupportedError("an ops.LSTM of several layers, of two directions or with a projection")
    widths = [settings["input_size"], settings["hidden_size"], *[1] * settings["has_bias"]]
    return tuple(part.reshape(rows, -1) for part in split(packed, 0, [rows * width for width in widths]))


def _halved(x: StridedView) -> StridedView:
    """Cut the batch of MindSpore's [time, batch, feature]."""
    time, batch, features = x.shape
    return x.reshape(time, 1 if batch < _LARGE_BATCH or batch % 2 else 2, -1, features).permute((1, 0, 2, 3))


def _joined(x: StridedView) -> StridedView:
    return x.permute((1, 0, 2, 3))


def _gates(x: StridedView) -> Views:
    return split(x, -1, [x.shape[-1] // 4] * 4)


def _multiply(x: StridedView, weight: StridedView) -> StridedView:
    """Keep the rows of `x` together, which `matmul` would not: it cannot know that all steps share a packed weight."""
    weights = weight.broadcast(x.shape[:1] + weight.shape)
    return contract(x, weights, len(x.shape) - 2) if x.size // x.shape[-1] >= _MANY_ROWS else matmul(x, weight)


@once
def _unroll(x: StridedView, h: StridedView, c: StridedView, weights: Views) -> _Unrolled:
    program, (w_input, w_hidden, *bias) = x.program, weights
    result = _Unrolled(program.empty((*x.shape[:-1], h.shape[-1]), "float32"), [c[:, 0]], [])

    def driven(inputs: StridedView) -> StridedView:
        product = _multiply(inputs, w_input.transposed)
        return product + bias[0].transposed if bias else product

    h, at_once = h[:, 0], driven(x) if x.shape[2] < _MANY_ROWS else None  # more rows would overflow the caches
    for time in range(x.shape[1]):
        gates = at_once[:, time] if at_once else driven(x[:, time])
        gates = gates if h.number == 0 else _multiply(h, w_hidden.transposed) + gates
        h, (c, *saved) = result.hidden[:, time], (program.empty(h.shape, "float32") for _ in range(6))
        program.apply_into("lstm", [h, c, *saved], *_gates(gates), result.cells[-1])
        result.cells.append(c)
        result.saved.append(saved)
    return result


@rule("LSTM")
def _lstm(use: Use, x: StridedView, h: StridedView, c: StridedView, packed: StridedView) -> Views:
    """The last two outputs are scratch space."""
    hidden, cells, _ = _unroll(_halved(x), _halved(h), _halved(c), _weights(use, packed))
    return _joined(hidden), hidden[:, -1], cells[-1], use.tensor(0, "float32"), use.tensor(0, "float32")


@rule("LSTMGrad")
def _lstm_grad(use: Use, *inputs: Any) -> Views:
    (x, h, c, dy, dh, dc), weights = map(_halved, inputs[:3] + inputs[7:10]), _weights(use, inputs[3])
    (w_input, w_hidden, *bias), (hidden, cells, saved) = weights, _unroll(x, h, c, weights)
    dh, dc, d_gates = dh[:, 0], dc[:, 0], use.program.empty((*x.shape[:-1], w_hidden.shape[0]), "float32")
    for time in reversed(range(x.shape[1])):
        operands, dc = (dh + dy[:, time], dc, cells[time], *saved[time]), use.program.empty(dc.shape, "float32")
        use.program.apply_into("lstm_grad", [dc, *_gates(d_gates[:, time])], *operands)
        dh = _multiply(d_gates[:, time], w_hidden)
    terms = [] if h.number == 0 else [_weight_gradient(d_gates[:, :1], h)]
    terms += [_weight_gradient(d_gates[:, 1:], hidden[:, :-1])] if x.shape[1] > 1 else []
    d_hidden = sum(terms, use.tensor(0, "float32").broadcast(w_hidden.shape))
    parts = [_weight_gradient(d_gates, x), d_hidden, *(total(d_gates, (0, 1, 2)) for _ in bias)]
    return _joined(_multiply(d_gates, w_input)), dh, dc, concatenate([part.reshape(-1, 1, 1) for part in parts], 0)


def _weight_gradient(d_gates: StridedView, inputs: StridedView) -> StridedView:
    d_gates, inputs = (each.reshape(each.shape[0], -1, each.shape[-1]) for each in (d_gates, inputs))
    return total(matmul(d_gates.transposed, inputs), 0)[0]
