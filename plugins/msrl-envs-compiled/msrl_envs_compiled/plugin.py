"""Lists the package in `msrl plugins`. The environments that are built on it register themselves."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    """Add no name."""
