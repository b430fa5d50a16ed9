"""The replay commands that print an answer."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_seeker
from tephra_cli.exit_codes import CHECK_FAILED
from tephra_cli.options import PATH, one_subject, option
from tephra_cli.output import PipeClosedError, print_answer, print_json, write_lines
from tephra_cli.progress import Progress

if TYPE_CHECKING:
    from tephra_replay.points import HistoryPoint

_MOST_PROCESSES = 8


@click.command(epilog="Example: tephra replay verify run.tephra")
@options.source_and_engines
@options.output
@options.span
@option(
    "--strict",
    is_flag=True,
    help="Also fail if a session cannot be checked. Without --engine, this release replays every session, which shows "
    "whether an upgrade would change any decision.",
)
@options.count(
    "--processes", 1, 256, "Check N parts of the log in parallel. The default is one for each CPU core, up to 8."
)
def verify(
    since: "HistoryPoint", until: "HistoryPoint", strict: bool, processes: int | None, output: str, **source: Any
) -> None:
    """Check that the log is intact and reproducible.

    It checks the hash chain, runs every session again, and compares the decisions with the recorded ones. It reads
    ARCHIVE if you give one, and otherwise the log in Redis.
    """
    from tephra_cli.render.verification import verification_json, verification_lines
    from tephra_replay.forks import cores
    from tephra_replay.verify import verify_span

    # Alone, --strict is the gate before an upgrade: would this engine have made the same decisions?
    with open_seeker(kept_releases=not strict or bool(source["engines"]), **source) as seeker:
        report = verify_span(seeker, since, until, processes=processes or min(cores(), _MOST_PROCESSES))
    if report.unreadable and output != "json":
        raise report.unreadable
    with suppress(PipeClosedError):  # the status must still say that the check failed
        print_answer(output, verification_json(report), verification_lines(report, seeker.releases, strict=strict))
    if report.unreadable:
        raise report.unreadable
    if report.failure or (strict and report.unchecked):
        raise SystemExit(CHECK_FAILED)


@click.command(epilog="Example: tephra replay story run.tephra --node gpu-1 --since -1h")
@options.source_and_engines
@options.output
@options.subjects("pod", "job", "node", "queue")
@options.span
@options.show_all
def story(since: "HistoryPoint", until: "HistoryPoint", show_all: bool, output: str, **given: Any) -> None:
    """Show the timeline of a pod, job, node or queue.

    It lists the changes, the decisions and their outcomes. It reads ARCHIVE if you give one, and otherwise the log in
    Redis.
    """
    from tephra_cli.render.timeline import timeline_lines
    from tephra_replay.subject_timeline import subject_timeline
    from tephra_replay.subjects import KINDS

    subject = one_subject({kind: given.pop(kind) for kind in KINDS})
    progress = Progress()
    with open_seeker(progress=progress, **given) as seeker:
        rows = subject_timeline(seeker, subject, seeker.span(since, until))
        if output == "json":
            print_json(progress.cleared_for(rows))
        else:
            write_lines(progress.cleared_for(timeline_lines(rows, show_all=show_all)))


@click.command(epilog="Example: tephra replay state run.tephra --at 2026-01-31T03:12:00Z --manifests > state.yaml")
@options.source_and_engines
@options.output
@options.at
@option(
    "--manifests",
    is_flag=True,
    help="Print the objects and the configuration as manifests that `tephra schedule` can read.",
)
@options.show_all
def state(at: "HistoryPoint", manifests: bool, show_all: bool, output: str, **source: Any) -> None:
    """Show the nodes, queues and jobs at one moment.

    It reads ARCHIVE if you give one, and otherwise the log in Redis.
    """
    from tephra_cli.render.manifests import print_state
    from tephra_cli.render.states import state_parts
    from tephra_replay.state import state_of

    progress = Progress()
    with open_seeker(progress=progress, **source) as seeker:
        engine = seeker.engine_after(seeker.last(at))
        if manifests:
            print_state(seeker, engine, output, progress)
            return
        found = state_of(seeker, engine)
    print_answer(output, found, state_parts(found, show_all=show_all))


@click.command(epilog="Example: tephra replay diff run.tephra --since -1h")
@options.source_and_engines
@options.output
@options.point(
    "--since",
    "Compare from this point: a session number, an RFC 3339 time, or a time ago such as -2h. "
    "The default is the start of the log.",
)
@options.point("--until", "Compare with this session or time. The default is the end of the log.")
@options.show_all
def diff(since: "HistoryPoint", until: "HistoryPoint", show_all: bool, output: str, **source: Any) -> None:
    """Compare the cluster's state at two moments.

    It reads ARCHIVE if you give one, and otherwise the log in Redis.
    """
    from tephra_cli.render.states import diff_parts
    from tephra_replay import state as states

    with open_seeker(**source) as seeker:
        found = states.diff(seeker, seeker.last_or_start(since), seeker.last(until))
    print_answer(output, found, diff_parts(found, show_all=show_all))


@click.command("what-if", epilog="Example: tephra replay what-if run.tephra --config binpack.yaml")
@options.source_and_engines
@options.output
@option("--config", type=PATH, metavar="FILE", required=True, help="Try this scheduler configuration.")
@options.span
@options.show_all
def what_if(
    config: Path, since: "HistoryPoint", until: "HistoryPoint", show_all: bool, output: str, **source: Any
) -> None:
    """Show what another configuration would have decided.

    Each session starts from its recorded state. A decision that differs is not carried forward into later sessions. The
    command reads ARCHIVE if you give one, and otherwise the log in Redis.
    """
    from tephra_cli.render.comparison import comparison_parts
    from tephra_daemon.service.config_file.read import read_config
    from tephra_replay import whatif

    document = read_config(config).document
    with open_seeker(**source) as seeker:
        found = whatif.what_if(seeker, seeker.span(since, until), document)
    print_answer(output, found, comparison_parts(found, show_all=show_all))
