"""Rewrites the catalogue of names from the plugins, which must be installed: `python -m scripts.catalogue`."""

import json
from collections.abc import Iterator

import gymnasium

from msrl_core.discovery import installed_plugins
from msrl_core.registry import Entry
from msrl_runs.catalogue import ANY, PATH
from scripts.packages import PLUGINS


def catalogue_text() -> str:
    """Return what the file should hold."""
    loaded = {plugin.package: plugin.entries for plugin in installed_plugins() if not plugin.failure}
    if absent := sorted(PLUGINS.keys() - loaded.keys()):
        raise LookupError(f"{', '.join(absent)} must be installed, and load. See `msrl plugins`.")
    twins = [entry.name for name in PLUGINS for entry in loaded[name] if _is_twin(entry)]
    catalogue: dict[str, dict[str, list[str]]] = {name: {} for name in PLUGINS}
    for name, names in catalogue.items():
        for entry in loaded[name]:
            names.setdefault(entry.kind, []).extend(_names(entry, twins))
    return json.dumps(catalogue, indent=1) + "\n"


def _is_twin(entry: Entry) -> bool:
    return entry.kind == "env" and entry.name in gymnasium.registry


def _names(entry: Entry, twins: list[str]) -> Iterator[str]:
    yield entry.name
    if entry.kind == "env" and entry.default:  # Gymnasium's adapter, which stands in for a twin that is absent
        yield from (ANY, *twins)


if __name__ == "__main__":
    PATH.write_text(catalogue_text(), "utf-8")
