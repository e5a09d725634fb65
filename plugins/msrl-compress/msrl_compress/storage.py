"""A compressed run: the original's config, and one checkpoint with the packed weights that acting needs."""

import shutil
from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import nn

from msrl_compress.layers import (
    Factored,
    Folded,
    cells_in,
    is_resizable,
    layers_in,
    remove,
    resize,
    split,
    weight_names,
)
from msrl_compress.packing import Unpack, pack
from msrl_compress.policies import called_layers
from msrl_core import InputError, Run, state
from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_evaluation.agents import BoundAgent, View
from msrl_state import walk
from msrl_state.session import is_apart
from msrl_state.tracking.tracker import KEY, Tracker

_ENCODING = {"policy": "compressed", "package": "msrl-compress", "version": 1}


def save(agent: BoundAgent, source: Run, steps: int, target: Run) -> None:
    """Write `agent`, which came from step `steps` of `source`, into the empty folder `target`."""
    policy = agent.policy()
    used, weights = called_layers(policy, agent.blank_view(2)), set()
    shapes: dict[str, Any] = {}
    for path, cell in cells_in(policy).items():
        if isinstance(cell, Factored):
            shapes[path] = "factored"
        elif isinstance(cell, Folded):
            shapes[path] = "folded"
        elif weight_names(cell) and cell not in used:
            shapes[path] = "unused"
        elif is_resizable(cell):
            shapes[path] = cell.weight.shape
        weights |= {id(getattr(cell, name)) for name in weight_names(cell)}
    arrays: state.State = {}
    for name, parameter in _kept(policy, [layer for layer in layers_in(policy) if layer not in used]).items():
        parts = pack(parameter.asnumpy()) if id(parameter) in weights else None
        arrays |= state.save({name: parts or parameter})
    arrays |= state.save({KEY: _other_state(policy)})
    shutil.copyfile(source.directory / "config.json", target.directory / "config.json")
    encoding = _ENCODING | {"layers": shapes, "scripted": agent.scripted}
    target.checkpoints.write("step", steps, {"policy": arrays}, None, encoding=encoding)


class CompressedAgent(BoundAgent):
    """Gives a newly built agent the layers and weights that `save` wrote. It has no critic, and only acts."""

    def __init__(self, agent: BoundAgent, arrays: state.State, encoding: Mapping[str, Any]) -> None:
        super().__init__(agent.spaces)
        if encoding.get("version") != _ENCODING["version"]:
            raise InputError("This run was compressed by a newer msrl-compress. Upgrade it.")
        if tuple(encoding["scripted"]) != agent.scripted:
            raise InputError("A compressed run holds only the teams that its networks played. Keep algorithm.teams.")
        self._agent, self.memory_size, self.scripted = agent, agent.memory_size, agent.scripted
        self.scored, self.ranked, self.stochastic = agent.scored, agent.ranked, agent.stochastic
        policy = agent.policy()
        for name, parameter in _kept(policy, _reshape(policy, encoding["layers"])).items():
            if parts := state.section(arrays, name):
                arrays[name] = Unpack(parts, parameter.shape)().asnumpy()
            state.restore({name: parameter}, arrays)
        state.restore({KEY: _other_state(policy)}, arrays)

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        if query in ("value", "q_values"):
            raise InputError(f"A compressed agent keeps only what acting needs. Ask the original for `{query}`.")
        return self._agent.bind(query, view, into)

    def policy(self) -> nn.Cell:
        return self._agent.policy()

    def distribution(self) -> nn.Cell:
        return self._agent.distribution()


def _other_state(policy: nn.Cell) -> Tracker:
    """Return what saves the buffers, arrays and numbers of a user's network."""
    tracker = Tracker(is_apart, settings=0)
    tracker.track("policy", policy, lambda: walk.parameters(policy))
    return tracker


def _kept(policy: nn.Cell, unused: list[nn.Cell]) -> dict[str, Any]:
    dropped = {id(parameter) for layer in unused for parameter in layer.get_parameters()}
    return {name: parameter for name, parameter in policy.parameters_and_names() if id(parameter) not in dropped}


def _reshape(policy: nn.Cell, shapes: Mapping[str, Any]) -> list[nn.Cell]:
    """Give the layers their saved shapes, and return those that were not saved."""
    unused = []
    for path, shape in shapes.items():
        layer = cells_in(policy).get(path)
        if layer is None or not (isinstance(layer, nn.BatchNorm1d) if shape == "folded" else weight_names(layer)):
            raise InputError(f"The compressed network has a layer {path}, and this one does not. Keep its settings.")
        if shape == "unused":
            unused.append(layer)
        elif shape == "folded":
            remove(layer)
        elif shape == "factored":  # its halves follow
            split(layer, layer.weight.asnumpy()[:1], np.zeros((layer.out_channels, 1)))
        else:
            resize(layer, np.zeros(shape), np.zeros(shape[0]) if layer.has_bias else None)
    return unused
