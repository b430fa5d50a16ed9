"""The verdict on a pod or job: a sentence on what happened and why, and one on what to do."""

import re

from tephra_events.manifests.annotations import MOVABLE
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.describe import briefly
from tephra_events.model.quantity import format_amounts, format_quantity
from tephra_events.model.reasons import Details, Reason
from tephra_events.text import counted
from tephra_replay.dra_text import ALL_NODES
from tephra_replay.explain.answer import Explanation
from tephra_replay.explain.claim_slips import OUT_OF_STEPS
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.node_states import HAPPENED
from tephra_replay.explain.outcomes import EvictionOutcome
from tephra_replay.explain.policy_advice import advice_in_place_of_remedies, advice_on_moves
from tephra_replay.explain.waiting import Why
from tephra_replay.formatting import clock, duration, some

_WITHOUT_TRIALS: dict[str, str] = {
    Reason.GROUP_MISSING: "Create the PodGroup, or check the controller that should.",
    Reason.NOT_ENOUGH_PODS: "Check why its controller has not made the missing pods.",
    Reason.VOLUME_UNREADY: "Check its PersistentVolumeClaims.",
    Reason.BACKOFF: "Check why the bind was refused; Tephra tries again by itself.",
}
_FOR_UNREADY_CLAIM = {
    "the selector": "Mend the selector.",
    "names the DeviceClass": "Install the driver that has that DeviceClass, or correct the name.",
    "does not exist": "Create it, or correct the name in the pod's spec.resourceClaims.",
    "no claim has been made": "If none comes, check kube-controller-manager and the ResourceQuotas.",
    "is being deleted": "Create the claim again once it has gone.",
    "does not own it": "Delete the pod, so that the next one gets a claim of its own.",
    "asks for more than": "Ask for fewer devices, or divide them among claims.",
}
"""By the first of these words that the reason's subject has."""
_NODE_SIZE = re.compile(r"(`[^`]*`)| \([^()]*\)")  # a quoted selector keeps its parentheses
_PLACED_BY = {
    "score": "that node had the highest score",
    "tie": "that node was first of those with the highest score",
    "only": "no other node had room and passed every rule",
    "eviction": "pods were evicted there for it",
    "nominated": "it was nominated for that node",
    "job": "its job as a whole needed it there",
}


def verdict(found: Explanation) -> list[str]:
    to_do = " ".join(filter(None, (_deadline(found), _pinned_cpus(found), _to_do(found))))
    to_do = to_do or _just_after(found) or _protection(found)
    return [f"{_what_happened(found)}.", *filter(None, [to_do])]


def outcome_text(one: EvictionOutcome) -> str:
    """What became of the job that an eviction served."""
    lost = f", having lost the reservation ({one.released})" if one.released else ""
    if one.started_us is not None:
        return f"started {duration(one.started_us - one.time_us)} later{lost}"
    return {"waiting": f"has not started yet{lost}", "deleted": "was deleted before it started"}.get(
        one.outcome or "", ""
    )


def _protection(found: Explanation) -> str:
    until_us = found.protected_until_us
    return f"Its minimum run time protects it until {clock(until_us, found.asked_us)}." if until_us else ""


def _just_after(found: Explanation) -> str:
    """Whoever asks about a job that was well at 03:12 is likely to mean what came next."""
    return "".join(f"Just after, at {clock(e.time_us, found.asked_us)}: {e.text}." for e in found.afterwards[:1])


def _what_happened(found: Explanation) -> str:
    waits = briefly(why.reason, why.message, why.details) if (why := found.waiting) else ""
    if why and why.reason == Reason.NEVER_FITS and OUT_OF_STEPS in _claims_slip(found):
        waits = "no way was found to fit it, even on the empty cluster"
    if found.cause == "lost-node":
        return _loss(found) + _aftermath(found, waits)
    if found.cause == "eviction" and found.eviction:
        evict = found.eviction.decision
        grounds = "past use had shifted the queues' shares" if found.eviction.shifts else _grounds(evict)
        return f"{_eviction(found, evict)}{f'; now {waits}' if waits else f': {grounds}'}"
    if waits:
        since = (
            f"has waited since {clock(since_us, found.asked_us)}" if (since_us := found.waiting_since_us) else "waits"
        )
        return f"{found.name} {since}: {waits}"
    return _standing(found)


