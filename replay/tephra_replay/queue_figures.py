"""What the queues deserved at a past moment. That is a scheduling rule, so the engine of that time must say it."""

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.queue_shares import borrowed_of
from tephra_replay.delegation import ask, note_missing
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.views import QueueView, queue_views


class _TheirState(Struct):
    """The part of what `state -o json` prints that is not a recorded fact."""

    queues: list[QueueView]


def queues_after(seeker: HistorySeeker, engine: Engine) -> dict[str, QueueView]:
    """By name, in order. Without the release that made the session, no queue has a deserved or a share."""
    views, number = queue_views(engine.survey()), engine.position.session
    maker = seeker.maker(number)
    if maker.has_this_engine:
        return views
    is_in_history = number > seeker.starts[0].session
    theirs = (
        ask(seeker, maker, Span(number, number), ["state", f"--at={number}"], _TheirState) if is_in_history else None
    )
    if theirs is None and is_in_history:
        note_missing(seeker, maker, f"session {number}", "the queues' deserved shares are left out")
    known = {queue.name: queue for queue in (theirs.queues if theirs else ())}
    return {name: _with_share(view, known.get(name)) for name, view in views.items()}


def _with_share(view: QueueView, theirs: QueueView | None) -> QueueView:
    if theirs is None:
        return replace(view, deserved={}, share=None, borrowed={})
    borrowed = borrowed_of(theirs.allocated, theirs.deserved) if theirs.deserved or view.borrowed else {}
    return replace(view, allocated=theirs.allocated, deserved=theirs.deserved, share=theirs.share, borrowed=borrowed)
