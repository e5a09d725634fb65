"""Registers `msrl play`."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    summary = "Play a game against tree search or a trained run."
    registry.add("command", "play", "msrl_algos_mcts.command:play", summary=summary)
