"""The state of a pod or job after some session, and the reasons for it."""

from functools import partial

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.cache.model import BOUND, Job, Task
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.plugins.min_run_time import MinRunTime
from tephra_daemon.scheduler.session.eligibility import task_blocker
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import Evict, PodDecision
from tephra_events.model.reasons import NO_DETAILS, Reason
from tephra_replay.delegation import note_missing
from tephra_replay.explain import past as history
from tephra_replay.explain.afterwards import afterwards
from tephra_replay.explain.answer import Explanation
from tephra_replay.explain.as_made import ONLY_FACTS, limit_to_recorded_facts, sensible, their_explanation, trace_wait
from tephra_replay.explain.fairness import fairness
from tephra_replay.explain.lost_nodes import lost_nodes
from tephra_replay.explain.moves import defragmenting, moves_in_the_way, with_time_of_moves
from tephra_replay.explain.node_states import DOWN, state_of
from tephra_replay.explain.outcomes import MOST_FOLLOWED, outcome_of
from tephra_replay.explain.outlook import outlook
from tephra_replay.explain.remedies import remedies
from tephra_replay.explain.verdict import verdict
from tephra_replay.explain.waiting import Why, is_waiting
from tephra_replay.forks import ForkedCall
from tephra_replay.other_plugins import other_plugins
from tephra_replay.releases import Maker
from tephra_replay.seeker import HistorySeeker, Moment, close_as_recorded
from tephra_replay.subjects import AboutJob, Subject
from tephra_replay.views import job_view, pod_view
from tephra_replay.workloads import resolved

MOST_HISTORY = 50
_ONLY_TIME_HELPS = (Reason.RESERVED, Reason.BACKOFF)


def explain_job(
    seeker: HistorySeeker, subject: Subject, moment: Moment, *, suggest: bool = True
) -> tuple[Explanation, Position]:
    """The subject may be a pod too."""
    number = moment.session
    engine, recorded = seeker.engine_before(number)
    cluster, closed, maker = engine.cluster, recorded.closed, Maker.of(recorded.closed)
    subject, moment = resolved(subject, seeker, cluster, number), Moment(number, max(moment.time_us, closed.time_us))
    found = Explanation(
        kind=subject.kind,
        name=subject.key,
        session=number,
        time_us=closed.time_us,
        asked_us=moment.time_us,
        made_by=maker,
    )
    job, task = subject.job_and_task(cluster)
    with ForkedCall(lambda: history.look_back(seeker.silent(), subject, number, job, task)) as looking:
        may_wait = job and is_waiting(task) and (job.pending or job.reserved or job.gap() or job.phase != "Running")
        theirs = their_explanation(seeker, maker, subject, number, suggest=suggest) if may_wait else None
        limit_to_recorded_facts(seeker, found, theirs.other_plugins if theirs else other_plugins(engine, closed))
        is_ours = theirs is None and maker.has_this_engine and not found.other_plugins
        if job and may_wait and is_ours:
            trace_wait(engine, recorded, found, job, task)
        close_as_recorded(engine, recorded)
        found.pod, found.job = pod_view(task) if task else None, job_view(job) if job else None
        if job and theirs:
            _adopt(found, theirs, engine, job)
        elif job and is_ours:
            _look_ahead(seeker, engine, found, moment, suggest=suggest)
        seeker.show_progress(lambda: "searching the earlier sessions")
        past = looking.result()
    seeker.notes += past.notes
    if not (task or job or past.decisions):
        raise subject.not_found(seeker, cluster, number, f"up to session {number}")
    if not (maker.has_this_engine or theirs or (seeker.releases.find(maker) and not may_wait)):
        found.recorded_only = True
        note_missing(seeker, maker, "the sessions in question", ONLY_FACTS)
    if job:
        _use_recorded_reason(found, past, job, task)
        found.waiting_since_us = history.waiting_since_us(seeker, past, job) if found.waiting else None
    _add_past(seeker, engine, found, past, moment)
    found.verdict = verdict(found)
    return found, engine.position


def _adopt(found: Explanation, theirs: Explanation, engine: Engine, job: Job) -> None:
    found.waiting, found.attempts, found.situation = theirs.waiting, theirs.attempts, theirs.situation
    found.outlook, found.reason_recorded_us = theirs.outlook, theirs.reason_recorded_us
    found.deadline_us, found.deadline_after_us = theirs.deadline_us, theirs.deadline_after_us
    found.fairness, found.protected_until_us = theirs.fairness, theirs.protected_until_us
    found.defragmenting, found.held_destinations = theirs.defragmenting, theirs.held_destinations
    found.remedies = theirs.remedies and sensible(theirs.remedies, engine, job)


