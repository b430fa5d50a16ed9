"""Where Tephra would have differed from the scheduler that it watched. It reads only the log."""

from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_events.encoding.codec import readable_change
from tephra_events.encoding.history import History
from tephra_events.errors import InputError
from tephra_events.model.changes import Put, Withdrawn
from tephra_events.model.decisions import SessionClosed
from tephra_events.model.objects import Pod
from tephra_replay.other_plugins import other_plugins
from tephra_replay.seeker import close_as_recorded
from tephra_replay.trial.evictions import Evictions, Preemption, ProposedEviction, StartByEviction
from tephra_replay.trial.starts import EarlierStart, HeldBack, Starts


class Report(Struct):
    """The answer of `bridge report`."""

    from_us: int
    to_us: int
    sessions: int
    started_alike: int
    started_sooner: list[EarlierStart]
    held_back: list[HeldBack]
    evicted_by_other: int
    evictions_avoided: int
    preemptions: list[Preemption]
    evicted_only_by_tephra: list[ProposedEviction]
    starts_by_eviction: list[StartByEviction]
    evictions_added: int
    evicted_for_held_back: int
    evicted_without_start: int


def report(history: History, margin_us: int) -> Report:
    """A job that both would start within `margin_us` of each other counts as started alike."""
    engine = Engine(history.checkpoint())
    starts, evictions = Starts(engine, margin_us), Evictions(engine)
    observing, times_us = False, []
    for session in history.sessions():
        for entry in session.changes:
            match readable_change(entry):
                case Withdrawn() as withdrawn:
                    observing = withdrawn.observing
                case Put(object=Pod() as pod) if observing:
                    starts.note_pod(pod, entry.time_us, evictions.note_pod(pod, entry.time_us))
            engine.fold(entry)
        decisions = close_as_recorded(engine, session)
        if observing:
            _refuse_missing_plugins(engine, session.closed)
            times_us.append(decisions[-1].time_us)
            starts.note_session(decisions)
            evictions.note_session(decisions)
    if not engine.position.session:
        raise InputError("the log has no sessions: is `tephra run` serving this --cluster?")
    if not times_us:
        raise InputError("the log has no session of a trial: run `tephra bridge` without --act")
    by_eviction = evictions.starts()
    return Report(
        from_us=times_us[0],
        to_us=times_us[-1],
        sessions=len(times_us),
        started_alike=starts.alike,
        started_sooner=sorted([*starts.sooner, *starts.proposed.values()], key=lambda job: (job.tephra_us, job.job)),
        held_back=starts.held_back,
        evicted_by_other=sum(len(p.other) for p in evictions.preemptions),
        evictions_avoided=sum(start.avoided for start in by_eviction),
        preemptions=evictions.preemptions,
        evicted_only_by_tephra=evictions.only_by_tephra(),
        starts_by_eviction=by_eviction,
        evictions_added=sum(start.added for start in by_eviction),
        evicted_for_held_back=sum(len(start.other) for start in by_eviction if start.not_started_by_tephra),
        evicted_without_start=evictions.without_start(),
    )


def _refuse_missing_plugins(engine: Engine, closed: SessionClosed) -> None:
    """The report asks the engine what it would do, and without a plugin that is nothing."""
    for other in other_plugins(engine, closed):
        if other.here is None:
            raise InputError(f"the trial cannot be evaluated: {other}; {other.advice}")
