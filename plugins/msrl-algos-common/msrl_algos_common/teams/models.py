"""The `policy_and_network` of an algorithm for teams."""

from collections.abc import Mapping
from typing import Any

from msrl_algos_common.model import Model
from msrl_algos_common.teams.agent import TeamsAgent
from msrl_algos_common.teams.policies import groups_of
from msrl_algos_common.teams.roles import roles_of
from msrl_algos_common.teams.spaces import agent_spaces, teams_of
from msrl_core.discovery import installed_registry
from msrl_core.seeding import derive_seed
from msrl_evaluation.agents import BoundAgent


class TeamModels:
    """A model for every policy, even in a scripted team, so that a later run can start from this one with other roles.

    Each is built with the `spaces` of a row, and with `agent_count`, the number of agents in the environment.

    Attributes:
        agents, roles, scripts: By team.
        groups, models: By policy.
        played, learning: The policies whose models act, and those that are trained.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.spaces, self.seed = params["spaces"], params["seed"]
        self.agents, self.roles = teams_of(self.spaces), roles_of(params["config"], self.spaces)
        self.groups = groups_of(params["config"], self.spaces, params["sees_all_teams"])
        self.played = [name for name, group in self.groups.items() if isinstance(self.roles[group.team], str)]
        self.learning = [name for name, group in self.groups.items() if self.roles[group.team] == "learn"]
        self.scripts = {team: role for team, role in self.roles.items() if not isinstance(role, str)}
        self.scored = tuple(
            agent for team, role in self.roles.items() if role == "learn" for agent in self.agents[team]
        )
        model = installed_registry().find("policy", params["model"]).load()
        self.models: dict[str, Model] = {}
        for name, (_, agents, observed) in self.groups.items():
            spaces = agent_spaces(self.spaces, len(agents), len(observed), params["shows_state"], params["config"])
            own = {"spaces": spaces, "agent_count": self.spaces.action.batch_shape[0]}
            self.models[name] = model({**params, **own, "seed": derive_seed(self.seed, name)})

    def trained_agent(self) -> BoundAgent:
        """Return an agent that acts for every team, the scripted ones too."""
        return TeamsAgent(self)

    def state_parts(self) -> Mapping[str, Any]:
        """Name each policy's weights and normalisers."""
        return {name: model.state_parts() for name, model in self.models.items()}
