import re
from pathlib import Path

import pytest

from benchmarks import report
from docs import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_committed_results_and_links_lead_somewhere(page):
    text = page.read_text()
    assert report.filled(text) == text, "run make docs"
    links = re.findall(r"\]\((?!https:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_reference_matches_the_docstrings():
    assert reference.PAGE.read_text() == reference.page(), "run make docs"
