"""Reads the `params` that an environment is built from."""

from collections.abc import Mapping
from typing import Any

from msrl_core.config.structure import structure


def copy_seed(seed: int | None, env_id: int) -> int | None:
    """Return the seed of copy `env_id` among environments that were built with `seed`."""
    return None if seed is None else int(seed) + 1000 * env_id


def read_settings(config: Any, params: Mapping[str, Any]) -> Any:
    """Return an instance of the attrs class `config`, from all that `params` holds besides `name` and `seed`."""
    return structure(config, {key: value for key, value in params.items() if key not in ("name", "seed")})
