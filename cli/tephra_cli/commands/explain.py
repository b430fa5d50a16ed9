"""tephra explain, which is also tephra replay explain"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import newest_change, note_lag, open_seeker
from tephra_cli.options import one_subject, option
from tephra_cli.output import print_json
from tephra_cli.progress import Progress

if TYPE_CHECKING:
    from tephra_events.model.checkpoint import Position
    from tephra_replay.explain.answer import Answer
    from tephra_replay.points import HistoryPoint
    from tephra_replay.seeker import HistorySeeker, Moment
    from tephra_replay.subjects import Subject

_EXAMPLES = """\b
Examples:
  tephra explain --job research/sweep --at 03:12
  tephra replay explain run.tephra --queue research
  tephra explain --node gpu-1 --drain
"""


@click.command(epilog=_EXAMPLES)
@options.source_and_engines
@options.output
@options.subjects("pod", "job", "node", "queue")
@options.at
@option("--drain", is_flag=True, help="With --node, predict what draining the node would do. The node is not drained.")
@option(
    "--no-suggestions",
    is_flag=True,
    help="Do not search for changes that would let the job start. The search runs trial sessions, so this is quicker.",
)
@option("--all", "show_all", is_flag=True, help="Print all the details instead of one screen.")
def explain(at: "HistoryPoint", drain: bool, no_suggestions: bool, show_all: bool, output: str, **given: Any) -> None:
    """Explain the state of a pod, job, node or queue.

    For a waiting pod or job, it says why it waits, when it may start and what would let it start. Otherwise it says why
    a pod was placed on its node, or why it was evicted.

    It reads ARCHIVE, which is an archive file or a folder of archive segments. Without ARCHIVE, it reads the log in
    Redis. `tephra explain` and `tephra replay explain` are the same command.
    """
    from tephra_replay.subjects import KINDS

    subject, progress = one_subject({kind: given.pop(kind) for kind in KINDS}), Progress()
    if drain and subject.kind != "node":
        raise click.UsageError("--drain needs --node")
    with open_seeker(progress=progress, **given) as seeker:
        newest = newest_change(seeker, at)
        found, position, show = _answer(seeker, subject, seeker.moment(at), drain, not no_suggestions)
        note_lag(seeker, newest, position)
        progress.clear()
        if output == "json":
            print_json([found])
        else:
            show(show_all=show_all)


def _answer(
    seeker: "HistorySeeker", subject: "Subject", moment: "Moment", drain: bool, suggest: bool
) -> tuple["Answer", "Position", Callable[..., None]]:
    from tephra_cli.render.explanation import print_explanation
    from tephra_cli.render.nodes_and_queues import print_node, print_queue
    from tephra_replay.explain.jobs import explain_job
    from tephra_replay.explain.nodes import explain_node
    from tephra_replay.explain.queues import explain_queue

    if subject.kind == "node":
        node, position = explain_node(seeker, subject.key, moment, draining=drain)
        return node, position, partial(print_node, node)
    if subject.kind == "queue":
        queue, position = explain_queue(seeker, subject.key, moment)
        return queue, position, partial(print_queue, queue)
    job, position = explain_job(seeker, subject, moment, suggest=suggest)
    return job, position, partial(print_explanation, job)
