"""Methods that round weights to a few values, so that the layers' outputs on the data change least."""

from collections.abc import Callable

import attrs
import numpy as np

from msrl_compress.methods.base import Method
from msrl_compress.network import Network, Weight
from msrl_compress.packing import INT8_LIMIT
from msrl_core import setting
from msrl_core.arrays import Array

_BLOCK = 512  # the columns that make up for each other's errors
_DAMPING = 0.01


@attrs.frozen(kw_only=True)
class Quantize(Method):
    """Rounds each unit's weights to int8 multiples of a step of its own."""

    name, stage = "quantize", 2
    needs = "a dense, convolution or GRU layer whose weights are not shared already"

    def change(self, network: Network) -> bool:
        weights = [weight for weight in network.weights() if not _is_shared(weight.matrix)]
        for weight in weights:
            _quantize(weight)
        return bool(weights)


@attrs.frozen(kw_only=True)
class Share(Method):
    """Clusters each layer's weights by k-means, and replaces each with the centre of a cluster."""

    name, stage = "share", 2
    clusters: int = setting(
        16,
        "The number of distinct weight values in each layer. 2, 4, 16 and 256 make full use of their bits.",
        at_least=2,
        at_most=256,
    )

    @property
    def needs(self) -> str:
        return f"a layer with over {4 * self.clusters} different weights. Lower the clusters"

    def change(self, network: Network) -> bool:
        weights = [weight for weight in network.weights() if len(np.unique(weight.matrix)) > 4 * self.clusters]
        for weight in weights:
            _share(weight, self.clusters)
        return bool(weights)


def _is_shared(matrix: Array) -> bool:
    """Such weights take 8 bits or fewer as they are."""
    kept = matrix[matrix != 0]
    return len(np.unique(kept)) <= min(256, len(kept) // 4)


def _quantize(weight: Weight) -> None:
    matrix = weight.matrix
    sizes = np.abs(matrix)
    # A step of 16 bits makes every multiple exact in float32. Each row's largest weight stays at the end of the range,
    # so that packing can tell the step from it.
    fraction, exponent = np.frexp(sizes.max(1).astype(np.float64) / INT8_LIMIT)
    step = np.where(fraction, np.ldexp(np.rint(fraction * 2**16), exponent - 16), 1)

    def nearest(column: Array) -> Array:
        return np.clip(np.rint(column / step), -INT8_LIMIT, INT8_LIMIT) * step

    _round(weight, nearest, fixed=sizes == sizes.max(1, keepdims=True))


def _share(weight: Weight, clusters: int) -> None:
    values = np.sort(weight.matrix[weight.matrix != 0]).astype(np.float64)
    sums = np.concatenate([[0], values.cumsum()])
    centres = np.linspace(values[0], values[-1], clusters)  # evenly, so that the few large weights keep a cluster
    for _ in range(100):
        bounds = np.concatenate([[0], values.searchsorted((centres[1:] + centres[:-1]) / 2), [len(values)]])
        counts = np.diff(bounds)
        centres = np.where(counts, np.diff(sums[bounds]) / np.maximum(counts, 1), centres)
    edges = (centres[1:] + centres[:-1]) / 2
    _round(weight, lambda column: centres[edges.searchsorted(column)], fixed=np.zeros(weight.matrix.shape, np.bool_))


def _round(weight: Weight, nearest: Callable[[Array], Array], fixed: Array) -> None:
    """Round a column at a time, and let the later ones make up for its error: Frantar et al. 2022, arXiv:2210.17323.

    Zeros stay, `fixed` weights take their own nearest value, and the bias takes the mean of the error that is left.
    """
    _, matrix, bias, rows = weight
    original = matrix.astype(np.float64)
    mean = np.zeros(rows.shape[1]) if bias is None else rows.mean(0, np.float64)
    for start in range(0, matrix.shape[1], _BLOCK):
        centred = rows[:, start : start + _BLOCK] - mean[start : start + _BLOCK]
        moments = centred.T @ centred
        moments += (_DAMPING * moments.diagonal().mean() or 1) * np.eye(len(moments))
        factor = np.linalg.cholesky(np.linalg.inv(moments))
        errors = np.zeros((len(moments), len(matrix)))
        for i, column in enumerate(range(start, start + len(moments))):
            own = original[:, column]
            wanted = own - factor[i, :i] @ errors[:i]
            matrix[:, column] = np.where(own, nearest(np.where(fixed[:, column], own, wanted)), 0)
            errors[i] = (wanted - matrix[:, column]) / factor[i, i]
    if bias is not None:
        bias += (original - matrix) @ mean
