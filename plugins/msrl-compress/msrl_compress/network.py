"""A Cell that is being compressed, with the data that calibrates and fine-tunes it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.updates import Descent, Update
from msrl_compress.layers import bias_of, layers_in, weight_names
from msrl_compress.probing import arguments_of, rows_for, sample, watch
from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.engine import Bound, Input, leaves
from msrl_engine_cpu.engine import CpuEngine

_BATCH = 128
_CALIBRATION_ROWS = 4096
_SHARPNESS = 4.0  # scores are divided by a quarter of their deviation before the softmax


class Weight(NamedTuple):
    """A layer's live weight `[outputs, inputs]` and bias, and some of the rows `[N, inputs]` that it is applied to."""

    layer: nn.Cell
    matrix: Array
    bias: Array | None
    rows: Array


class _Update(NamedTuple):
    trained: list[Parameter]
    rate: Array
    batch: tuple[Any, ...]
    bound: Bound


class Network:
    """The methods change `cell` in place, and train it to give `targets` on `inputs`.

    Args:
        scores: Whether its outputs rank choices, so that only their differences count.
    """

    def __init__(self, cell: nn.Cell, inputs: Sequence[Input], targets: Array, scores: bool, seed: int) -> None:
        self.cell, self.inputs, self.targets, self.scores = cell, inputs, targets, scores
        self.generator = np.random.default_rng(seed)
        self._updates: dict[tuple[int, ...], _Update] = {}

    def layer_inputs(self, layers: Sequence[nn.Cell]) -> dict[nn.Cell, tuple[Any, ...]]:
        """Return what each of `layers` is given now, on part of the data."""
        return arguments_of(self.cell, sample(self.inputs, _CALIBRATION_ROWS), layers)

    def weights(self) -> Iterator[Weight]:
        """Yield each weight that the Cell uses."""
        for layer, arguments in self.layer_inputs(layers_in(self.cell)).items():
            for name, seen in zip(weight_names(layer), arguments, strict=True):
                weight, rows = getattr(layer, name).asnumpy(), rows_for(layer, seen, _CALIBRATION_ROWS)
                yield Weight(layer, weight.reshape(len(weight), -1), bias_of(layer, name), rows)

    def fit(self, steps: int, learning_rate: float) -> None:
        """Train with Adam, at a rate that falls to 0. Weights that are 0 stay so."""
        self.cell.update_parameters_name()  # an optimiser refuses two of one name
        if not (steps and (trained := self.cell.trainable_params())):
            return
        data, (_, rate, batch, (step, _)) = (*self.inputs, self.targets), self._update(trained)
        weights = [getattr(layer, name).asnumpy() for layer in layers_in(self.cell) for name in weight_names(layer)]
        masks = [(weight, (weight != 0).astype(np.float32)) for weight in weights if not weight.all()]
        pairs = list(zip(leaves(data), leaves(batch), strict=True))
        for done in range(steps):
            rows = self.generator.integers(len(self.targets), size=len(batch[-1]))
            for whole, part in pairs:
                whole.take(rows, 0, part, "clip")
            rate[...] = learning_rate * min(10 * (done + 1) / steps, 1) * (1 - done / steps)
            step()
            for weight, mask in masks:
                weight *= mask

    def _update(self, trained: list[Parameter]) -> _Update:
        """Binding takes longer than most fine-tuning, so an update and its optimiser last until a layer is replaced."""
        key = tuple(map(id, trained))
        if key not in self._updates:
            rate, batch = np.zeros((), np.float32), sample((*self.inputs, self.targets), _BATCH)
            update = Update(_Mismatch(self.cell, self.targets, self.scores), Descent(trained, max_norm=1.0))
            self._updates = {key: _Update(trained, rate, batch, CpuEngine().bind(update, rate, batch[-1], *batch[:-1]))}
        return self._updates[key]


def outputs_of(cell: nn.Cell, inputs: Sequence[Input]) -> Array:
    """Return the Cell's results on all of `inputs`."""
    results: list[Any] = []
    try:
        watch(cell, inputs, [cell], lambda _, __, result: results.append(result))
    except (TypeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{type(cell).__name__} cannot take these inputs. Check their shapes: {reason}") from error
    if not is_float(results[0]):
        raise InputError(f"{type(cell).__name__} must return one float32 tensor. Give the part that computes scores.")
    return np.concatenate([result.asnumpy() for result in results])


def is_float(result: Any) -> bool:
    """Return whether a Cell's result is something to train on."""
    return isinstance(result, Tensor) and result.ndim > 0 and result.asnumpy().dtype == np.float32


def as_inputs(given: Any) -> tuple[Array, ...]:
    """Return a user's samples as one array for each argument of a Cell."""
    arrays = [as_array(array) for array in (given if isinstance(given, tuple) else (given,))]
    lengths = {array.shape[:1] for array in arrays}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError("The inputs need a first axis of samples: at least one, and as many in each array.")
    if not all(array.dtype.kind in "biuf" and np.isfinite(array).all() for array in arrays):
        raise InputError("The inputs hold something other than finite numbers. Check where they come from.")
    return tuple(np.ascontiguousarray(array, np.float32 if array.dtype == np.float64 else None) for array in arrays)


class _Mismatch(nn.Cell):
    """The squared error, in units of the targets' deviation.

    For scores it is mostly the cross-entropy against softened targets: Hinton et al. 2015, arXiv:1503.02531.
    """

    def __init__(self, cell: nn.Cell, targets: Array, scores: bool) -> None:
        super().__init__(auto_prefix=False)
        self.cell, self.scores = cell, scores
        deviation = (targets - targets.mean(-1 if scores else 0, keepdims=True)).std()
        self.scale = 1 / float(deviation or 1)

    def construct(self, target: Tensor, *inputs: Any) -> tuple[Tensor, Tensor]:
        output, target = self.cell(*inputs) * self.scale, target * self.scale
        error = output - target
        if not self.scores:
            loss = ops.square(error).mean()
            return loss, loss
        soft = ops.softmax(_SHARPNESS * target) * ops.log_softmax(_SHARPNESS * output)
        loss = 0.1 * ops.square(error - error.mean(-1, keep_dims=True)).mean() - soft.sum(-1).mean()
        return loss, loss
