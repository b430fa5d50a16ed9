"""How past usage has changed a job's place in its queue, and whether it caused a reclaim."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.scheduler.plugins.queues.fairshare import FairShare
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.service.queue_uses import QueueUse, queue_uses
from tephra_events.model.decisions import Evict
from tephra_replay.explain.trace import Trace
from tephra_replay.lines import line_of
from tephra_replay.past_use import NamespaceUse, fair_share_of, namespace_uses, without_shift
from tephra_replay.seeker import stamp_of

_MOST_AHEAD = 8


class NamespaceAhead(Struct, frozen=True):
    """A namespace with jobs that are ahead of a job only because of fairshare."""

    namespace: str
    hours: float
    jobs: int
    first: str


class Fairness(Struct, frozen=True):
    """The use of a waiting job's namespace, and its place in its queue with and without fairshare."""

    use: NamespaceUse
    place: int
    place_without: int
    ahead: list[NamespaceAhead]


def fairness(session: Session, job: Job, now_us: int) -> Fairness | None:
    """None unless it waits for its turn in a queue that fairshare orders."""
    plugin = fair_share_of(session)
    if not (plugin and job.queue and (tenant := plugin.tenant_of(job))):
        return None
    if job not in (line := line_of(session, job.queue)):
        return None
    plain = _line_without(session, job.queue, plugin)
    uses = {use.namespace: use for use in namespace_uses(session, now_us) if use.queue == tenant[0]}
    place, place_without = line.index(job), plain.index(job)
    ahead_anyway = set(plain[:place_without])
    passed = [(other.key.partition("/")[0], other.key) for other in line[:place] if other not in ahead_anyway]
    counts, firsts = Counter(namespace for namespace, _ in passed), dict(reversed(passed))
    ahead = [NamespaceAhead(name, uses[name].hours, count, firsts[name]) for name, count in counts.items()]
    return Fairness(uses[tenant[1]], place + 1, place_without + 1, ahead[:_MOST_AHEAD])


def _line_without(session: Session, queue: QueueState, plugin: FairShare) -> list[Job]:
    policy, orderers = session.policy, session.policy.job_orderers
    policy.job_orderers = [one for one in orderers if one is not plugin]
    try:
        return line_of(session, queue)
    finally:
        policy.job_orderers = orderers


def shifts_behind(trace: Trace, evict: Evict) -> list[QueueUse]:
    """The pod's queue and the preemptor's, if the session spares the pod when run without the shift. Rewinds it."""
    session, engine = trace.session, trace.engine
    settings, preemptor = session.cluster.settings.fair_share, session.cluster.jobs.get(evict.for_job or "")
    if not (settings and settings.queue_shift and evict.grounds.allocated and preemptor and preemptor.queue):
        return []
    trace.rewind(0)
    uses = {use.queue: use for use in queue_uses(session, session.now_us)}

    def plain_session() -> dict[str, float | None] | None:
        draft = engine.decide(stamp_of(trace.closed))
        if any(isinstance(made, Evict) and made.pod == evict.pod for made in draft.decisions):
            return None
        draft.undo()
        return {use.queue: use.deserved for use in queue_uses(draft.session, session.now_us)}

    plain = without_shift(engine, plain_session)
    return [replace(uses[name], unshifted=plain[name]) for name in (evict.queue, preemptor.queue.name)] if plain else []
