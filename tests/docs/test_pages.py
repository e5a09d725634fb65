import re
from pathlib import Path

import pytest

from scripts.reference import filled, settings_tables

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("plugins/*/*.md"), *ROOT.glob("benchmarks/*/*.md")]


def test_the_tables_of_settings_are_current():
    for page, table in settings_tables():
        assert filled(page, "settings", table) == page.read_text("utf-8"), "run python -m scripts.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.needs_ray
def test_every_import_that_replaces_one_of_mindspore_rl_works():
    page = (ROOT / "docs/mindspore-rl.md").read_text("utf-8")
    imports = re.findall(r"`(from msrl_\S+ import [^`]+)`", page)
    assert len(imports) > 10
    for statement in imports:
        exec(statement, {})  # noqa: S102


def test_ci_runs_the_readmes_test_command():
    assert (ROOT / ".ci/run").read_text().splitlines()[-1] in (ROOT / "README.md").read_text("utf-8")