def _loss(found: Explanation) -> str:
    lost, job = found.lost_nodes, found.job.name if found.job else found.name
    own = next((one for one in lost if found.name in one.pods), None)
    first, names = own or lost[0], [own.node] if own else [one.node for one in lost]
    happened = HAPPENED[first.state] if len(names) == 1 else "were lost"
    pods = found.name if own else f"{counted(sum(len(one.pods) for one in lost), 'pod')} of {job}"
    if own and found.pod and found.pod.node != own.node:
        pods = f"the earlier {found.name}"
    took = f"with {pods} on it" if first.pods_remain else f"and took {pods}"
    return f"Node{'s' * (len(names) > 1)} {some(names, 2)} {happened} at {clock(first.time_us, found.asked_us)} {took}"


def _aftermath(found: Explanation, waits: str) -> str:
    last = found.evictions[-1] if found.evictions else None
    if last and last.for_job is None and last.time_us >= found.lost_nodes[0].time_us:
        return f"; the rest of its gang was evicted at {clock(last.time_us, found.asked_us)}"
    return f"; now {waits}" if waits and not found.lost_nodes[-1].pods_remain else ""


def _eviction(found: Explanation, evict: Evict) -> str:
    at, whom = f"at {clock(evict.time_us, found.asked_us)}", f" for {evict.for_job}" if evict.for_job else ""
    if found.kind == "job":
        together = [one for one in found.evictions if one.session == evict.session]
        pods, nodes = sum(len(one.pods) for one in together), [node for one in together for node in one.destinations]
        return (
            f"{found.name} had {counted(pods, 'pod')} {f'moved to {some(nodes, 2)}' if nodes else 'evicted'} {at}{whom}"
        )
    is_earlier = found.pod is not None and found.pod.uid != evict.pod_uid
    what = f"moved from {evict.node} to {evict.destination}" if evict.destination else "evicted"
    return f"{'The earlier ' * is_earlier}{found.name} was {what} {at}{whom}"


def _grounds(evict: Evict) -> str:
    grounds = evict.grounds
    if evict.for_job is None:
        return "its gang was below its minimum for too long" if grounds.pods_needed else evict.message or evict.cause
    if evict.destination:
        return "the free capacity was too scattered for that job"
    if grounds.allocated:
        return "its queue was borrowing"
    return "it had the larger share" if grounds.share is not None else "it had the lower priority"


def _standing(found: Explanation) -> str:
    placement = found.placement
    if pod := found.pod:
        why = f": {_PLACED_BY[placement.basis]}" if placement and placement.decision.node == pod.node else ""
        return f"{pod.name} is {pod.state}{f' on {pod.node}' if pod.node else ''}{why}"
    if job := found.job:
        return f"{job.name} is {job.phase}, and none of its pods waits"
    binds = [d for d in found.history if isinstance(d, Bind)]
    ran = f"; it was last bound at {clock(binds[-1].time_us, found.asked_us)}" if binds else ""
    return f"{found.name} has been deleted{ran}"


def _deadline(found: Explanation) -> str:
    if found.deadline_after_us is not None:
        return f"From the deletion on, its gang has {duration(found.deadline_after_us)} to be whole."
    if found.deadline_us is None or found.deadline_us <= found.time_us:
        return ""
    return f"Unless whole by {clock(found.deadline_us, found.asked_us)}, its gang is evicted."


def _pinned_cpus(found: Explanation) -> str:
    numa = found.situation.nodes.numa if found.situation and found.situation.nodes else None
    if numa and numa.pinned and found.waiting and found.waiting.reason == Reason.NO_NODE_FITS:
        return "No pod is evicted to free pinned CPUs on a NUMA node."
    return ""


def _to_do(found: Explanation) -> str:
    if found.cause == "lost-node" and found.lost_nodes[-1].pods_remain:
        return "Restore the node, or delete the pods on it."
    if why := found.waiting:
        return " ".join(filter(None, (advice_on_moves(found), _to_start(found, why))))
    if found.cause == "eviction" and found.eviction:
        return _to_stay(found.eviction)
    return ""


