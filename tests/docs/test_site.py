"""The manual builds as a site, its links lead somewhere, and it uses the words of Kubernetes and Volcano."""

import re
import subprocess

import pytest
from markdown.extensions.toc import slugify

from tests.support.command import BIN, ROOT
from tests.support.pages import OUTSIDE_THE_SITE, PAGES, prose

REPLACED_WORDS = re.compile(r"\b(room|claimants?|fold(s|ed|ing)?|mend(s|ed|ing)?|short gangs?)\b", re.IGNORECASE)


def test_the_site_builds_without_a_warning(tmp_path):
    """mkdocs.yml makes a warning of each broken link or anchor, and of each page that is not in the menu."""
    done = subprocess.run([BIN / "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", OUTSIDE_THE_SITE)
def test_the_links_of_the_other_pages_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        assert (ROOT / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target or page), re.MULTILINE)
            assert anchor in [slugify(heading, "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if not page.endswith("glossary.md")])
def test_the_glossarys_words_are_used(page):
    """Logged names keep their older words, so text in backticks is exempt."""
    lines = re.sub(r"`[^`]+`", "", prose(page)).splitlines()
    assert [line for line in lines if REPLACED_WORDS.search(line)] == []
