"""The learner of algorithms that learn from rollouts."""

import inspect
from collections.abc import Mapping
from typing import Any

from msrl_algos_common.bonuses.rollout import RolloutBonus
from msrl_algos_common.components import chosen
from msrl_algos_common.experience import map_field
from msrl_algos_common.learner import NeuralLearner
from msrl_algos_common.memory.through_time import ThroughTime, Unroll
from msrl_algos_common.on_policy.estimates import Estimates, RunningAdvantages
from msrl_algos_common.on_policy.rollout import Rollout
from msrl_algos_common.updates import Loss, named_terms, own_parameters
from msrl_algos_common.values import normalized_reward
from msrl_core import InputError, Linear
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Input, leaves
from msrl_core.errors import suggest
from msrl_core.kernels import Call, kernel
from msrl_core.kernels.rows import bind_gather

__all__ = ["RolloutLearner"]

FIELDS = (
    "observation",
    "mask",
    "choice",
    "log_prob",
    "advantage",
    "target",
    "reward",
    "done",
    "terminated",
    "next_observation",
)
"""What a loss may read of each step."""


class RolloutLearner(NeuralLearner):
    """The base class of on-policy learners, which runs `epochs` of shuffled minibatches. Subclasses set `loss_type`.

    For each rollout the trainer calls `begin`, then `learn` as often as that says, then `finish`.

    Attributes:
        fields: The arrays of the whole rollout that the loss reads, by name.
        constants: Its inputs that are the same for every step, such as scheduled settings.
    """

    loss_type: type[Loss]
    recorded: tuple[str, ...] = ()
    """The hooks whose `values` the loss may read as further fields, under the hooks' names."""
    epsilon = 1e-5

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self.loss = self.make_loss(self.loss_type)
        _check_order(self.loss)
        self.descent = self.make_descent(self.loss)
        self.fields: dict[str, Any] = {}
        known = (*FIELDS, *self.recorded)
        self.constants = {name: self.constant(name) for name in self.loss.reads if name not in known}
        self.needs_log_probs = "log_prob" in self.loss.reads
        self._publish_units, self._moments = self.model.units_publisher(), list(self.model.prepare.moments.values())
        running = getattr(self.config, "normalize_advantages", False) == "running"
        self._advantages = RunningAdvantages() if running else None
        self._bonus = RolloutBonus(self, params["seed"]) if chosen(self.config, "bonus") else None
        if self._bonus and "advantage" not in self.loss.reads:
            raise InputError(f"A bonus is added to advantages, which {type(self.loss).__name__} does not read.")
        self._estimates: Estimates | None = None
        self._calls: list[Call] = []

    def constant(self, name: str) -> Array | None:
        """Return the scalar input for a setting that the loss `reads`. It follows the setting's schedule."""
        if not isinstance(value := getattr(self.config, name, None), float | int | Linear):
            raise InputError(
                f"{type(self.loss).__name__} reads {name!r}, which is neither a field of a rollout nor a numeric "
                f"setting. {suggest(name, (*FIELDS, *self.recorded))}"
            )
        return self.schedules.add(value)

    def attach(self, rollout: Rollout) -> None:
        """Connect the learner to `rollout`. It is called before any step is collected."""
        self._hooks = rollout.hooks
        self.fields = {name: getattr(rollout.slots, name, None) for name in FIELDS}
        self.fields |= {name: rollout.hooks[name].values for name in self.recorded}
        self.fields["reward"] = zeros(rollout.buffer.capacity) if "reward" in self.loss.reads else None
        if self._bonus or "next_observation" in self.loss.reads:
            rollout.keeps_terminal = True
            self.fields["next_observation"] = _like(rollout.slots.observation, rollout.buffer.capacity)
        if self._bonus:
            self._bonus.attach(rollout)

    def begin(self, rollout: Rollout) -> int:
        """Compute the rollout's advantages, and return the number of updates to make on it."""
        size, slots = rollout.buffer.size(), rollout.slots
        if self._estimates is None:
            self._estimates = self.make_estimates(rollout)
            self._estimates.peers = self.peers
        self.schedules.follow()
        self.publish_first_statistics(rollout)
        self._publish_units()
        self._estimates.refresh()
        if (reward := self.fields["reward"]) is not None:
            _normalise(reward, slots.reward, slots.terminated, self.model.value_units, self.config.gamma)
        if rollout.keeps_terminal:
            rollout.fill_successors(self.fields["next_observation"])
        if self._bonus:
            self._bonus.add_advantages(rollout, self.fields["next_observation"])
        for hook in rollout.hooks.values():
            hook.edit()
        if self._advantages:
            self._advantages.standardise(slots.advantage[:size])
        return self.count_updates(rollout)

    def make_estimates(self, rollout: Rollout) -> Estimates:
        """Return the `Estimates` that compute advantages and value targets. The default uses GAE."""
        decay = getattr(self.config, "gae_lambda", 1.0)
        return Estimates(self.model, rollout, self.config.gamma, decay, self.needs_log_probs)

    def publish_first_statistics(self, rollout: Rollout) -> None:
        """Normalise a run's first rollout by its own statistics. An untrained policy hardly depends on its input."""
        if self._moments and self._moments[0].count[0] <= rollout.buffer.size():
            self.model.publish()

    def count_updates(self, rollout: Rollout) -> int:
        """Return the number of updates to make on the rollout."""
        return -(-getattr(self.config, "epochs", 1) * rollout.buffer.size() // rollout.buffer.batch_size)

    def learn(self, experience: Rollout) -> None:
        """Update once, on the next minibatch."""
        if not self._calls:
            self._calls = self._bind(experience)
        for call in self._calls:
            call()

    def finish(self, rollout: Rollout) -> None:
        """Empty the rollout and update the normalisation, which stays fixed while a rollout is collected and used."""
        rollout.buffer.reset()
        self.model.publish()

    def loss_inputs(self, fields: Mapping[str, Any]) -> list[Input]:
        """Return what the loss takes after `seen`, given the fields of a batch."""
        return [fields[name] if name in fields else self.constants[name] for name in self.loss.reads]

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self._bonus.metrics() if self._bonus else super().metrics()

    def state_parts(self) -> Mapping[str, Any]:
        own = {"loss": own_parameters(self.loss, self.model), "advantages": self._advantages, "bonus": self._bonus}
        return {"optimizer": self.descent.state_parts(), **own}

    def _bind(self, rollout: Rollout) -> list[Call]:
        buffer, recurrent = rollout.buffer, rollout.slots.memory is not None
        names = {"observation", *self.loss.reads, *["done"] * recurrent}
        rows = {name: _like(field, buffer.batch_size) for name, field in self.fields.items() if name in names}
        derived = [name for name in ("reward", "next_observation", *self.recorded) if name in rows]
        stored = {name: field for name, field in rows.items() if name not in derived}
        calls = [buffer.draw, buffer.reader(rollout.layout.ordered(**stored))]
        if derived:
            into, whole = (leaves([fields[name] for name in derived]) for fields in (rows, self.fields))
            calls.append(bind_gather(into, whole, buffer.indices))
        if not recurrent:
            run, outputs = self.bind_step(self.loss, self.descent, rows["observation"], *self.loss_inputs(rows))
            self.logged = named_terms(self.loss, outputs)
            return [*calls, run]
        runs = buffer.batch_size // buffer.sequence  # type: ignore[attr-defined]
        first = _like(rollout.slots.memory, runs)
        unroll = Unroll(self.engine, self.model.remember, rows["observation"], first, rows["done"])
        learn = ThroughTime(unroll, self.loss, self.descent, self.rate, self.loss_inputs(rows))
        self.logged = named_terms(self.loss, learn.outputs)
        return [*calls, bind_gather([first], [rollout.slots.memory], buffer.indices[:runs]), unroll.run, learn.run]


def _check_order(loss: Loss) -> None:
    """Fields are passed by position, so arguments that are named like them must be in their order."""
    signature = inspect.signature(loss.construct)
    try:
        given = list(signature.bind("seen", *loss.reads).arguments.items())[1:]
        agree = all(field == name for name, field in given if name in loss.reads and isinstance(field, str))
    except TypeError:
        agree = False
    if not agree:
        raise InputError(
            f"{type(loss).__name__}.construct takes ({', '.join(signature.parameters)}), but it is given `seen` and "
            f"then what `reads` names: {', '.join(loss.reads)}. Make the two agree."
        )


def _like(field: Any, rows: int) -> Any:
    return map_field(lambda array: zeros((rows, *array.shape[1:]), array.dtype), field)


@kernel
def _normalise(into: Array, reward: Array, terminated: Array, units: Array, gamma: float) -> None:
    for slot in range(len(into)):
        into[slot] = normalized_reward(reward[slot], 0.0 if terminated[slot] else gamma, units)
