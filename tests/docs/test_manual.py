"""What the site's build does before Zensical runs. `tox -e docs` builds the real site."""

import pytest

from scripts.manual.navigation import read_navigation
from scripts.manual.pages import ManualError, collect_pages


@pytest.fixture
def repository(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path.resolve()

    return write


def test_the_index_is_the_navigation(repository):
    index = "[Prose](a.md)\n## Guides\n### Train\n- [A](a.md): more.\n## Reference\n- [API](api.md)\n- [Log](../LOG.md)"
    root = repository({"docs/index.md": index, "docs/a.md": "", "docs/api.md": "", "LOG.md": ""})
    assert read_navigation(root, {"api.md": ["api/core.md"]}) == [
        {"Home": "index.md"},
        {"Guides": [{"Train": [{"A": "a.md"}]}]},
        {"Reference": [{"API": [{"Overview": "api.md"}, "api/core.md"]}, {"Log": "repository/LOG.md"}]},
    ]


def test_a_page_that_is_not_listed_is_named(repository):
    root = repository({"docs/index.md": "A link in [prose](more/new.md) does not count.", "docs/more/new.md": ""})
    with pytest.raises(ManualError, match=r"docs/index.md:\n- \[Title\]\(more/new.md\)"):
        read_navigation(root, {})


def test_links_that_leave_the_docs_lead_to_pages_of_the_site(repository):
    source = '"""\n```\n[not a link](nowhere)\n```\n"""'
    files = {"docs/a/b.md": "[`shop`](../../shop) `x[0](y)` [web](https://numpy.org)", "shop/env.py": source}
    pages = collect_pages(repository(files | {"shop/README.md": "[b](../docs/a/b.md#c)", "shop/runs/1/a.toml": ""}))
    assert pages.keys() == {"a/b.md", "repository/shop.md", "repository/shop/README.md", "repository/shop/env.py.md"}
    assert pages["a/b.md"] == b"[`shop`](../repository/shop.md) `x[0](y)` [web](https://numpy.org)"
    assert pages["repository/shop/README.md"] == b"[b](../../a/b.md#c)"
    assert source in pages["repository/shop/env.py.md"].decode()


@pytest.mark.parametrize("link", ["gone.md", "../.."])
def test_a_link_to_nothing_in_the_repository_is_refused(link, repository):
    with pytest.raises(ManualError, match=f"docs/a.md links to {link}"):
        collect_pages(repository({"docs/a.md": f"[text]({link})"}))
