"""The layers that can be compressed, and how one changes shape in place."""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from msrl_core.arrays import Array
from msrl_state import adoption

_WEIGHTS = {nn.Dense: ("weight",), nn.Conv2d: ("weight",), nn.GRUCell: ("weight_ih", "weight_hh")}


class Factored(nn.Cell):
    """A layer as the product of two thinner ones."""

    def __init__(self, first: nn.Cell, second: nn.Cell) -> None:
        super().__init__()
        self.first, self.second = first, second

    def construct(self, x: Tensor) -> Tensor:
        return self.second(self.first(x))


class Folded(nn.Cell):
    """Stands where a normalisation was, whose work the next layer now does."""

    def construct(self, x: Tensor) -> Tensor:
        return x


def weight_names(cell: nn.Cell) -> tuple[str, ...]:
    """Name the weights that a layer applies to its inputs, in their order. Any other Cell has none."""
    names = _WEIGHTS.get(type(cell), ())
    usual = getattr(cell, "group", 1) == 1 and all(getattr(cell, name).dtype == ms.float32 for name in names)
    return names if usual else ()


def cells_in(root: nn.Cell) -> dict[str, nn.Cell]:
    """Return `root` and the Cells that it owns by path, those in plain lists and dicts included."""
    adoption.install()
    contained = {found.path: found.value for found in adoption.contained(root) if isinstance(found.value, nn.Cell)}
    return dict(root.cells_and_names()) | contained


def layers_in(root: nn.Cell) -> list[nn.Cell]:
    """Return the layers under `root`, each once."""
    return [cell for cell in cells_in(root).values() if weight_names(cell)]


def is_resizable(cell: nn.Cell) -> bool:
    """Return whether this is a dense or convolution layer."""
    return len(weight_names(cell)) == 1


def bias_of(layer: nn.Cell, weight_name: str = "weight") -> Array | None:
    """Return the live bias that goes with a weight, if there is one."""
    return getattr(layer, weight_name.replace("weight", "bias")).asnumpy() if layer.has_bias else None


def resize(layer: nn.Cell, weight: Array, bias: Array | None) -> None:
    """Give a layer weights of another shape."""
    _become(layer, _like(layer, weight, bias))


def split(layer: nn.Cell, first: Array, second: Array) -> None:
    """Turn a layer into two whose weights are the matrices `first` and `second`. The second keeps the bias."""
    inner, bias = _like(layer, first.reshape(len(first), *layer.weight.shape[1:]), None, False), bias_of(layer)
    if isinstance(layer, nn.Dense):
        outer = _like(layer, second, bias)
    else:
        outer = nn.Conv2d(len(first), len(second), 1, pad_mode="valid", **_initial(second[..., None, None], bias))
    _become(layer, Factored(inner, outer))


def fold(norm: nn.BatchNorm1d, layer: nn.Dense) -> None:
    """Move what a normalisation does in inference into the dense layer that reads it."""
    scale = norm.gamma.asnumpy() / np.sqrt(norm.moving_variance.asnumpy() + norm.eps)
    weight, bias = layer.weight.asnumpy(), bias_of(layer)
    shift = weight @ (norm.beta.asnumpy() - norm.moving_mean.asnumpy() * scale)
    resize(layer, weight * scale, shift if bias is None else bias + shift)
    remove(norm)


def remove(norm: nn.Cell) -> None:
    """Turn a normalisation into a Cell that passes its input on."""
    _become(norm, Folded())


def _like(layer: nn.Cell, weight: Array, bias: Array | None, activated: bool = True) -> nn.Cell:
    outputs, inputs = weight.shape[:2]
    if isinstance(layer, nn.Dense):
        return nn.Dense(inputs, outputs, activation=layer.activation if activated else None, **_initial(weight, bias))
    window = layer.kernel_size, layer.stride, layer.pad_mode, layer.padding, layer.dilation
    return nn.Conv2d(inputs, outputs, *window, **_initial(weight, bias))


def _initial(weight: Array, bias: Array | None) -> dict[str, Any]:
    arrays = {"weight_init": weight} | ({} if bias is None else {"bias_init": bias})
    tensors = {name: Tensor(np.array(array, np.float32, order="C")) for name, array in arrays.items()}
    return {"has_bias": bias is not None, **tensors}


def _become(cell: nn.Cell, other: nn.Cell) -> None:
    """The object stays the same one, since any number of attributes and lists may refer to it."""
    object.__setattr__(cell, "__class__", type(other))
    vars(cell).clear()
    vars(cell).update(vars(other))
