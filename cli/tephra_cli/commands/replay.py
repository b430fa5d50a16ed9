"""tephra replay"""

import click

from tephra_cli.commands.explain import explain
from tephra_cli.commands.replay_files import export, minimize, report
from tephra_cli.commands.replay_questions import diff, state, story, verify, what_if


@click.group(commands=[verify, explain, story, state, diff, what_if, export, minimize, report])
def replay() -> None:
    """Verify and inspect a recorded log.

    These commands never write to the log. An ARCHIVE is an archive file or a folder of archive segments.
    """
