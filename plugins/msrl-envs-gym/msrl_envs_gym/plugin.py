"""Registers Gymnasium's environments with msrl."""

from msrl_core import Registry, hookimpl
from msrl_envs_gym.settings import GymConfig, PettingZooConfig


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("backend", "text_space", "msrl_envs_gym.text:TextSpace")
    summary = "Any Gymnasium environment: gym:ID, gym:module:ID or module:Class."
    registry.add("env", "gym:", "msrl_envs_gym:GymEnvironment", summary=summary, config=GymConfig, default=True)
    summary = "Gymnasium's native vector environment for an ID, such as ALE's: gym-vector:ID."
    registry.add("env", "gym-vector:", "msrl_envs_gym:GymVectorEnvironment", summary=summary, config=GymConfig)
    target = "msrl_envs_gym.vector.environment:EnvPoolEnvironment"
    registry.add("env", "envpool:", target, summary="An EnvPool task: envpool:ID.", config=GymConfig)
    summary = "A PettingZoo environment: pettingzoo:ID, pettingzoo:module or pettingzoo:module:factory."
    registry.add("env", "pettingzoo:", "msrl_envs_gym:PettingZooEnvironment", summary=summary, config=PettingZooConfig)
