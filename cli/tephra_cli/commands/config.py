"""tephra config"""

import json
from collections import Counter
from pathlib import Path

import click

from tephra_cli import options
from tephra_cli.exit_codes import CHECK_FAILED
from tephra_cli.options import PATH
from tephra_cli.output import print_table, write_lines


@click.group()
def config() -> None:
    """Check a scheduler configuration, or list its options."""


@config.command(epilog="Example: tephra config check scheduler.yaml")
@click.argument("file", type=PATH)
@options.output
def check(file: Path, output: str) -> None:
    """Report whether Tephra supports each line of a configuration.

    Each line is honoured, not needed or refused. The exit status is 1 if any line is refused.

    FILE is the configuration as YAML or JSON, Volcano's ConfigMap, or a whole installer that contains the ConfigMap.
    Use `-` for standard input.
    """
    from tephra_daemon.scheduler.framework.arguments import Support
    from tephra_daemon.service.config_file.check import check_config
    from tephra_events.manifests.documents import place_of, read_content

    findings = check_config(read_content(file), place_of(file)).findings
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
