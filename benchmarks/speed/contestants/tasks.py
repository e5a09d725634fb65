"""A workload's environment, for the peers that step Gymnasium's."""

import pkgutil
from typing import Any


def make_env(table: dict[str, Any]) -> Any:
    """Build one copy from an `env` table."""
    import gymnasium

    name = table["type"].removeprefix("gym:")
    if ":" in name:
        env = pkgutil.resolve_name(name)(**table.get("kwargs", {}))
        env = gymnasium.wrappers.TimeLimit(env, table["max_episode_steps"])
    else:
        name = f"ale_py:{name}" if name.startswith("ALE/") else name
        env = gymnasium.make(name, table.get("max_episode_steps"), **table.get("kwargs", {}))
    for wrapper in table.get("wrappers", ()):
        options = dict(wrapper)
        env = pkgutil.resolve_name(options.pop("type"))(env, **options)
    return env


def is_image(space: Any) -> bool:
    """Return whether observations go through convolutions."""
    return len(space.shape or ()) == 3
