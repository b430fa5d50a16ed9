"""A real, headless Chromium. `python -m tests.browser.chromium PAGE PICTURE` takes the README's picture of a report."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.command import BIN

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")


@contextmanager
def chromium():
    places = os.pathsep.join((os.environ.get("PATH", ""), str(BIN)))
    program = os.environ.get("CHROMIUM") or next(filter(None, (shutil.which(n, path=places) for n in _NAMES)), None)
    assert program, "there is no Chromium; scripts/find-chromium.sh installs one"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def load(page, path):
    """Returns once it is built and its charts are drawn."""
    page.goto(Path(path).resolve().as_uri())
    page.wait_for_selector("main:not([aria-busy])")
    page.wait_for_selector("svg:empty", state="detached")


def main(source, picture):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        load(page, source)
        bottom = page.locator("#setbacks tbody tr").nth(1).evaluate("row => row.getBoundingClientRect().bottom")
        page.screenshot(path=picture, full_page=True, clip={"x": 0, "y": 0, "width": 1440, "height": bottom})


if __name__ == "__main__":
    main(*sys.argv[1:])
