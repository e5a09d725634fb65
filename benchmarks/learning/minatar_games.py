"""Registers MinAtar's games with Gymnasium. That package is under the GPL, and only benchmarks use it."""

# mypy: disable-error-code="import-not-found, import-untyped"

from minatar.gym import register_envs

register_envs()
