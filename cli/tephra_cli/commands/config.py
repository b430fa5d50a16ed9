"""tephra config"""

import json
from collections import Counter
from pathlib import Path

import click

from tephra_cli import options
from tephra_cli.exit_codes import CHECK_FAILED
from tephra_cli.options import PATH
from tephra_cli.output import print_table, write_lines
from tephra_events.errors import InputError


@click.group()
def config() -> None:
    """Check a configuration, or list what one can say."""


@config.command(epilog="Example: tephra config check scheduler.yaml")
@click.argument("file", type=PATH)
@options.output
def check(file: Path, output: str) -> None:
    """Say of each line whether it is honoured, not needed or refused.

    FILE is YAML, JSON or Volcano's ConfigMap; - is standard input. The exit status is 1 if anything is refused.
    """
    from tephra_daemon.scheduler.framework.arguments import Support
    from tephra_daemon.service.config_file.check import MOST_BYTES, check_config
    from tephra_events.manifests.documents import place_of

    try:
        with click.open_file(str(file), "rb") as opened:
            content = opened.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    findings = check_config(content, place_of(file))
    counts = Counter(finding.support for finding in findings)
    if output == "json":
        write_lines(json.dumps(finding._asdict()) for finding in findings)
    else:
        rows = [(str(found.line or ""), found.support, found.subject, found.note) for found in findings]
        print_table([("LINE", "SUPPORT", "WHAT", "NOTE"), *rows])
        verdict = "Tephra would not load it" if counts[Support.REFUSED] else "Tephra can run it"
        write_lines([f"{', '.join(f'{counts[support]} {support}' for support in Support)}: {verdict}"])
    if counts[Support.REFUSED]:
        raise SystemExit(CHECK_FAILED)


@config.command(epilog="Example: tephra config reference > reference.md")
def reference() -> None:
    """Print every action, plugin, flag and argument, as Markdown."""
    from tephra_daemon.scheduler.config.reference import reference as page

    write_lines(page().splitlines())
