"""The verdict on a pod or job: what happened and why, and then what to do."""

from collections import Counter

from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.describe import briefly
from tephra_events.model.reasons import Reason
from tephra_events.text import counted
from tephra_replay.explain.advice import advice
from tephra_replay.explain.answer import Explanation
from tephra_replay.explain.claim_advice import OUT_OF_STEPS
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.node_states import HAPPENED
from tephra_replay.explain.outcomes import EvictionOutcome
from tephra_replay.explain.placement import BASIS_TEXTS
from tephra_replay.formatting import clock, duration, some
from tephra_replay.views import PodView

_POD_STATES = {"Reserved": "is pipelined to {}", "Evicted": "is being evicted from {}"}


def verdict(found: Explanation) -> list[str]:
    return [f"{_what_happened(found)}.", *filter(None, [advice(found) or _just_after(found) or _protection(found)])]


def outcome_text(one: EvictionOutcome, known_at: str = "") -> str:
    """What had become of the preemptor by the time `known_at`, as words that follow its name."""
    lost = f", after it had lost the freed capacity ({one.released})" if one.released else ""
    if one.started_us is not None:
        return f"started {duration(one.started_us - one.time_us)} later{lost}"
    if one.outcome == "waiting":
        waits = f"had not started by {known_at}" if known_at else "has not started yet"
        return f"{waits}{f', and lost the freed capacity ({one.released})' if one.released else ''}"
    return "was deleted before it started" if one.outcome == "deleted" else ""


def pod_state_text(pod: PodView) -> str:
    """The pod's state and node, as words that follow its name."""
    return _POD_STATES.get(pod.state, f"is {pod.state} on {{}}").format(pod.node) if pod.node else f"is {pod.state}"


def _protection(found: Explanation) -> str:
    until_us = found.protected_until_us
    return f"Its minimum run time protects it until {clock(until_us, found.asked_us)}." if until_us else ""


def _just_after(found: Explanation) -> str:
    """Whoever asks about a job that was healthy at 03:12 is likely to mean what came next."""
    return "".join(f"Shortly after, at {clock(e.time_us, found.asked_us)}, {e.text}." for e in found.afterwards[:1])


def _what_happened(found: Explanation) -> str:
    waits = briefly(why.reason, why.message, why.details) if (why := found.waiting) else ""
    if why and why.reason == Reason.NEVER_FITS and OUT_OF_STEPS in found.advice_on_claims:
        waits = "Tephra found no way to fit it, even on the empty cluster"
    if found.cause == "lost-node":
        return _loss(found) + _aftermath(found, waits)
    if found.cause == "eviction" and found.eviction:
        evicted = _eviction(found, found.eviction.decision)
        return f"{evicted}. The job is now waiting: {waits}" if waits else evicted + _grounds(found.eviction)
    if waits and (since_us := found.waiting_since_us):
        return f"{found.name} has been waiting since {clock(since_us, found.asked_us)}{_unplaced_part(found)}: {waits}"
    return f"{found.name} is waiting{_unplaced_part(found)}: {waits}" if waits else _standing(found)


def _unplaced_part(found: Explanation) -> str:
    """Empty unless the question is about a job that has some of its pods on nodes."""
    pods = Counter(found.job.pods if found.job and found.kind == "job" else {})
    waiting, placed = pods["Pending"] + pods["Reserved"], pods["Binding"] + pods["Running"]
    return f" to place {waiting} of its {pods.total()} pods" if waiting and placed else ""


def _loss(found: Explanation) -> str:
    lost, job = found.lost_nodes, found.job.name if found.job else found.name
    own = next((one for one in lost if found.name in one.pods), None)
    first, names = own or lost[0], [own.node] if own else [one.node for one in lost]
    nodes = f"Node {first.node} {HAPPENED[first.state]}" if len(names) == 1 else f"Nodes {some(names, 2)} were lost"
    pods = found.name if own else counted(sum(len(one.pods) for one in lost), "pod")
    if own and found.pod and found.pod.node != own.node:
        pods = f"the earlier {found.name}"
    if first.pods_remain:
        effect = f" while running {pods}" if own else f" while running {pods} of {job}"
    else:
        effect = f", and {pods} was lost with it" if own else f", and {job} lost {pods}"
    return f"{nodes} at {clock(first.time_us, found.asked_us)}{effect}"


def _aftermath(found: Explanation, waits: str) -> str:
    last = found.evictions[-1] if found.evictions else None
    if last and last.for_job is None and last.time_us >= found.lost_nodes[0].time_us:
        return f". The rest of the gang was evicted at {clock(last.time_us, found.asked_us)}"
    return f". The job is now waiting: {waits}" if waits and not found.lost_nodes[-1].pods_remain else ""


def _eviction(found: Explanation, evict: Evict) -> str:
    at, whom = f"at {clock(evict.time_us, found.asked_us)}", f" for {evict.for_job}" if evict.for_job else ""
    if found.kind == "job":
        together = [one for one in found.evictions if one.session == evict.session]
        pods, nodes = sum(len(one.pods) for one in together), [node for one in together for node in one.destinations]
        what = f"moved to {some(nodes, 2)}" if nodes else "evicted"
        return f"{found.name} had {counted(pods, 'pod')} {what} {at}{whom}"
    is_earlier = found.pod is not None and found.pod.uid != evict.pod_uid
    what = f"moved from {evict.node} to {evict.destination}" if evict.destination else "evicted"
    return f"{'The earlier ' * is_earlier}{found.name} was {what} {at}{whom}"


def _grounds(eviction: Eviction) -> str:
    """The end of the sentence about the eviction."""
    evict, grounds = eviction.decision, eviction.decision.grounds
    if eviction.shifts:
        return ", because past usage had changed the queues' deserved shares"
    if evict.for_job is None and grounds.pods_needed:
        return ", because its gang stayed below minMember for too long"
    if evict.for_job is None:
        return f": {evict.message or evict.cause}"
    if evict.destination:
        return ", because the free capacity was too fragmented for that job"
    if grounds.allocated:
        return f", because queue {evict.queue} was using more than its deserved share"
    if grounds.share is not None:
        return ", which had a smaller share of the cluster"
    return ", which had a higher priority" if eviction.was_outranked else f", under the rule `{evict.rule}`"


def _standing(found: Explanation) -> str:
    placement = found.placement
    if pod := found.pod:
        why = f": {BASIS_TEXTS[placement.basis]}" if placement and placement.decision.node == pod.node else ""
        return f"{pod.name} {pod_state_text(pod)}{why}"
    if job := found.job:
        return f"{job.name} is {job.phase}, and none of its pods is waiting"
    binds = [d for d in found.history if isinstance(d, Bind)]
    ran = f". It was last bound at {clock(binds[-1].time_us, found.asked_us)}" if binds else ""
    return f"{found.name} has been deleted{ran}"
