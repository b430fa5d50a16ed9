"""The replay commands that print an answer."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli.commands.replay_source import (
    all_option,
    at_option,
    history_options,
    moment_option,
    newest_change,
    note_lag,
    one_subject,
    opened,
    span_options,
    subject_options,
)
from tephra_cli.options import PATH, option

if TYPE_CHECKING:
    from tephra_replay.moments import Moment

CHECK_FAILED = 1
_MOST_PROCESSES = 8


@click.command(epilog="Example: tephra replay verify run.tephra")
@history_options
@span_options
@option("--strict", is_flag=True, help="Also fail if a session made by another engine version comes out differently.")
@option(
    "--processes",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Work on N stretches at once. Default: a core each, up to 8.",
)
def verify(since: "Moment", until: "Moment", strict: bool, processes: int | None, output: str, **where: Any) -> None:
    """Check the hash chain, decide every session again, and compare."""
    from tephra_cli.output import PipeClosedError
    from tephra_cli.render.parts import show_answer
    from tephra_cli.render.verification import verification_json, verification_lines
    from tephra_replay.forks import cores
    from tephra_replay.verify import verify_tape

    with opened(**where) as seeker:
        report = verify_tape(seeker, since, until, processes=processes or min(cores(), _MOST_PROCESSES))
    if report.unreadable and output != "json":
        raise report.unreadable
    with suppress(PipeClosedError):  # the status must still say that the check failed
        show_answer(output, verification_json(report), verification_lines(report))
    if report.unreadable:
        raise report.unreadable
    if report.failure or (strict and report.other_engine):
        click.get_current_context().exit(CHECK_FAILED)


@click.command(epilog="Example: tephra replay explain run.tephra --job research/sweep --at -2h")
@history_options
@subject_options("pod", "job")
@at_option
@option("--no-suggestions", is_flag=True, help="Do not look for what would let it start, which runs more sessions.")
def explain(pod: str | None, job: str | None, at: "Moment", no_suggestions: bool, output: str, **where: Any) -> None:
    """Say why a pod or job waits, went to its node, or was evicted."""
    from tephra_cli.render.explanation import explanation_parts
    from tephra_cli.render.parts import show_answer
    from tephra_replay import explain as explanation

    subject = one_subject({"pod": pod, "job": job})
    with opened(**where) as seeker:
        newest = newest_change(seeker, at)
        found, position = explanation.explain(seeker, subject, seeker.last(at), suggest=not no_suggestions)
        note_lag(seeker, newest, position)
    show_answer(output, found, explanation_parts(found))


@click.command(epilog="Example: tephra replay story run.tephra --node gpu-1 --since -1h")
@history_options
@subject_options("pod", "job", "node", "queue")
@span_options
@all_option
def story(since: "Moment", until: "Moment", every: bool, output: str, **given: Any) -> None:
    """Show the timeline of a pod, job, node or queue: changes, decisions and their outcomes."""
    from tephra_cli.output import write_lines
    from tephra_cli.render.parts import show_json
    from tephra_cli.render.stories import story_lines
    from tephra_replay import story as stories
    from tephra_replay.subjects import KINDS

    subject = one_subject({kind: given.pop(kind) for kind in KINDS})
    with opened(**given) as seeker:
        lines = stories.story(seeker, subject, seeker.span(since, until))
        if output == "json":
            show_json(seeker.quietly(lines))
        else:
            write_lines(seeker.quietly(story_lines(lines, every=every)))


@click.command(epilog="Example: tephra replay state run.tephra --at 2026-01-31T03:12:00Z --manifests > state.yaml")
@history_options
@at_option
@option("--manifests", is_flag=True, help="Print the objects and the configuration as `tephra schedule` reads them.")
@all_option
def state(at: "Moment", manifests: bool, every: bool, output: str, **where: Any) -> None:
    """Show the nodes, queues and jobs at some moment."""
    from tephra_cli.render.manifests import show_state
    from tephra_cli.render.parts import show_answer
    from tephra_cli.render.states import state_parts
    from tephra_replay.state import state_of

    with opened(**where) as seeker:
        engine = seeker.engine_after(seeker.last(at))
        if manifests:
            show_state(seeker, engine, output)
            return
    found = state_of(engine)
    show_answer(output, found, state_parts(found, every=every))


@click.command(epilog="Example: tephra replay diff run.tephra --since -1h")
@history_options
@moment_option("--since", "One moment: a session number, an RFC 3339 time, or a time ago like -2h. Default: the start.")
@moment_option("--until", "The other. Default: the end.")
@all_option
def diff(since: "Moment", until: "Moment", every: bool, output: str, **where: Any) -> None:
    """Compare the states at two moments."""
    from tephra_cli.render.parts import show_answer
    from tephra_cli.render.states import diff_parts
    from tephra_replay import state as states

    with opened(**where) as seeker:
        found = states.diff(seeker, seeker.last_or_start(since), seeker.last(until))
    show_answer(output, found, diff_parts(found, every=every))


@click.command("what-if", epilog="Example: tephra replay what-if run.tephra --config binpack.yaml")
@history_options
@option("--config", type=PATH, metavar="FILE", required=True, help="The configuration to try.")
@span_options
@all_option
def what_if(config: Path, since: "Moment", until: "Moment", every: bool, output: str, **where: Any) -> None:
    """Say which recorded decisions another configuration would have changed.

    Each session starts from the state that was recorded before it, and its other decisions are not carried forward.
    """
    from tephra_cli.render.comparison import comparison_parts
    from tephra_cli.render.parts import show_answer
    from tephra_daemon.service.config_file.read import read_config
    from tephra_replay import whatif

    document = read_config(config).document
    with opened(**where) as seeker:
        found = whatif.what_if(seeker, seeker.span(since, until), document)
    show_answer(output, found, comparison_parts(found, every=every))
