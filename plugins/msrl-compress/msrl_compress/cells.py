"""The five methods as functions on a Cell. Each returns a new Cell in evaluation mode, and leaves its own alone.

`inputs` are samples of what the Cell is given: an array, or a tuple with one for each argument. `scores=True` says that
its outputs rank classes or actions. `msrl_compress.methods` declares the other settings.
"""

import copy
from collections.abc import Mapping
from typing import Any

from mindspore import nn

from msrl_compress.methods.base import Method
from msrl_compress.methods.rounding import Quantize, Share
from msrl_compress.methods.thinning import Distill, Factorize, Prune
from msrl_compress.network import Network, as_inputs, outputs_of
from msrl_compress.probing import sample
from msrl_core import InputError
from msrl_core.config.structure import structure


def prune(cell: nn.Cell, inputs: Any, *, scores: bool = False, seed: int = 0, **settings: Any) -> nn.Cell:
    """Return a pruned, fine-tuned copy of `cell`, without the fraction `amount` of its weights or `units`."""
    return _compressed(Prune, settings, _network(cell, inputs, scores, seed))


def factorize(cell: nn.Cell, inputs: Any, *, scores: bool = False, seed: int = 0, **settings: Any) -> nn.Cell:
    """Return a fine-tuned copy of `cell`, with each layer split into two low-rank layers of `rank` units."""
    return _compressed(Factorize, settings, _network(cell, inputs, scores, seed))


def quantize(cell: nn.Cell, inputs: Any) -> nn.Cell:
    """Return a copy of `cell` with its weights rounded to int8, calibrated on `inputs`."""
    return _compressed(Quantize, {}, _network(cell, inputs))


def share(cell: nn.Cell, inputs: Any, **settings: Any) -> nn.Cell:
    """Return a copy of `cell` in which each layer's weights share `clusters` values, calibrated on `inputs`."""
    return _compressed(Share, settings, _network(cell, inputs))


def distill(
    cell: nn.Cell, inputs: Any, student: nn.Cell | None = None, *, scores: bool = False, seed: int = 0, **settings: Any
) -> nn.Cell:
    """Return a copy of `student` trained to imitate `cell`. By default it has the same layers, at most `width` wide."""
    network = _network(cell, inputs, scores, seed)
    if student is None:
        return _compressed(Distill, settings, network)
    if "width" in settings:
        raise InputError("A student that you supply has its own widths. Leave `width` out.")
    training = structure(Distill, settings, Distill.name)
    network.cell = _copied(student)
    given, wanted = outputs_of(network.cell, sample(network.inputs, 2)).shape[1:], network.targets.shape[1:]
    if given != wanted:
        raise InputError(f"The student gives shape {given} for each sample. It must give the teacher's, {wanted}.")
    network.fit(training.steps, training.learning_rate)
    return network.cell


def _copied(cell: nn.Cell) -> nn.Cell:
    if not isinstance(cell, nn.Cell):
        raise InputError(f"{cell!r:.60} is not a Cell. For a run, use `msrl_compress.compress`.")
    return copy.deepcopy(cell).set_train(False)


def _network(cell: nn.Cell, inputs: Any, scores: bool = False, seed: int = 0) -> Network:
    cell, arrays = _copied(cell), as_inputs(inputs)
    return Network(cell, arrays, outputs_of(cell, arrays), scores, seed)


def _compressed(kind: type[Method], settings: Mapping[str, Any], network: Network) -> nn.Cell:
    structure(kind, settings, kind.name).apply([network])
    network.cell.update_parameters_name()
    return network.cell
