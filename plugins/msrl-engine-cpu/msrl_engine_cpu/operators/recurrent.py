"""The LSTM of `nn.LSTM`, and its gradient. MindSpore writes its other recurrent layers with plain operators.

Only the product with the hidden state is made at each step. The inputs' product, and the weights' gradients, are each
one product over all steps.
"""

from typing import Any, NamedTuple

from msrl_engine_cpu.operators.rules import Use, rule
from msrl_engine_cpu.operators.shapes import concatenate, split
from msrl_engine_cpu.products import matmul
from msrl_engine_cpu.program import UnsupportedError, once
from msrl_engine_cpu.reductions import total
from msrl_engine_cpu.view import StridedView


class _Unrolled(NamedTuple):
    """`hidden` is [time, batch, size]. `cells` starts with the initial state, and `saved` has what gradients need."""

    hidden: StridedView
    cells: list[StridedView]
    saved: list[list[StridedView]]


def _weights(use: Use, packed: StridedView) -> tuple[StridedView, ...]:
    """Return the weights of the input and of the hidden state, and then the bias if there is one."""
    settings, rows = use.attributes, 4 * use.attributes["hidden_size"]
    if settings["num_layers"] > 1 or settings["bidirectional"] or settings["proj_size"]:
        raise UnsupportedError("an ops.LSTM of several layers, of two directions or with a projection")
    widths = [settings["input_size"], settings["hidden_size"], *[1] * settings["has_bias"]]
    return tuple(part.reshape(rows, -1) for part in split(packed, 0, [rows * width for width in widths]))


def _gates(x: StridedView) -> tuple[StridedView, ...]:
    return split(x, -1, [x.shape[-1] // 4] * 4)


@once
def _unroll(x: StridedView, h: StridedView, c: StridedView, weights: tuple[StridedView, ...]) -> _Unrolled:
    program, (w_input, w_hidden, *bias) = x.program, weights
    driven = matmul(x.reshape(-1, x.shape[-1]), w_input.transposed)
    driven = (driven + bias[0].transposed if bias else driven).reshape(*x.shape[:2], -1)
    result = _Unrolled(program.empty((x.shape[0], *h.shape), "float32"), [c], [])
    for time in range(x.shape[0]):
        gates = driven[time] if h.number == 0 else matmul(h, w_hidden.transposed) + driven[time]
        h, (c, *saved) = result.hidden[time], (program.empty(h.shape, "float32") for _ in range(6))
        program.apply_into("lstm", [h, c, *saved], *_gates(gates), result.cells[-1])
        result.cells.append(c)
        result.saved.append(saved)
    return result


@rule("LSTM")
def _lstm(use: Use, x: StridedView, h: StridedView, c: StridedView, packed: StridedView) -> tuple[StridedView, ...]:
    """The last two outputs are scratch space."""
    hidden, cells, _ = _unroll(x, h[0], c[0], _weights(use, packed))
    return hidden, hidden[-1], cells[-1], use.tensor(0, "float32"), use.tensor(0, "float32")


@rule("LSTMGrad")
def _lstm_grad(use: Use, x: StridedView, h: StridedView, c: StridedView, *rest: Any) -> tuple[StridedView, ...]:
    weights, dy, dh, dc = _weights(use, rest[0]), rest[4], rest[5][0], rest[6][0]
    (w_input, w_hidden, *bias), (hidden, cells, saved) = weights, _unroll(x, h[0], c[0], weights)
    d_gates = use.program.empty((*x.shape[:2], w_hidden.shape[0]), "float32")
    for time in reversed(range(x.shape[0])):
        later, dc = dc, use.program.empty(dc.shape, "float32")
        use.program.apply_into(
            "lstm_grad", [dc, *_gates(d_gates[time])], dh + dy[time], later, cells[time], *saved[time]
        )
        dh = matmul(d_gates[time], w_hidden)

    def weight_gradient(gates: StridedView, inputs: StridedView) -> StridedView:
        return matmul(gates.reshape(-1, gates.shape[-1]).transposed, inputs.reshape(-1, inputs.shape[-1]))

    d_hidden = use.tensor(0, "float32").broadcast(w_hidden.shape) if h.number == 0 else weight_gradient(d_gates[0], h)
    if x.shape[0] > 1:
        d_hidden = weight_gradient(d_gates[1:], hidden[:-1]) + d_hidden
    parts = [weight_gradient(d_gates, x), d_hidden, *(total(d_gates, (0, 1)) for _ in bias)]
    return matmul(d_gates, w_input), dh, dc, concatenate([part.reshape(-1, 1, 1) for part in parts], 0)
