"""Which agents share a policy. This module does not import MindSpore."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from msrl_algos_common.components import chosen
from msrl_algos_common.teams.spaces import teams_of
from msrl_core import InputError, SettingError
from msrl_core.environment import Spaces

__all__ = ["policies_setting"]


class AgentGroup(NamedTuple):
    """The agents that share one policy.

    Attributes:
        observed: The agents whose observations stand in for a global state that the environment lacks.
    """

    team: str
    agents: tuple[int, ...]
    observed: tuple[int, ...]


def policies_setting() -> Any:
    """Return the setting `policies`, for an algorithm that can train several policies in one team."""
    help = (
        "Parameter sharing: team (one policy per team), agent (one each), or a table of named lists of agent indices."
    )
    return attrs.field(default="team", converter=_checked_policies, metadata={"help": help, "component": True})


def groups_of(config: Any, spaces: Spaces, sees_all_teams: bool = False) -> dict[str, AgentGroup]:
    """Return the agents of each policy, by its name. Agents that the setting does not list keep their team's."""
    teams, given = teams_of(spaces), chosen(config, "policies") or "team"
    everyone, listed = tuple(range(spaces.action.batch_shape[0])), given if isinstance(given, Mapping) else {}
    for name, agents in listed.items():
        if not any(set(agents) <= set(team) for team in teams.values()):
            raise InputError(
                f"algorithm.policies.{name} lists the agents {list(agents)}, which are not of one team. "
                f"The teams are { {team: list(members) for team, members in teams.items()} }."
            )
    named = {agent: name for name, agents in listed.items() for agent in agents}
    groups: dict[str, AgentGroup] = {}
    for team, members in teams.items():
        for place, agent in enumerate(members):
            name = f"{team}_{place}" if given == "agent" and len(members) > 1 else named.get(agent, team)
            group = groups.get(name, AgentGroup(team, (), everyone if sees_all_teams else members))
            if group.team != team or (group.agents and (group.agents[0] in named) != (agent in named)):
                raise InputError(f"Two policies would be named {name!r}. Give algorithm.policies other names.")
            groups[name] = group._replace(agents=(*group.agents, agent))
    return groups


def _checked_policies(given: Any) -> Any:
    if given in ("team", "agent"):
        return given
    if not isinstance(given, Mapping) or not all(map(_is_list_of_indices, given.values())):
        raise SettingError(
            "policies", f"is {given!r}. Give team, agent, or lists of indices, as in {{ scouts = [0, 1] }}."
        )
    listed = [agent for agents in given.values() for agent in agents]
    if len(set(listed)) < len(listed):
        raise SettingError("policies", f"is {given!r}, which lists an agent twice. Give each agent one policy.")
    return {str(name): sorted(agents) for name, agents in given.items()} or "team"


def _is_list_of_indices(agents: Any) -> bool:
    return isinstance(agents, list | tuple) and bool(agents) and all(type(agent) is int for agent in agents)
