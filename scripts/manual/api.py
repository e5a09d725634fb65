"""The API reference: a page for each package, which asks mkdocstrings for each name in an `__all__`."""

from collections.abc import Iterator

import griffe

from scripts.packages import PACKAGES


def search_paths() -> list[str]:
    """Return the folders that hold the packages."""
    return [str(package.folder) for package in PACKAGES.values()]


def api_pages() -> dict[str, str]:
    """Return the Markdown of each page, by its path in the site. A package with no public name has no page."""
    loader = griffe.GriffeLoader(search_paths=search_paths(), allow_inspection=False)
    for package in PACKAGES.values():
        loader.load(package.module, try_relative_path=False)
    pages = {}
    for package in PACKAGES.values():
        if sections := list(_sections(loader.modules_collection[package.module])):
            heading = [f"# {package.module}", package.project["description"]]
            pages[f"api/{package.module}.md"] = "\n\n".join([*heading, *sections]) + "\n"
    return pages


def _sections(package: griffe.Module) -> Iterator[str]:
    """Yield each module's heading and public names. A name that several export goes under the shortest import."""
    modules, seen = [package], set[str]()
    for module in modules:  # breadth first: the list grows as it is read
        modules += [each for _, each in sorted(module.members.items()) if isinstance(each, griffe.Module)]
        exported = {module[str(name)].canonical_path: f"{module.path}.{name}" for name in module.exports or ()}
        if names := [name for definition, name in exported.items() if definition not in seen]:
            seen.update(exported)
            yield f"## `{module.path}`"
            if module.docstring:
                yield module.docstring.value
            yield from (f"::: {name}" for name in names)
