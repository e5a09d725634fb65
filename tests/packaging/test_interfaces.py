"""Packages meet only through the names that they declare."""

import ast
import functools
import re

import pytest

from scripts.packages import PACKAGES, PLUGINS, ROOT, Package

MODULES = {
    ".".join(file.relative_to(package.folder).with_suffix("").parts).removesuffix(".__init__"): file
    for package in PACKAGES.values()
    for file in (package.folder / package.module).rglob("*.py")
}


@functools.cache
def declared(module):
    for node in ast.parse(MODULES[module].read_bytes()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return {item.value for item in ast.walk(node.value) if isinstance(item, ast.Constant)}
    return set()


def used(source):
    """Yield each `(module, name)` of msrl's that is imported, or reached as an attribute of an imported module."""
    nodes, modules = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            path = alias.name if isinstance(node, ast.Import) else f"{node.module}.{alias.name}"
            if path in MODULES:
                modules[alias.asname or alias.name] = path
            elif getattr(node, "module", None) in MODULES:
                yield node.module, alias.name
    for node in nodes:
        if isinstance(node, ast.Attribute) and (module := modules.get(ast.unparse(node.value))):
            yield module, node.attr


def undeclared(source, own):
    foreign = ((module, name) for module, name in used(source) if module.partition(".")[0] != own)
    return sorted({f"{module}.{name}" for module, name in foreign if name not in declared(module)})


@pytest.mark.parametrize(
    "package", [*PLUGINS.values(), Package.read(ROOT / "examples/munchausen")], ids=lambda package: package.name
)
def test_a_plugin_imports_only_declared_names(package):
    files = (package.folder / package.module).rglob("*.py")
    assert [name for file in files for name in undeclared(file.read_bytes(), package.module)] == []


def test_the_docs_examples_and_templates_import_only_declared_names():
    files = [
        ROOT / "README.md",
        *ROOT.glob("docs/**/*.md"),
        *ROOT.glob("examples/*.*"),
        *ROOT.glob("plugins/**/*.tmpl"),
    ]
    lines = [
        line for file in files for line in re.findall(r"from msrl_[\w.]+ import [\w, ]*\w", file.read_text("utf-8"))
    ]
    assert len(lines) > 50 and undeclared("\n".join(lines), "") == []


def test_an_undeclared_name_is_found():
    source = "from msrl_core.arrays import Array, as_mean\nfrom msrl_core import state\nstate.save, state.parts"
    assert undeclared(source, "mine") == ["msrl_core.arrays.as_mean", "msrl_core.state.parts"]


def test_the_core_is_small_and_names_no_plugin():
    sources = [file.read_text("utf-8") for module, file in MODULES.items() if module.partition(".")[0] == "msrl_core"]
    suites = [file.read_text("utf-8") for file in (ROOT / "msrl_core/testing").glob("*.py")]
    assert sum(text.count("\n") for text in sources) - sum(text.count("\n") for text in suites) <= 5500
    assert [name for name in PLUGINS for text in sources if name in text or name.replace("-", "_") in text] == []
