"""Collects the site's pages in build/manual/source, and has Zensical check and render them into build/manual/site."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from scripts.manual.api import api_pages, search_paths
from scripts.manual.navigation import read_navigation
from scripts.manual.pages import ManualError, collect_pages
from scripts.packages import ROOT

BUILD = ROOT / "build/manual"


def main() -> int:
    """Build the site, and return Zensical's exit status."""
    api = api_pages()
    navigation = read_navigation(ROOT, {"api.md": [{Path(page).stem: page} for page in api]})
    pages = collect_pages(ROOT) | {page: text.encode() for page, text in api.items()}

    shutil.rmtree(BUILD, ignore_errors=True)
    for page, content in pages.items():
        (BUILD / "source" / page).parent.mkdir(parents=True, exist_ok=True)
        (BUILD / "source" / page).write_bytes(content)
    config = Path(__file__).with_name("zensical.yml").read_text("utf-8")
    config = config.replace("$NAVIGATION", json.dumps(navigation)).replace("$PATHS", json.dumps(search_paths()))
    (BUILD / "zensical.yml").write_text(config, "utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--strict", "--config-file", "zensical.yml"]
    return subprocess.run(command, cwd=BUILD).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ManualError as error:
        sys.exit(str(error))
