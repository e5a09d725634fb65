"""The base of an algorithm's `policy_and_network`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, nn

from msrl_algos_common.agent import ModelAgent
from msrl_algos_common.components import chosen
from msrl_algos_common.config import NeuralConfig, StoredConfig
from msrl_algos_common.encoders import Encoder, build_encoder
from msrl_algos_common.layers import Layers
from msrl_algos_common.memory.recurrent import Recurrent, memory_readers
from msrl_algos_common.noise import Kind
from msrl_algos_common.observations import Preprocess
from msrl_algos_common.teams.spaces import state_slices
from msrl_algos_common.teams.split_state import SplitStateEncoder
from msrl_algos_common.updates import frozen_copy
from msrl_algos_common.values import ReturnMoments
from msrl_core import Schedule
from msrl_core.config.component import component_class
from msrl_core.engine import Engine
from msrl_core.environment import DictSpace, Spaces
from msrl_core.kernels import Call
from msrl_evaluation.agents import BoundAgent, View

__all__ = ["Model"]


class Model(nn.Cell):
    """The base class of an algorithm's networks. A subclass builds them, sets the attributes, and writes `choose`.

    Its methods take `seen`: the arrays of a raw observation or, if it is recurrent, the hidden state after it. Either
    way, `encoder(self.prepare(seen))` gives features.

    Attributes:
        remember: With a `memory_size`, a Cell from the leaves of a raw observation and the memory to the next memory.
        actions: A Cell whose `action(choice)` gives the environment's action.
        critic_actions: The space of the choices that an encoder is given, if it sees them.
        noise: The kind of noise that `choose` takes, `noise_size` values a row.
        held_noise: How many more values a row are drawn while collecting, and for how many steps they are kept.
        exploration: What `choose` is given as `exploration` while training.
        queries: Which of `q_values`, `value` and `probabilities` it has, as methods of `(seen, mask)`.
        value_reads_mask: Whether `value` depends on the mask, as the best of some Q-values does.
        value_units: The scale and offset of its values. Batches use these units; a trained agent converts back.
    """

    noise: Kind
    noise_size: int
    exploration: Schedule = 0.0
    unread_by_graphs = ("exploration",)
    held_noise = (0, 0)
    value_reads_mask = True
    memory_size = 0
    scored = ()  # a single agent's return needs no choice of agents
    queries: tuple[str, ...] = ()

    def __init__(self, params: Mapping[str, Any], orthogonal: bool = False) -> None:
        super().__init__()
        config: NeuralConfig = params["config"]
        self.spaces: Spaces = params["spaces"]
        self.shows_state: bool = params.get("shows_state", False)
        self.action_shape = self.spaces.action.shape
        self.critic_actions = self.spaces.action
        self.engine: Engine = params["engine"]
        self.network, self.memory = config.network, chosen(config, "memory") or None
        self.layers = Layers(params["seed"], config.activation, orthogonal, bool(chosen(config, "layer_norm")))
        self.state_slices = state_slices(self.spaces) if self.shows_state else 1
        given = (config.network, chosen(config, "critic_network"))
        classes: list[Any] = [component_class("network", each, nn.Cell) for each in given if each is not None]
        keep = not all(issubclass(cls, Encoder) for cls in classes)
        tables = next(
            (cls.tables for cls in classes if issubclass(cls, Encoder) and cls.tables != "vectors"), "vectors"
        )
        self.prepare = Preprocess(self.spaces.observation, config, self.state_slices, keep, tables)
        self.first_version = config.preprocessing == 1
        self.value_units, self.return_moments = np.zeros(3), None
        if config.normalize_rewards:
            # Replay resolves small gaps between actions better with rewards near 1, a rollout with returns near 1.
            decay = 0 if isinstance(config, StoredConfig) and not self.first_version else config.gamma
            self.return_moments = ReturnMoments(self.value_units, config.gamma, decay, centred=not self.first_version)

    def encoder(self, central: bool = False, network: Any = None, action: bool = False) -> nn.Cell:
        """Return a new encoder, which turns the output of `prepare` into `size` features. It has memory if that is set.

        Args:
            central: Whether it reads a team's global state, where that is shown as the last part of an observation.
            network: A network to use in place of the setting `network`.
            action: Whether it may take the choice as a last leaf. If it does, it has `sees_action`.
        """
        encoder = self._feedforward(self.network if network is None else network, central, action and not self.memory)
        if not self.memory:
            return encoder
        if not self.memory_size:
            self.remember, self.target_memories = Recurrent(self.prepare), nn.CellList([], auto_prefix=False)
        reader = self.remember.add(encoder, self.memory, self.layers)
        self.memory_size = self.remember.size
        return reader

    def plain_encoder(self) -> nn.Cell:
        """Return a new encoder of the default kind, whatever `network` and `memory` are."""
        return self._feedforward(None, central=False, action=False)

    def target_of(self, network: nn.Cell) -> nn.Cell:
        """Return a target network: an untrained copy of `network`, with its own copy of any memory that it reads."""
        target = frozen_copy(network)
        for reader in memory_readers(target):
            reader.of_target = True
            if not any(reader.position in memory.origins for memory in self.target_memories):
                self.target_memories.append(frozen := frozen_copy(self.remember.part([reader.position])))
                frozen.prepare = self.prepare  # statistics are not weights, to be followed slowly
        return target

    def weights_of(self, network: nn.Cell) -> list[Parameter]:
        """Return the trainable Parameters of `network`, and of the memories that it reads."""
        positions = sorted({reader.position for reader in memory_readers(network) if not reader.of_target})
        return network.trainable_params() + (self.remember.part(positions).trainable_params() if positions else [])

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        """Return an action (a choice) for each row: an exploratory one, or the deterministic one if `noise` is None."""
        raise NotImplementedError

    def choose_at_random(self, seen: Any, mask: Tensor | None, noise: Tensor, exploration: Tensor) -> Tensor:
        """Return a uniformly random choice from uniform noise, to fill a replay buffer."""
        raise NotImplementedError

    def next_seen(self, seen: Any, next_observation: tuple[Tensor, ...]) -> Any:
        """Return `seen` as it is one step later."""
        return self.remember(next_observation, seen) if self.memory_size else next_observation

    def observers(self, view: View, env: Any) -> list[Call]:
        """Return the functions that add the next observations of `env` to the normalisation statistics."""
        return self.prepare.observers(view.observation)

    def publish(self) -> None:
        """Copy the latest normalisation statistics into the networks' preprocessing."""
        self.prepare.publish()

    def units_publisher(self) -> Call:
        """Return a function that updates `value_units` from all the rewards seen so far."""
        return self.return_moments.publisher() if self.return_moments else lambda: None

    def begin_fine_tuning(self) -> None:
        """Called after the weights and statistics of another run have been loaded."""
        if self.return_moments:
            self.return_moments.restart()

    def trained_agent(self) -> BoundAgent:
        """Return a trained agent that shares this model's weights."""
        return ModelAgent(self)

    def state_parts(self) -> Mapping[str, Any]:
        """Return the weights and the normalisation statistics, by name."""
        moments = {str(index): moments for index, moments in self.prepare.moments.items()}
        return {"weights": self, "observations": moments, "returns": self.return_moments, "scale": self.value_units[:1]}

    def _feedforward(self, network: Any, central: bool, action: bool) -> nn.Cell:
        if central and self.state_slices > 1:
            own = self._feedforward(network, False, False)
            return SplitStateEncoder(own, self.prepare.shapes[-1][0], self.state_slices, self.layers)
        space: Any = self.spaces.observation
        if self.shows_state and not central:
            space = DictSpace({key: part for key, part in space.parts.items() if key != "global_state"})
        actions = self.critic_actions if action else None
        return build_encoder(network, space, actions, self.prepare, self.layers, crops=self.first_version)
