"""The replay commands that make a file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_seeker
from tephra_cli.options import PATH, one_subject, option
from tephra_cli.output import print_answer
from tephra_events.text import counted

if TYPE_CHECKING:
    from tephra_replay.points import HistoryPoint
    from tephra_replay.seeker import HistorySeeker, Span
    from tephra_replay.subjects import AboutJob

_TYPES = click.Choice(["Bind", "Evict", "Reserve", "Release", "Discard", "JobStatus"], case_sensitive=False)


@click.command(epilog="Example: tephra replay export --since -2h --anonymize --out incident.tephra")
@options.source_and_engines
@options.output
@options.span
@option(
    "--anonymize", is_flag=True, help="Replace all names and labels with made-up ones. The decisions stay the same."
)
@option("--out", type=PATH, metavar="ARCHIVE", required=True, help="Write the archive to this file.")
def export(
    since: "HistoryPoint", until: "HistoryPoint", anonymize: bool, out: Path, output: str, **source: Any
) -> None:
    """Copy a part of the log to a self-contained archive.

    It reads ARCHIVE if you give one, and otherwise the log in Redis.
    """
    from tephra_cli.writing import check_destination
    from tephra_replay.anonymize import export_anonymous
    from tephra_replay.export import export as export_plain

    check_destination(out, [source["archive"]], for_archive=True)
    with open_seeker(**source) as seeker:
        span = seeker.span(since, until)
        (export_anonymous if anonymize else export_plain)(seeker, span, out)
    _print_written(span, "archive", out, output)


@click.command(epilog="Example: tephra replay report run.tephra --out report.html")
@options.source_and_engines
@options.output
@options.span
@option("--out", type=PATH, metavar="FILE", required=True, help="Write the HTML report to this file.")
def report(
    archive: Path | None, since: "HistoryPoint", until: "HistoryPoint", out: Path, output: str, **source: Any
) -> None:
    """Write an HTML report with charts and job timelines.

    The report is a single file that works offline. The command reads ARCHIVE if you give one, and otherwise the log in
    Redis.
    """
    from tephra_cli.writing import check_destination, write_text
    from tephra_replay.report import report_page

    check_destination(out, [archive])
    with open_seeker(archive, **source) as seeker:
        span = seeker.span(since, until)
        title = click.format_filename(archive.resolve().name) if archive else f"cluster {source['cluster']}"
        page = report_page(seeker, span, title)
    write_text(out, page)
    _print_written(span, "report", out, output)


@click.command(epilog="Example: tephra replay minimize run.tephra --pod research/sweep-0 --type Evict --out case.yaml")
@options.source_and_engines
@options.output
@option("--decision", metavar="SESSION:INDEX", help="Reproduce the decision that has this session number and index.")
@options.subjects("pod", "job")
@option("--type", "kind", type=_TYPES, help="With --pod or --job, reproduce the last decision of this type.")
@options.at
@options.count("--max-runs", 1, None, "Stop shrinking after N trial runs.", default=2000)
@option("--out", type=PATH, metavar="FILE", help="Write the manifests to this file instead of standard output.")
def minimize(max_runs: int, out: Path | None, output: str, kind: str | None, at: "HistoryPoint", **given: Any) -> None:
    """Find the few objects that reproduce one decision.

    The result is a file of manifests that `tephra schedule` can run. Choose the decision with --decision, --pod or
    --job. The command reads ARCHIVE if you give one, and otherwise the log in Redis.
    """
    from tephra_cli.render.manifests import print_reduction
    from tephra_cli.writing import check_destination
    from tephra_replay import minimize as minimizing

    choice = {name: given.pop(name) for name in ("decision", "pod", "job")}
    one_subject(choice)
    if out:
        check_destination(out, [given["archive"]])
    with open_seeker(**given) as seeker:
        reduction = minimizing.minimize(seeker, _chosen(seeker, choice, kind, at), max_runs)
    print_reduction(reduction, out, output)


def _chosen(seeker: "HistorySeeker", choice: dict[str, str | None], kind: str | None, at: "HistoryPoint") -> "AboutJob":
    from tephra_replay.minimize import by_id, last_about
    from tephra_replay.points import HistoryPoint

    if not choice["decision"]:
        return last_about(seeker, one_subject(choice), seeker.last(at), kind)
    found = re.fullmatch(r"([0-9]{1,18})[:-]([0-9]{1,18})", choice["decision"])
    if not found:
        raise click.BadParameter("write it like 12:0; `story -o json` gives both numbers", param_hint="--decision")
    return by_id(seeker, seeker.last(HistoryPoint(session=int(found[1]), flag="--decision")), int(found[2]))


def _print_written(span: "Span", what: str, out: Path, output: str) -> None:
    count = span.last - span.first + 1
    about = {"sessions": count, what: click.format_filename(out)}
    about |= {"first_session": span.first, "last_session": span.last}
    print_answer(output, about, [f"wrote {counted(count, 'session')} ({span.first} to {span.last}) to {out}"])
