"""The site's pages: those under docs/, and one for each other file or folder of the repository that they link to."""

import posixpath
import re
from pathlib import Path

_CODE_OR_LINK = re.compile(r"(`{3,}).*?\1|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#]+)", re.S)
_COPIED = {".gif", ".ipynb", ".png", ".svg"}
_LISTED = {".jsonl", ".md", ".py", ".toml"}
_UNTRACKED = re.compile(r"(^|/)(\.|runs/)")  # what running an example leaves in its folder
_UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"


class ManualError(Exception):
    """A fault in the manual's source. The message says how to fix it."""


def collect_pages(root: Path) -> dict[str, bytes]:
    """Return the content of each page and image by its path in the site, with links changed to those paths."""
    pages: dict[str, bytes] = {}
    waiting = [file for file in root.glob("docs/**/*") if file.suffix in {".md", *_COPIED}]

    def relink(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        waiting.append(target := link_target(root, file, match["path"]))
        return "](" + posixpath.relpath(site_path(root, target), posixpath.dirname(site_path(root, file)) or ".")

    while waiting:
        file = waiting.pop()
        if (page := site_path(root, file)) not in pages:
            copied = file.suffix in _COPIED
            pages[page] = file.read_bytes() if copied else _CODE_OR_LINK.sub(relink, _markdown(root, file)).encode()
    return pages


def link_target(root: Path, page: Path, link: str) -> Path:
    """Return the file or folder of the repository that a relative link on `page` names."""
    target = (page.parent / link).resolve()
    if not (target.exists() and target.is_relative_to(root)):
        raise ManualError(f"{page.relative_to(root)} links to {link}, which is not in the repository. Fix the link.")
    return target


def site_path(root: Path, file: Path) -> str:
    """Return where a file or folder of the repository goes in the site's source."""
    inside = file.is_relative_to(root / "docs")
    path = file.relative_to(root / "docs") if inside else "repository" / file.relative_to(root)
    return path.as_posix() + ("" if file.suffix in {".md", *_COPIED} else ".md")


def _markdown(root: Path, file: Path) -> str:
    """Return a page as it is, a source file as a code block, and a folder as a list of its source files."""
    if file.suffix == ".md":
        return file.read_text("utf-8")
    if file.is_dir():
        names = sorted(each.relative_to(file).as_posix() for each in file.rglob("*") if each.suffix in _LISTED)
        body = "\n".join(f"- [`{name}`]({file.name}/{name})" for name in names if not _UNTRACKED.search(name))
    else:
        body = f"``````{file.suffix[1:]}\n{file.read_text('utf-8')}\n``````"
    return f"{_UNSEARCHED}# `{file.relative_to(root).as_posix()}`\n\n{body}\n"
