"""Gives msrl-core an extra for each plugin, algorithm and tracker of this repository: `pip install ".[ppo,gym]"`.

msrl is not on PyPI, where a package of one of its names is someone else's. So from a clone an extra lists its plugins
by their folders. In an sdist, and the wheel made from it, it pins their local versions, which PyPI does not accept.
"""

import json
import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_ALWAYS = ("msrl-runs", "msrl-devkit")
"""What makes any other plugin usable."""


def extras(root: Path, *, pinned: bool) -> dict[str, list[str]]:
    """Return the requirements of each extra. `all` leaves out any plugin that needs a newer Python."""
    repository = runpy.run_path(str(root / "scripts/packages.py"))
    plugins = repository["PLUGINS"]
    wanted = {name.rpartition("-")[2]: [name] for name in plugins}
    for name, kinds in json.loads((root / "plugins/msrl-runs/msrl_runs/catalogue.json").read_bytes()).items():
        wanted |= {algorithm: [name] for algorithm in kinds.get("algorithm", ())}
    libraries = plugins["msrl-trackers"].project["optional-dependencies"]
    wanted |= {tracker: ["msrl-trackers"] for tracker in libraries}
    places = {
        name: f"=={plugin.project['version']}" if pinned else f" @ {plugin.folder.as_uri()}"
        for name, plugin in plugins.items()
    }
    found = {
        extra: [name + places[name] for name in sorted(repository["with_dependencies"]([*names, *_ALWAYS]) & {*places})]
        + libraries.get(extra, [])
        for extra, names in wanted.items()
    }
    found["all"] = [f"{name}{places[name]} ; {plugin.python_marker}" for name, plugin in plugins.items()]
    return {"testing": ["pytest>=9.0.1"]} | found


class Extras(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        if Path(self.root, "plugins").is_dir():  # else this is an sdist, which has them in PKG-INFO
            metadata["optional-dependencies"] = extras(Path(self.root).absolute(), pinned=False)


class PinnedExtras(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.metadata.core.optional_dependencies.update(extras(Path(self.root).absolute(), pinned=True))
