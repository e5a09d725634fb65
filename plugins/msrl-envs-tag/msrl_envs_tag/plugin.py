"""Registers Tag and its scripted sides with msrl."""

from msrl_core import Registry, hookimpl
from msrl_envs_tag.settings import TagConfig


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("env", "tag", "msrl_envs_tag:Tag", summary="Predators chase a prey on a grid.", config=TagConfig)
    registry.add("policy", "tag-chase", "msrl_envs_tag:chase", summary="Tag's predators walk straight at the prey.")
    registry.add("policy", "tag-flee", "msrl_envs_tag:flee", summary="Tag's prey walks away from the predators.")
