"""The docs list what there is, and lead where they say."""

import re
import runpy

import pytest

from nearkin.settings import Settings
from tests.project.pages import DOCS, ROOT, read

PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")])


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "openapi" / "write_reference.py"))["pages"]()
    assert {page.name for page in pages} == {"reference.md", "warnings.md"}
    for page, text in pages.items():
        assert page.read_text("utf-8") == text, "run `make openapi`"


def test_the_table_of_settings_is_complete_and_has_their_defaults():
    table = read("reference.md").partition("## Settings")[2]
    listed = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", table, re.MULTILINE))
    assert list(listed) == list(Settings.model_fields)
    literal = {n: v.strip(" `") for n, v in listed.items() if re.fullmatch(" `[^`]*` ", v)}
    assert "max_upload_bytes" in literal
    for name, text in literal.items():
        assert getattr(Settings(**{name: text}), name) == Settings.model_fields[name].default


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", read("README.md")))
    assert listed == {page.name for page in DOCS.glob("*.md")} - {"README.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(
        r"`([\w/.-]+(?:\.py|\.js|\.md|\.db|\.html|/))`", (ROOT / page).read_text("utf-8")
    )
    package = ROOT / "service" / "nearkin"
    assert paths
    assert [p for p in paths if not (ROOT / p).exists() and not any(package.rglob(p))] == []