def _to_start(found: Explanation, why: Why) -> str:
    place = found.outlook.place if found.outlook else None
    if found.remedies and not found.remedies[0].kinds:
        return "There is nothing to do: a coming session starts it."
    if of_policy := advice_in_place_of_remedies(found, why):
        return of_policy
    if why.reason == Reason.NEVER_FITS and (slip := _device_slip(found) or _likely_slip(why.details)):
        return slip
    if why.reason == Reason.CLAIM_UNREADY:
        return _for_unready_claim(found, why.details.subject)
    if why.reason == Reason.NOT_ENOUGH_PODS and found.job and found.job.pods.keys() & {"Evicted", "Terminating"}:
        return "Its controller should make new pods once the terminating ones have gone."
    if found.remedies:
        first = found.remedies[0]
        cost = f", which evicts {counted(first.evictions, 'pod')}" if first.evictions else ""
        lead = f"It is at place {place} in its queue; to start it now" if place and place > 1 else "To start it"
        return f"{lead}, {_without_sizes(first.text)}{cost}."
    if why.reason == Reason.RESERVED:
        return f"There is nothing to do: it starts once {_awaited(found)}."
    if why.reason in _WITHOUT_TRIALS:
        return _WITHOUT_TRIALS[why.reason]
    return _pinned_advice(found) or _without_remedy(found)


def _for_unready_claim(found: Explanation, subject: str) -> str:
    if "the selector" in subject and (slip := _claims_slip(found)):
        return slip
    return next((text for words, text in _FOR_UNREADY_CLAIM.items() if words in subject), "Check its ResourceClaims.")


def _claims_slip(found: Explanation) -> str:
    return found.situation.claims.slip if found.situation and found.situation.claims else ""


def _without_sizes(text: str) -> str:
    return _NODE_SIZE.sub(r"\1", text)


def _awaited(found: Explanation) -> str:
    if (seen := found.situation) and seen.releasing_claims and not seen.terminating:
        return f"Kubernetes has cleared the allocation of {some(seen.releasing_claims, 2)}"
    return "the terminating pods have gone"


def _pinned_advice(found: Explanation) -> str:
    claims = found.situation.claims if found.situation else None
    pinned = [one for one in (claims.pinned if claims else ()) if one.nodes != ALL_NODES]
    if not (pinned and found.waiting and found.waiting.reason in (Reason.NO_NODE_FITS, Reason.NEVER_FITS)):
        return ""
    return f"Its claim {pinned[0].claim} keeps it to {pinned[0].nodes}: let it fit there, or give it another claim."


def _without_remedy(found: Explanation) -> str:
    tried = "" if found.remedies is None else "No change that was tried lets it start."
    if not (found.outlook and (place := found.outlook.place)):
        return tried
    if found.outlook.others_hold:
        it = "Otherwise it" if advice_on_moves(found) else "It"
        return f"{it} must wait for other jobs to end, at place {place} in its queue."
    return f"It is at place {place} in its queue, and no other job has a pod on a node. {tried}".rstrip()


def _device_slip(found: Explanation) -> str:
    if not (found.situation and (nodes := found.situation.nodes)):
        return ""
    slips = (kind.slip for kind in (nodes.cards, found.situation.claims, nodes.numa) if kind)
    return next(filter(None, slips), "")


def _likely_slip(details: Details) -> str:
    """A pod that no node could ever take is more often mistyped than a call for a new kind of node."""
    if details.pods_found:
        return ""
    for name, needed in details.needed.items():
        if f"Insufficient {name}" in details.rejected and needed > (most := details.free.get(name, 0)):
            asked = f"A pod asks for {format_amounts({name: needed})}"
            if not most:
                return f"{asked}, which no node open to it offers: check that name."
            return f"{asked}, and no node open to it has more than {format_quantity(name, most)}: ask for less."
    if "NodeAffinity" in details.rejected and details.rejected.keys() <= {"NodeAffinity", "NotReady"}:
        return "No ready node matches its node selector or affinity: check those against the nodes' labels."
    return ""


def _to_stay(eviction: Eviction) -> str:
    evict = eviction.decision
    if evict.for_job is None:
        return ""
    if evict.destination:
        return f'To prevent that, give it the annotation {MOVABLE}: "false".'
    if eviction.shifts:
        return (
            f"To prevent that, raise the guarantee of queue {evict.queue}; a minimum run time makes its turns longer."
        )
    if evict.grounds.allocated:
        setting = "weight" if evict.rule == "proportion" else "deserved"
        return f"To prevent that, raise the {setting} of queue {evict.queue}, or stay within its share."
    if evict.grounds.share is None and evict.grounds.claimant_priority is not None:
        return f"To prevent that, give it a priority of {evict.grounds.claimant_priority} or more."
    return ""
