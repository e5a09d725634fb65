"""The actor and learner of an algorithm for teams: a player for each policy, and a learner if it learns."""

from collections.abc import Mapping
from typing import Any

from msrl_algos_common.actor import PolicyActor
from msrl_algos_common.on_policy.rollout import Rollout
from msrl_algos_common.player import ModelPlayer, Player
from msrl_algos_common.teams.models import TeamModels
from msrl_algos_common.teams.roles import Script, Scripted
from msrl_algos_common.teams.rows import TeamRows
from msrl_core import value_at
from msrl_core.agent import COLLECT, Learner
from msrl_core.discovery import installed_registry
from msrl_core.kernels import Call
from msrl_core.seeding import derive_seed


class TeamActor(PolicyActor):
    """Makes a player for each policy, and for each scripted team.

    An experience is given `experiences`: the list that will hold those of all policies that learn.
    """

    def make_players(self, params: Mapping[str, Any]) -> list[Player]:
        teams: TeamModels = params["policy_and_network"]
        players, experiences = list[Player](), list[Any]()
        for team in teams.roles:
            if team in teams.scripts:
                players.append(_ScriptedPlayer(params, team, teams.scripts[team]))
            names = [name for name in teams.played if teams.groups[name].team == team]
            players += [_TeamPlayer({**params, "experiences": experiences}, name) for name in names]
        experiences += [player.experience for player in players if player.experience]
        return players


class TeamLearner(Learner):
    """Passes each experience to its policy's learner. With several, their metrics begin with the policy's name."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        learner, teams = installed_registry().find("learner", params["learner"]).load(), params["policy_and_network"]
        self.learners = {name: learner(_team_params(params, name)) for name in teams.learning}
        self._by_buffer = {params["replay_buffer"][f"team {name}"]: own for name, own in self.learners.items()}

    def share_updates(self, peers: Any) -> None:
        """See `NeuralLearner.share_updates`."""
        for learner in self.learners.values():
            learner.share_updates(peers)

    def attach(self, rollout: Any) -> None:
        """See `RolloutLearner.attach`."""
        self._by_buffer[rollout.buffer].attach(rollout)

    def begin(self, rollout: Any) -> int:
        """See `RolloutLearner.begin`."""
        return self._by_buffer[rollout.buffer].begin(rollout)

    def learn(self, experience: Any) -> None:
        self._by_buffer[experience.buffer].learn(experience)

    def finish(self, rollout: Any) -> None:
        """See `RolloutLearner.finish`."""
        self._by_buffer[rollout.buffer].finish(rollout)

    def metrics(self) -> dict[str, float]:
        """Return the figures of each policy's last update."""
        return {
            f"{policy}/{name}" if len(self.learners) > 1 else name: value
            for policy, learner in self.learners.items()
            for name, value in learner.metrics().items()
        }

    def state_parts(self) -> Mapping[str, Any]:
        return self.learners


class _TeamPlayer(ModelPlayer):
    """A frozen team records nothing, and explores as little as its model does at the end of training."""

    def __init__(self, params: Mapping[str, Any], name: str) -> None:
        teams: TeamModels = params["policy_and_network"]
        model, self._learns = teams.models[name], name in teams.learning
        self._rows = TeamRows(params["collect_environment"], teams.groups[name], model.spaces)
        frozen = {} if self._learns else {"experience": None, "exploration": value_at(model.exploration, 1)}
        super().__init__({**_team_params(params, name), "collect_environment": self._rows, **frozen})
        self.after[:0] = [self._rows.pull, self._rows.pull_info] if params.get("hooks") else [self._rows.pull]
        env = params["collect_environment"]
        if isinstance(self.experience, Rollout) and env.reward_space.shape and "agents" in env.config:
            self.experience.may_leave = True  # with a shared reward, an agent's return goes on without it
            self.after.append(self._note_leavers)

    def choosing(self, phase: int) -> list[Call]:
        return [*super().choosing(phase if self._learns else COLLECT), self._rows.push]

    def end(self, copies: list[int]) -> None:
        self._rows.pull_finals()
        super().end(self._rows.rows_of(copies))

    def truncate(self, running: list[int]) -> None:
        super().truncate(self._rows.rows_of(running))

    def refresh(self) -> None:
        self._rows.pull()

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "global_state": self._rows.state}

    def _note_leavers(self) -> None:
        if rows := self._rows.truncated_early():
            self.experience.leave(rows)
            self._forget(rows)


class _ScriptedPlayer(Player):
    def __init__(self, params: Mapping[str, Any], name: str, script: Script) -> None:
        super().__init__()
        env, agents = params["collect_environment"], params["policy_and_network"].agents[name]
        seen = env.observation_space.leaves(env.result.state), env.result.mask
        self._play = Scripted(script, agents, env.spaces, seen, env.action, derive_seed(params["seed"], name))

    def choosing(self, phase: int) -> list[Call]:
        return [self._play]

    def state_parts(self) -> Mapping[str, Any]:
        return {"generator": self._play.generator}


def _team_params(params: Mapping[str, Any], name: str) -> dict[str, Any]:
    model, buffer = params["policy_and_network"].models[name], params["replay_buffer"].get(f"team {name}")
    own = {"policy_and_network": model, "spaces": model.spaces, "replay_buffer": buffer}
    return {**params, **own, "seed": derive_seed(params["seed"], name)}
