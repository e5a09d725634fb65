"""Registers `msrl play`."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    registry.add("command", "play", "msrl_algos_mcts.command:play", summary="Play a game against tree search.")
