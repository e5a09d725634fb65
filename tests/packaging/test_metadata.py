"""What can be checked of the packages without building them."""

import ast
import configparser
import functools
import re
import sys
from importlib import metadata

import pytest
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scripts.packages import PACKAGES, PLUGINS, ROOT, Package

EXAMPLE = Package.read(ROOT / "examples/munchausen")
CORE = PACKAGES["msrl-core"]
distributions = functools.cache(metadata.packages_distributions)

UNDECLARED = {
    "msrl-core": ["llvmlite", "pytest"],  # the first is Numba's, which pins it; the second is the extra `testing`
    "msrl-runs": ["IPython"],  # only inside a notebook
    "msrl-envs-smac": ["smac"],  # imported by the game's own interpreter
}


def each(packages):
    return pytest.mark.parametrize("package", packages, ids=lambda package: package.name)


def imported_modules(package):
    for file in (package.folder / package.module).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@each([*PACKAGES.values(), EXAMPLE])
def test_all_that_is_imported_is_declared(package):
    if not Marker(package.python_marker).evaluate():
        pytest.skip("it needs a newer Python")
    declared = package.requires(extras=True) | {package.name}
    exempt = {*sys.stdlib_module_names, "tomllib", *UNDECLARED.get(package.name, ())}
    undeclared = [
        module
        for module in sorted(set(imported_modules(package)) - exempt)
        if declared.isdisjoint(map(canonicalize_name, [module, *distributions().get(module, ())]))
    ]
    assert not undeclared


@each(PACKAGES.values())
def test_each_package_has_the_licence_the_type_marker_and_the_cores_versions(package):
    for key in ("license", "version"):
        assert package.project[key] == CORE.project[key]
    assert package.project["requires-python"] == CORE.project["requires-python"] or package.name == "msrl-deploy-ray"
    assert (package.folder / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert (package.folder / package.module / "py.typed").is_file()
    assert (package.folder / package.project["readme"]).is_file()
    assert package is CORE or list(package.project["entry-points"]["msrl"].values()) == [f"{package.module}.plugin"]


@each([*PLUGINS.values(), EXAMPLE])
def test_what_a_plugin_needs_of_msrl_is_in_this_repository(package):
    """Otherwise an installer would go and look for it on an index."""
    ours = [needed for needed in map(Requirement, package.project["dependencies"]) if needed.name.startswith("msrl")]
    assert CORE.name in package.requires()
    for needed in ours:
        assert needed.specifier and PACKAGES[needed.name].project["version"] in needed.specifier


def test_tox_installs_every_plugin():
    tox = configparser.ConfigParser()
    tox.read(ROOT / "tox.ini")
    assert re.findall(r"-e (\S+)", tox["testenv"]["deps"]) == [".", *(f"plugins/{name}" for name in PLUGINS)]
