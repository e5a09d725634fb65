"""Finds the networks inside an agent's policy."""

from typing import Any

from mindspore import Tensor, nn

from msrl_compress.layers import cells_in, layers_in
from msrl_compress.network import Network, is_float
from msrl_compress.probing import Wiring, arguments_of, calls_of, sample, watch
from msrl_evaluation.agents import BoundAgent, View


def called_layers(policy: nn.Cell, view: View) -> set[nn.Cell]:
    """Return the layers that acting runs. Critics and target networks have the others."""
    return set(arguments_of(policy, sample(view, 2), layers_in(policy)))


class DistillationData:
    """Pairs each network that `student` acts with, with that of `teacher`, an equal agent that stays as it is.

    A network is an outermost Cell that has layers, takes tensors and returns floats: a policy's logits or means, its
    encoder, its recurrent part. The policy around it, which masks, chooses and scales, is not touched.

    Args:
        trains: Whether the networks will be trained. Only then is the policy traced, to find those that give scores.
    """

    def __init__(self, student: BoundAgent, teacher: BoundAgent, seed: int, trains: bool = True) -> None:
        self._teacher, view = teacher.policy().set_train(False), teacher.blank_view(2)
        policy = student.policy().set_train(False)
        theirs = dict(zip(cells_in(policy).values(), cells_in(self._teacher).values(), strict=True))
        cells = _outermost(_trainable(policy, view))
        last = set(Wiring(policy, view).last_layers()) if trains and teacher.spaces.action.is_discrete else set()
        self._models = [theirs[cell] for cell in cells]
        self.networks = [
            Network(cell, *examples, scores=not last.isdisjoint(layers_in(cell)), seed=seed)
            for cell, examples in zip(cells, self._examples(view), strict=True)
        ]

    def use(self, view: View) -> None:
        """Make each network's data what the teacher's is given, and gives, in these states."""
        for network, examples in zip(self.networks, self._examples(view), strict=True):
            network.inputs, network.targets = examples

    def _examples(self, view: View) -> list[tuple[Any, Any]]:
        calls = calls_of(self._teacher, view, self._models)
        return [(calls[model][:-1], calls[model][-1]) for model in self._models]


def _trainable(policy: nn.Cell, view: View) -> list[nn.Cell]:
    used, found = called_layers(policy, view), set()

    def note(cell: nn.Cell, arguments: Any, result: Any) -> None:
        members = [member for item in arguments for member in (item if isinstance(item, tuple) else (item,))]
        if members and is_float(result) and all(isinstance(member, Tensor) for member in members):
            found.add(cell)

    watch(policy, view, [cell for cell in cells_in(policy).values() if not used.isdisjoint(layers_in(cell))], note)
    return [cell for cell in cells_in(policy).values() if cell in found]


def _outermost(cells: list[nn.Cell]) -> list[nn.Cell]:
    inner = {member for cell in cells for member in cells_in(cell).values() if member is not cell}
    return [cell for cell in cells if cell not in inner]
