"""The base classes that extend a single-agent algorithm to teams. This module does not import MindSpore."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from msrl_algos_common.buffers import with_chosen_buffer
from msrl_algos_common.components import chosen
from msrl_algos_common.recipe import NeuralAlgorithm, RolloutAlgorithm
from msrl_algos_common.teams.policies import groups_of
from msrl_algos_common.teams.roles import roles_of
from msrl_algos_common.teams.spaces import agent_spaces, state_slices, teams_of
from msrl_core import InputError
from msrl_core.environment import Spaces
from msrl_core.errors import suggest

__all__ = ["TeamAlgorithm", "TeamRolloutAlgorithm"]


class TeamAlgorithm(NeuralAlgorithm):
    """The base class of multi-agent algorithms. Each policy has a `model`, and if it learns, a `learner` and buffer.

    The config has `teams`. A team has one policy, unless the config also has `policies` and that says otherwise.
    """

    shows_state: ClassVar[bool] = False
    """Whether a row's observation includes the global state, for a central critic."""
    sees_all_teams: ClassVar[bool] = False
    """Whether every team's observations stand in for a missing global state, rather than those of an agent's own."""

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        has_policies = cls.Config is not None and "policies" in attrs.fields_dict(cls.Config)
        return {"policies": "team"} | super().upgrade(stored) if has_policies else super().upgrade(stored)

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        super().start_from(source)
        if source is not None and (policies := chosen(self.config, "policies")) is not None:
            trained = source.get("policies", "team")
            if "policies" in self.given and policies != trained:
                raise InputError(
                    f"algorithm.policies is {policies!r}, but init_from has the weights of {trained!r}. Leave it out."
                )
            self.config = attrs.evolve(self.config, policies=trained)
        for name in self.config.teams:
            if _role_name(self.config.teams, name) != "frozen":
                continue
            if source is None:
                raise InputError(
                    f"algorithm.teams.{name} is frozen, but without init_from its weights are untrained. "
                    "Give init_from a run that trained it, or make it random."
                )
            if not _has_weights(source, name):
                raise InputError(
                    f"algorithm.teams.{name} is frozen, but init_from played it by {source['teams'][name]!r}, so its "
                    "weights are untrained. Give it that role again, or start from a run that trained it."
                )

    def starts_trained(self, source: Mapping[str, Any]) -> bool:
        names = source.get("teams", ())
        return all(_has_weights(source, name) or _role_name(self.config.teams, name) != "learn" for name in names)

    def learning_models(self, networks: Any) -> list[Any]:
        return [networks.models[name] for name in networks.learning]

    def check(self, spaces: "Spaces") -> None:
        if len(spaces.action.batch_shape) != 1:
            raise InputError("This algorithm trains teams, but the environment has a single agent. Use ppo or dqn.")
        names = teams_of(spaces)
        for name in self.config.teams:
            if name not in names:
                raise InputError(
                    f"algorithm.teams names {name!r}, which is not a team of this environment. {suggest(name, names)}"
                )
        if "learn" not in roles_of(self.config, spaces).values():
            raise InputError("algorithm.teams leaves no team to train. Set one of them to learn.")
        groups_of(self.config, spaces)

    def team_buffer(self, spaces: "Spaces", copies: int, agents: int) -> dict[str, Any]:
        """Return the buffer section of a policy that `agents` share, given the spaces of one of them."""
        raise NotImplementedError

    def expand(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        params = {"config": self.config, "shows_state": self.shows_state, "sees_all_teams": self.sees_all_teams}
        roles, buffers = roles_of(self.config, spaces), {}
        for name, (team, agents, observed) in groups_of(self.config, spaces, self.sees_all_teams).items():
            if roles[team] == "learn":
                own = agent_spaces(spaces, len(agents), len(observed), self.shows_state, self.config)
                buffers[f"team {name}"] = with_chosen_buffer(self.team_buffer(own, copies, len(agents)), self.config)
        module = "msrl_algos_common.teams"
        return {
            "policy_and_network": {"type": f"{module}.models:TeamModels", "params": params | {"model": self.model}},
            "actor": {
                "type": f"{module}.training:TeamActor",
                "params": params | {"experience": self.experience, "hooks": self.hooks()},
            },
            "learner": {"type": f"{module}.training:TeamLearner", "params": params | {"learner": self.learner}},
            "trainer": {"type": self.trainer, "params": params},
            "replay_buffer": {"multi_type_replaybuffer": True, **buffers},
        }


class TeamRolloutAlgorithm(TeamAlgorithm, RolloutAlgorithm):
    """The base class of on-policy multi-agent algorithms. Each policy learns from a rollout of its own agents.

    `batch_size` counts steps, and each step holds all of those agents.
    """

    def team_buffer(self, spaces: "Spaces", copies: int, agents: int) -> dict[str, Any]:
        section = self.buffer(spaces, copies * agents)
        section["params"]["group"] = state_slices(spaces)
        return section | {"sample_size": min(self.config.batch_size * agents, section["capacity"])}


def _role_name(teams: Mapping[str, Any], team: str) -> str:
    return str(teams.get(team, "learn")).lower()


def _has_weights(source: Mapping[str, Any], team: str) -> bool:
    return _role_name(source.get("teams", {}), team) in ("learn", "frozen")
