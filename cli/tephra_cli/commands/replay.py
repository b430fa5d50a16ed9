"""tephra replay"""

import click

from tephra_cli.commands.explain import explain
from tephra_cli.commands.replay_files import export, minimize, report
from tephra_cli.commands.replay_questions import diff, state, story, verify, what_if


@click.group(commands=[verify, explain, story, state, diff, what_if, export, minimize, report])
def replay() -> None:
    """Check and question a recorded log. Nothing here writes to it.

    Each command reads an ARCHIVE (a file, or a folder of a daemon's segments), or --redis URL, or with neither the
    private Redis of `tephra run`.
    """
