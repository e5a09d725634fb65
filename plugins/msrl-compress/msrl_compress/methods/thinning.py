"""Methods that remove weights, and then train those that are left."""

import math
from typing import Literal

import attrs
import numpy as np
from mindspore import nn

from msrl_algos_common.config import default
from msrl_compress.layers import bias_of, fold, is_resizable, layers_in, resize, split
from msrl_compress.methods.base import Trained
from msrl_compress.network import Network
from msrl_compress.probing import Wiring, foldable_norms
from msrl_core import setting
from msrl_core.arrays import Array

_ROUNDS = 4
_HIDDEN = "that one other dense or convolution layer reads, through activations and pooling alone"


@attrs.frozen(kw_only=True)
class Prune(Trained):
    """Sets the smallest weights to zero, or removes the units that matter least."""

    name = "prune"
    amount: float = setting(
        0.8, "The fraction of the weights, or of each hidden layer's units, to remove.", above=0, below=1
    )
    by: Literal["magnitude", "units"] = setting(
        "magnitude", "Whether to prune single weights, or whole units and channels."
    )

    @property
    def stage(self) -> int:
        return int(self.by == "magnitude")

    @property
    def needs(self) -> str:
        if self.by == "units":
            return f"a layer with units to spare {_HIDDEN}. Use by=magnitude"
        return "a dense, convolution or GRU layer with fewer zeros than `amount`"

    def change(self, network: Network) -> bool:
        changed = False
        if self.by == "units":
            for layer, reader in _links(network):
                count = max(round(layer.out_channels * (1 - self.amount)), 1)
                changed |= _keep_units(network, layer, reader, count)
            network.fit(self.steps * changed, self.learning_rate)
            return changed
        for done in range(1, _ROUNDS + 1):  # each round keeps the same share of what is left
            if _zero_smallest([weight.matrix for weight in network.weights()], (1 - self.amount) ** (done / _ROUNDS)):
                network.fit(math.ceil(self.steps / _ROUNDS), self.learning_rate)
                changed = True
        return changed


@attrs.frozen(kw_only=True)
class Factorize(Trained):
    """Splits each layer into two of low rank, by the singular vectors of what it outputs on the data."""

    name, stage = "factorize", 0
    rank: int = setting(
        16, "The rank of each factorised layer. A layer that would not shrink is left as it is.", at_least=1
    )

    @property
    def needs(self) -> str:
        return f"a dense or convolution layer that rank {self.rank} makes smaller. Lower the rank"

    def change(self, network: Network) -> bool:
        changed = False
        for layer, matrix, _, rows in list(network.weights()):
            if is_resizable(layer) and self.rank * sum(matrix.shape) < matrix.size:
                # A trace of the weight itself settles the directions that the data leave open.
                outputs = np.concatenate([rows @ matrix.T, 1e-3 * matrix.T], dtype=np.float64)
                basis = np.linalg.svd(outputs, full_matrices=False)[2][: self.rank]
                split(layer, basis @ matrix, basis.T)
                changed = True
        network.fit(self.steps * changed, self.learning_rate)
        return changed


@attrs.frozen(kw_only=True)
class Distill(Trained):
    """Trains a narrower network of the same layers, from fresh weights."""

    name, stage = "distill", 0
    steps: int = default(Trained, "steps", 10_000)
    learning_rate: float = default(Trained, "learning_rate", 1e-2)
    width: int = setting(32, "The maximum number of units or channels in each hidden layer of the student.", at_least=1)

    @property
    def needs(self) -> str:
        return f"a layer of more than {self.width} units {_HIDDEN}. Lower the width"

    def change(self, network: Network) -> bool:
        shapes = {layer: list(layer.weight.shape) for layer in layers_in(network.cell) if is_resizable(layer)}
        for layer, reader in _links(network):
            shapes[layer][0] = min(layer.out_channels, self.width)
            shapes[reader][1] = reader.in_channels // layer.out_channels * shapes[layer][0]
        narrowed = {layer: shape for layer, shape in shapes.items() if tuple(shape) != layer.weight.shape}
        for layer, shape in narrowed.items():
            weight = network.generator.standard_normal(shape) / math.sqrt(math.prod(shape[1:]))
            resize(layer, weight, np.zeros(shape[0]) if layer.has_bias else None)
        network.fit(self.steps if narrowed else 0, self.learning_rate)
        return bool(narrowed)


def _links(network: Network) -> list[tuple[nn.Cell, nn.Cell]]:
    """Fold batch normalisations into the layers after them, and return each layer that can narrow, with its reader."""
    for norm, layer in foldable_norms(network.cell, network.inputs):
        fold(norm, layer)
    return Wiring(network.cell, network.inputs).links()


def _zero_smallest(matrices: list[Array], share_kept: float) -> bool:
    """Rank a weight's square against those of the larger ones in its layer: Lee et al. 2021, arXiv:2010.07611."""
    scores = []
    for matrix in matrices:
        order = np.argsort(np.abs(matrix), axis=None)
        squares, score = np.square(matrix.flat[order], dtype=np.float64), np.empty(matrix.shape)
        score.flat[order] = squares / np.maximum(np.cumsum(squares[::-1])[::-1], 1e-300)
        scores.append(score)
    if not scores:
        return False
    least = np.quantile(np.concatenate(scores, axis=None), 1 - share_kept)
    for matrix, score in zip(matrices, scores, strict=True):
        matrix[score < least] = 0
    return bool(least > 0)


def _keep_units(network: Network, layer: nn.Cell, reader: nn.Cell, count: int) -> bool:
    """Keep the units whose variation reaches `reader` most. The mean of the others moves into its bias."""
    units = layer.out_channels
    if count == units:
        return False
    seen, weight, bias = network.layer_inputs([reader])[reader][0], reader.weight.asnumpy(), bias_of(reader)
    seen, outgoing = seen.reshape(len(seen), units, -1), weight.reshape(len(weight), units, -1)
    importance = seen.var(0).mean(1) * np.square(outgoing).sum((0, 2))
    order = np.argsort(-importance, kind="stable")
    kept, dropped = np.sort(order[:count]), order[count:]
    if bias is not None:
        mean = seen.mean(0) if isinstance(reader, nn.Dense) else seen.mean((0, 2))[:, None]
        bias = bias + (outgoing * mean)[:, dropped].sum((1, 2))
    resize(reader, outgoing[:, kept].reshape(len(weight), -1, *weight.shape[2:]), bias)
    own_bias = bias_of(layer)
    resize(layer, layer.weight.asnumpy()[kept], None if own_bias is None else own_bias[kept])
    return True
