"""Rewrites the tables of settings in the docs from the configs: `python -m scripts.reference`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msrl_core.discovery import installed_registry
from msrl_runs.config.reference import list_settings
from msrl_runs.config.settings import RunSettings

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {
    "algorithms/tabular.md": ("q-learning", "sarsa"),
    **{f"algorithms/{name}.md": (name,) for name in ("dqn", "pg", "ac", "a2c", "ppo", "ddpg", "td3", "sac")},
    "algorithms/mappo.md": ("mappo", "ippo"),
    "algorithms/qmix.md": ("qmix", "vdn", "iql"),
}
"""The algorithms that each page describes. It lists the settings of the first."""


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table in Markdown."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def filled(page: Path, name: str, content: str) -> str:
    """Return the page with `content` between the comments `<!-- name -->` and `<!-- /name -->`."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    text, count = re.subn(
        f"{start}.*{end}", lambda _: f"{start}\n{content}\n{end}", page.read_text("utf-8"), flags=re.S
    )
    if not count:
        raise ValueError(f"{page} has no place for its {name}. Add the lines {start} and {end}.")
    return text


def fill(page: Path, name: str, content: str) -> None:
    """Write `content` into the page."""
    page.write_text(filled(page, name, content), "utf-8")


def settings_tables() -> Iterator[tuple[Path, str]]:
    """Yield each page that lists settings, with its table."""
    find = installed_registry().find
    configs = {"configs.md": RunSettings, "tuning.md": find("command", "tune").load_config()} | {
        page: find("algorithm", names[0]).load_config() for page, names in PAGES.items()
    }
    for page, config in configs.items():
        rows = [(f"`{key}`", f"`{value}`", text) for key, value, text in list_settings(config)]
        yield DOCS / page, markdown_table(("Setting", "Default", "Meaning"), rows)


if __name__ == "__main__":
    for path, table in settings_tables():
        fill(path, "settings", table)
