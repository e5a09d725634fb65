"""Rewrites the tables of settings in the docs from the configs: `python -m scripts.reference`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from msrl_core.discovery import installed_registry
from msrl_runs.config.layers import overlay
from msrl_runs.config.reference import list_settings
from msrl_runs.config.run import RunConfig
from msrl_runs.config.settings import RunSettings
from msrl_runs.sb3.entry import Translation

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {
    "algorithms/tabular.md": ("q-learning", "sarsa"),
    **{f"algorithms/{name}.md": (name,) for name in ("dqn", "pg", "ac", "a2c", "ppo", "ddpg", "td3", "sac")},
    **{f"algorithms/{name}.md": (name,) for name in ("tqc", "crossq")},
    "algorithms/c51.md": ("c51", "qr-dqn"),
    "algorithms/pqn.md": ("pqn",),
    "algorithms/alphazero.md": ("alphazero",),
    "algorithms/impala.md": ("impala",),
    "algorithms/mappo.md": ("mappo", "ippo"),
    "algorithms/qmix.md": ("qmix", "vdn", "iql"),
    **{f"algorithms/{name}.md": (name,) for name in ("maddpg", "coma")},
}
"""The algorithms that each page describes. It lists the settings of the first."""
BASES = {"algorithms/c51.md": "dqn", "algorithms/tqc.md": "sac", "algorithms/crossq.md": "sac"}
"""These pages list only the settings that differ from those of another algorithm."""
OFFLINE = ("bc", "td3-bc", "implicit-q", "awac", "cql")
"""Each has a page. After the first, it lists only the settings that the first lacks."""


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
        known = set(list_settings(find("algorithm", BASES[page]).load_config())) if page in BASES else ()
        rows = [(f"`{row[0]}`", f"`{row[1]}`", row[2]) for row in list_settings(config) if row not in known]
        yield DOCS / page, markdown_table(("Setting", "Default", "Meaning"), rows)
    shared = attrs.fields_dict(find("algorithm", OFFLINE[0]).load_config())
    for name in OFFLINE:
        settings = list_settings(find("algorithm", name).load_config())
        rows = [
            (f"`{key}`", f"`{value}`", text) for key, value, text in settings if name == OFFLINE[0] or key not in shared
        ]
        yield DOCS / f"algorithms/{name}.md", markdown_table(("Setting", "Default", "Meaning"), rows)
    yield DOCS / "sb3.md", markdown_table(("Algorithm", "Setting", "SB3", "msrl"), differences_from_sb3())


def differences_from_sb3() -> Iterator[tuple[str, ...]]:
    """Yield each setting whose default is not SB3's, once for all the algorithms in which it differs alike."""
    registry, found = installed_registry(), dict[tuple[str, ...], list[str]]()
    for name in ("ppo", "a2c", "dqn", "sac", "tqc", "crossq", "td3", "ddpg"):
        sb3 = Translation(name, {}, attrs.fields_dict(registry.find("algorithm", name).load_config())).config
        named = {"algorithm": {"type": name}, "env": {"type": "CartPole-v1"}, "preset": False}
        theirs, ours = (RunConfig.resolve(overlay(table, named), registry) for table in (sb3, {}))
        values = [
            {key: value for key, value, _ in list_settings(run.algorithm.config)} | {"env.number": str(run.copies)}
            for run in (theirs, ours)
        ]
        for key in values[0]:
            if values[0][key] != values[1][key]:
                found.setdefault((key, values[0][key], values[1][key]), []).append(name)
    for cells, names in sorted(found.items(), key=lambda item: -len(item[1])):
        yield ", ".join(names), *(f"`{cell}`" for cell in cells)


if __name__ == "__main__":
    for path, table in settings_tables():
        fill(path, "settings", table)