def _look_ahead(seeker: HistorySeeker, engine: Engine, found: Explanation, moment: Moment, *, suggest: bool) -> None:
    job, task = Subject(found.kind, found.name).job_and_task(engine.cluster)
    assert job
    session = engine.survey()
    _add_policies(found, session, job)
    if session.policy.binds_whole:
        _add_deadline(found, engine.cluster, job)
    found.defragmenting = found.defragmenting and with_time_of_moves(found.defragmenting, engine, job)
    if why := found.waiting:
        found.outlook = outlook(engine, job, why, moment.time_us, seeker.patience if suggest else None)
        if suggest and why.reason not in _ONLY_TIME_HELPS:
            found.remedies = remedies(engine, job, task, why, found.attempts, seeker)


def _add_policies(found: Explanation, session: Session, job: Job) -> None:
    plugin, running = session.policy.config.min_run_time, next((t for t in job.tasks if t.status is BOUND), None)
    until_us = plugin.protects_until_us(running) if running and isinstance(plugin, MinRunTime) else None
    found.protected_until_us = until_us if until_us and until_us > found.asked_us else None
    if why := found.waiting:
        found.fairness = fairness(session, job, found.asked_us)
        found.defragmenting = defragmenting(session, job, why, found.attempts, found.situation)
        found.held_destinations = moves_in_the_way(session, job, why)


def _add_deadline(found: Explanation, cluster: Cluster, job: Job) -> None:
    gangs = ShortGangs.of(cluster)
    stranded = sum(bool(t.status is BOUND and t.node and state_of(t.node.spec) in DOWN) for t in job.tasks)
    if gangs.is_short(job):
        found.deadline_us = gangs.deadline_us(job)
    elif stranded and 0 < job.ready_count - stranded < job.min_member:
        found.deadline_after_us = cluster.settings.short_gang_timeout_us


def _use_recorded_reason(found: Explanation, past: history.Past, job: Job, task: Task | None) -> None:
    """The reason is the recorded one. A session that is run again may add fresh numbers, or a reason of the pod's."""
    own = task_blocker(task, found.time_us) if task else None
    if found.waiting and found.waiting.reason in (job.reason, own and own.reason):
        return
    status = next((status for status in past.statuses[-1:] if status.reason == job.reason), None)
    message, details = (status.message, status.details) if status else ("", NO_DETAILS)
    found.waiting = Why(job.reason, message, details) if job.reason and is_waiting(task) else None
    found.reason_recorded_us = status.time_us if status and found.waiting else None
    if found.waiting is None:
        found.attempts, found.situation, found.remedies, found.outlook = [], None, None, None
        found.fairness, found.defragmenting, found.held_destinations = None, None, []


def _add_past(seeker: HistorySeeker, engine: Engine, found: Explanation, past: history.Past, moment: Moment) -> None:
    cluster, number = engine.cluster, moment.session
    found.history, found.history_omitted = past.decisions[-MOST_HISTORY:], len(past.decisions[:-MOST_HISTORY])
    found.refusals, found.eviction, found.placement = past.refusals[-MOST_HISTORY:], past.eviction, past.placement
    found.times_evicted = len(past.evictions)
    found.evictions = [outcome_of(seeker, cluster, together, number) for together in past.evictions[-MOST_FOLLOWED:]]
    if found.kind == "pod":
        found.namesakes = history.namesakes(past.decisions, found.name, cluster.tasks.get(found.name))
    if past.job:
        found.lost_nodes = lost_nodes(seeker, cluster, past.job, past.of_job, number, moment.time_us)
        job = cluster.jobs.get(past.job)
        nodes = {task.node.name: state_of(task.node.spec) for task in (job.tasks if job else ()) if task.node}
        found.afterwards = afterwards(seeker, moment, past.job, partial(_concerns, found, past.job), nodes)
    found.cause = history.cause_of(found, past)


def _concerns(found: Explanation, job: str, decision: AboutJob) -> bool:
    if found.kind == "pod" and isinstance(decision, PodDecision):
        return decision.pod == found.name
    return decision.job == job or (isinstance(decision, Evict) and decision.for_job == job)
