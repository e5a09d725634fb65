"""Policy-gradient and actor-critic algorithms for msrl."""

from pathlib import Path

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True


def tuning_files(name: str) -> tuple[Path, Path]:
    """Return the `presets` and the `search_space` that the package holds under this name."""
    return Path(__file__).parent / "presets" / f"{name}.toml", Path(__file__).parent / "search_spaces" / f"{name}.toml"
