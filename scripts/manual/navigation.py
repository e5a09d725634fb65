"""The site's navigation, which is the headings and lists of docs/index.md."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scripts.manual.pages import ManualError, link_target, site_path

_HEADING = re.compile(r"(#{2,3}) (.+)")
_ENTRY = re.compile(r"- \[([^]]+)\]\(([^)#]+)\)")


def read_navigation(root: Path, subpages: Mapping[str, list[Any]]) -> list[Any]:
    """Return Zensical's `nav`: a section for each heading, with a page for each list item that begins with a link.

    Args:
        root: The repository.
        subpages: Further entries, by the page that they go under.

    Raises:
        ManualError: A page under docs/ is not listed.
    """
    index = root / "docs/index.md"
    navigation: list[Any] = [{"Home": "index.md"}]
    levels, listed = [navigation], {index}
    for line in index.read_text("utf-8").splitlines():
        if heading := _HEADING.match(line):
            section: list[Any] = []
            del levels[len(heading[1]) - 1 :]
            levels[-1].append({heading[2]: section})
            levels.append(section)
        elif entry := _ENTRY.match(line):
            listed.add(file := link_target(root, index, entry[2]))
            page = site_path(root, file)
            levels[-1].append({entry[1]: [{"Overview": page}, *subpages[page]] if page in subpages else page})
    if missing := sorted(set(index.parent.rglob("*.md")) - listed):
        lines = [f"- [Title]({page.relative_to(index.parent).as_posix()}): what it covers." for page in missing]
        raise ManualError("\n".join(["Pages are missing from the navigation. List them in docs/index.md:", *lines]))
    return navigation
