"""The floating-point operations that a cell's matrix products and convolutions need, from its sizes alone."""

from itertools import pairwise
from typing import Any, NamedTuple

from benchmarks.grid.cells import PIXELS
from benchmarks.grid.pixels import BOX_ACTIONS, DISCRETE_ACTIONS
from benchmarks.speed.contestants.nature import CONVOLUTIONS, IMAGE_FEATURES
from benchmarks.speed.workloads import Workload

_FEATURES_AND_ACTIONS = {"CartPole-v1": (4, 2), "Pendulum-v1": (3, 1)}
_TEAMS = {"smac-sim:3m": (3, 30, 48, 9)}  # agents, and the sizes of an observation, the state and an action


class Flops(NamedTuple):
    """Operations for one environment step, outside updates, and for one update."""

    acting: int
    update: int


class _Network(NamedTuple):
    """Multiply-adds for one row. `to_choice` carries a gradient back to a critic's choice, and to no weight."""

    forward: int
    training: int
    to_choice: int


def flops(cell: Workload) -> Flops | None:
    """Return the least that the algorithm needs, or None for tables and most algorithms for teams."""
    settings, env = cell.config["algorithm"], cell.config["env"]
    if settings["type"] in ("maddpg", "coma"):
        return _team_flops(settings, *_TEAMS[env["type"]])
    if env["type"] == PIXELS:
        shape, actions = env["kwargs"]["shape"], BOX_ACTIONS if env["kwargs"]["box"] else DISCRETE_ACTIONS
    elif env["type"] in _FEATURES_AND_ACTIONS:
        *shape, actions = _FEATURES_AND_ACTIONS[env["type"]]
    else:
        return None
    if settings["type"] == "dqn":
        values = _network(settings, shape, actions)
        acting, row = values.forward, values.training + values.forward
    elif settings["type"] == "crossq":
        actor, critic = _network(settings, shape, 2 * actions), _network(settings, shape, 1, choice=actions)
        # Each critic is trained on a step and on its successor, whose gradient comes through the batch's statistics.
        acting, delayed = actor.forward, actor.training + 2 * (critic.forward + critic.to_choice)
        row = actor.forward + 4 * critic.training + delayed // settings["policy_delay"]
    elif settings["type"] in ("sac", "tqc"):
        actor = _network(settings, shape, 2 * actions)
        critic = _network(settings, shape, settings.get("quantiles", 1), choice=actions)
        # Each critic is trained, has a target, and is differentiated for the actor, which also picks the next action.
        acting = actor.forward
        row = actor.training + actor.forward + 2 * (critic.training + 2 * critic.forward + critic.to_choice)
    else:
        networks = [_network(settings, shape, size) for size in [actions] + [1] * settings.get("baseline", True)]
        acting, row = sum(each.forward for each in networks), sum(each.training for each in networks)
    return Flops(2 * acting, 2 * row * settings.get("batch_size", cell.iteration))


def _team_flops(settings: dict[str, Any], agents: int, observation: int, state: int, actions: int) -> Flops:
    """Each agent is a row, which also holds its place one-hot."""
    actor, central = _network(settings, [observation + agents], actions), observation + agents + state
    if settings["type"] == "maddpg":
        critic = _network(settings, [central + (agents - 1) * actions], actions)
        acting = actor.forward
        row = actor.training + actor.forward + critic.training + 2 * critic.forward
    else:
        value, q = _network(settings, [central], 1), _network(settings, [central + (agents - 1) * actions], 1 + actions)
        acting, row = actor.forward + value.forward, actor.training + value.training + q.training
    return Flops(2 * agents * acting, 2 * agents * row * settings["batch_size"])


def _network(settings: dict[str, Any], shape: list[int], outputs: int, choice: int = 0) -> _Network:
    encoder, features = [], shape[0]
    if len(shape) == 3:
        channels, height, width = shape
        for filters, size, stride in CONVOLUTIONS:
            height, width = (height - size) // stride + 1, (width - size) // stride + 1
            encoder.append(height * width * filters * channels * size * size)
            channels = filters
        encoder.append(channels * height * width * IMAGE_FEATURES)
        features = IMAGE_FEATURES
    if memory := settings.get("memory"):
        encoder += [features * memory, 6 * memory * memory]  # three gates, each of the input and of the memory
        features = memory
    widths = [features + choice, *settings["hidden"], outputs]
    head = [inputs * size for inputs, size in pairwise(widths)]
    layers = encoder + head
    # Training adds a product for each layer's weights, and one for each layer's input but the first's.
    return _Network(sum(layers), 3 * sum(layers) - layers[0], sum(head[1:]) + choice * widths[1])
