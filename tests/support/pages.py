"""The commands that the README and the pages under docs/ show."""

import re

from tests.support.command import ROOT

MANUAL = sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md"))
OUTSIDE_THE_SITE = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
PAGES = [*OUTSIDE_THE_SITE, *MANUAL]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def fenced_blocks(page, language):
    return [text for found, text in FENCED.findall((ROOT / page).read_text()) if found == language]


def shell_blocks(page):
    """Each `sh` block, as its commands."""
    return list(map(commands_of, fenced_blocks(page, "sh")))


def fenced_commands(page):
    """Those of every block that is not code or data. In a transcript, they are the lines with a prompt."""
    for language, text in FENCED.findall((ROOT / page).read_text()):
        if language == "console":
            yield from (line.removeprefix("$ ") for line in commands_of(text) if line.startswith("$ "))
        elif language in ("", "sh"):
            yield from commands_of(text)


def prose(page):
    return FENCED.sub("", (ROOT / page).read_text())


def quoted(page):
    """All that the prose and the tables put in backticks."""
    return [" ".join(text.replace(r"\|", "|").split()) for text in re.findall(r"`([^`]+)`", prose(page))]


def commands_of(text):
    """A command goes on after a backslash, and a synopsis on an indented line that starts with an option."""
    return [line for line in re.sub(r"\\\n\s*|\n +(?=[\[(-])", " ", text).splitlines() if line.strip()]
