"""The second part of the verdict on a pod or job: what the user can do."""

import re

from tephra_daemon.scheduler.actions.defragment.movable import NOT_MOVABLE
from tephra_events.manifests.annotations import MOVABLE
from tephra_events.model.quantity import format_amounts, format_quantity
from tephra_events.model.reasons import Details, Reason
from tephra_events.text import counted
from tephra_replay.devices.text import ALL_NODES
from tephra_replay.explain.answer import Explanation
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.remedies import Remedy
from tephra_replay.explain.waiting import Why
from tephra_replay.formatting import clock, duration, some

_BEFORE_REMEDIES: dict[str, str] = {
    Reason.FAIR_SHARE: "It will be admitted once its namespace uses less, or the other namespaces ask for less.",
    Reason.PLUGIN_REFUSED: "Change the job as the plugin asks, or ask whoever runs the scheduler.",
    Reason.PLUGIN_FAILED: "Fix the plugin, or take it out of the configuration. The daemon has logged its error.",
}
_WITHOUT_REMEDIES: dict[str, str] = {
    Reason.GROUP_MISSING: "Create the PodGroup, or check the controller that should create it.",
    Reason.NOT_ENOUGH_PODS: "Check why its controller has not created the missing pods.",
    Reason.VOLUME_UNREADY: "Check its PersistentVolumeClaims.",
    Reason.BACKOFF: "Check why the bind was refused. Tephra will try again by itself.",
}
_FOR_UNREADY_CLAIM = {
    "the selector": "Fix the selector.",
    "names the DeviceClass": "Install the driver that has that DeviceClass, or correct the name.",
    "does not exist": "Create it, or correct the name in the pod's spec.resourceClaims.",
    "no claim has been made": "If no claim appears, check kube-controller-manager and the ResourceQuotas.",
    "is being deleted": "Create the claim again once it has been deleted.",
    "does not own it": "Delete the pod, so that its replacement gets a claim of its own.",
    "asks for more than": "Ask for fewer devices, or divide them among several claims.",
}
"""The first key that occurs in the reason's `subject` chooses the advice."""
_NODE_SIZE = re.compile(r"(`[^`]*`)| \([^()]*\)")  # a quoted selector keeps its parentheses


def advice(found: Explanation) -> str:
    """Empty if there is nothing to advise."""
    return " ".join(filter(None, (_deadline(found), _pinned_cpus(found), _to_do(found))))


def _deadline(found: Explanation) -> str:
    if found.deadline_after_us is not None:
        return f"Once those pods are deleted, the gang has {duration(found.deadline_after_us)} to regain minMember."
    if found.deadline_us is None or found.deadline_us <= found.time_us:
        return ""
    return f"Unless the gang regains minMember by {clock(found.deadline_us, found.asked_us)}, it will be evicted."


def _pinned_cpus(found: Explanation) -> str:
    numa = found.situation.nodes.numa if found.situation and found.situation.nodes else None
    if numa and numa.pinned and found.waiting and found.waiting.reason == Reason.NO_NODE_FITS:
        return "Tephra does not evict pods to free pinned CPUs on a NUMA node."
    return ""


def _to_do(found: Explanation) -> str:
    if found.cause == "lost-node" and found.lost_nodes[-1].pods_remain:
        return "Restore the node, or delete the pods on it."
    if why := found.waiting:
        return " ".join(filter(None, (_on_moves(found), _to_start(found, why))))
    if found.cause == "eviction" and found.eviction:
        return _to_stay(found.eviction)
    return ""


def _on_moves(found: Explanation) -> str:
    state = found.defragmenting
    if state is None or state.lacking or state.moves_at_us:
        return ""
    if state.due_us > found.time_us:
        return f"From {clock(state.due_us, found.asked_us)}, the defragment action may move pods for it."
    if not (state.attempt and state.attempt.reason == Reason.NO_MOVES):
        return ""
    enough = "Enough capacity is free in total"
    if NOT_MOVABLE in (protected := state.attempt.details.protected):
        return f'{enough}: annotate the pods in its way with {MOVABLE}: "true".'
    return f"{enough}, but the pods in its way {'are protected' if protected else 'fit nowhere else'}."


def _to_start(found: Explanation, why: Why) -> str:
    if found.remedies and not found.remedies[0].kinds:
        return "There is nothing to do: it will start in one of the next sessions."
    if text := _on_policies(found, why):
        return text
    if why.reason == Reason.NEVER_FITS and (text := _on_devices(found) or _on_likely_typo(why.details)):
        return text
    if why.reason == Reason.CLAIM_UNREADY:
        return _on_unready_claim(found, why.details.subject)
    if why.reason == Reason.NOT_ENOUGH_PODS and found.job and found.job.pods.keys() & {"Evicted", "Terminating"}:
        return "Its controller should create new pods once the terminating ones have gone."
    if found.remedies:
        return _on_remedy(found, found.remedies[0])
    if why.reason == Reason.RESERVED:
        return f"There is nothing to do: it will start once {_awaited(found)}."
    return _WITHOUT_REMEDIES.get(why.reason) or _on_pinned_claim(found, why) or _without_remedy(found)


def _on_policies(found: Explanation, why: Why) -> str:
    """What time or the job's owner will do is better advice than more nodes."""
    if until_us := why.details.protected_until_us:
        return f"A minimum run time protects the pods that it would evict until {clock(until_us, found.asked_us)}."
    if found.defragmenting and (at_us := found.defragmenting.moves_at_us):
        return f"The pods in its way may not move yet. Tephra will move them at {clock(at_us, found.asked_us)}."
    return _BEFORE_REMEDIES.get(why.reason, "")


def _on_devices(found: Explanation) -> str:
    if not (found.situation and (nodes := found.situation.nodes)):
        return ""
    return next((kind.slip for kind in (nodes.cards, found.situation.claims, nodes.numa) if kind and kind.slip), "")


def _on_likely_typo(details: Details) -> str:
    """A pod that fits no node at all is more often mistyped than a call for a new kind of node."""
    if details.pods_found:
        return ""
    for name, needed in details.needed.items():
        if f"Insufficient {name}" in details.rejected and needed > (most := details.free.get(name, 0)):
            asked = f"A pod asks for {format_amounts({name: needed})}"
            if not most:
                return f"{asked}, which no eligible node offers: check the resource's name."
            return f"{asked}, but no eligible node has more than {format_quantity(name, most)}: ask for less."
    if "NodeAffinity" in details.rejected and details.rejected.keys() <= {"NodeAffinity", "NotReady"}:
        return "No ready node matches its node selector or affinity: compare those with the nodes' labels."
    return ""


def _on_unready_claim(found: Explanation, subject: str) -> str:
    if "the selector" in subject and found.advice_on_claims:
        return found.advice_on_claims
    return next((text for words, text in _FOR_UNREADY_CLAIM.items() if words in subject), "Check its ResourceClaims.")


def _on_remedy(found: Explanation, remedy: Remedy) -> str:
    place = found.outlook.place if found.outlook else None
    lead = f"It is number {place} in its queue. To start it now" if place and place > 1 else "To start it"
    cost = f" Tephra would then evict {counted(remedy.evictions, 'pod')}." if remedy.evictions else ""
    change = _NODE_SIZE.sub(r"\1", remedy.text)
    return f"{lead}, {change}.{cost}"


def _awaited(found: Explanation) -> str:
    if (seen := found.situation) and seen.releasing_claims and not seen.terminating:
        return f"Kubernetes has deallocated {some(seen.releasing_claims, 2)}"
    return "the terminating pods have gone"


def _on_pinned_claim(found: Explanation, why: Why) -> str:
    claims = found.situation.claims if found.situation else None
    pinned = next((one for one in (claims.pinned if claims else ()) if one.nodes != ALL_NODES), None)
    if not (pinned and why.reason in (Reason.NO_NODE_FITS, Reason.NEVER_FITS)):
        return ""
    return f"Its claim {pinned.claim} ties it to {pinned.nodes}: make the pod fit there, or give it another claim."


def _without_remedy(found: Explanation) -> str:
    tried = "" if found.remedies is None else "None of the changes that Tephra simulated lets it start."
    if not (found.outlook and (place := found.outlook.place)):
        return tried
    if found.outlook.others_hold:
        lead = "Otherwise it" if _on_moves(found) else "It"
        return f"{lead} must wait for other jobs to end, and is number {place} in its queue."
    return f"It is number {place} in its queue, and no other job has a pod on a node. {tried}".rstrip()


def _to_stay(eviction: Eviction) -> str:
    evict = eviction.decision
    if evict.for_job is None:
        return ""
    if evict.destination:
        return f'To prevent that, annotate the moved pods with {MOVABLE}: "false".'
    if eviction.shifts:
        return f"To prevent that, raise the guarantee of queue {evict.queue}. A minimum run time would delay it."
    if evict.grounds.allocated:
        setting = "weight" if evict.rule == "proportion" else "deserved"
        return f"To prevent that, raise spec.{setting} of queue {evict.queue}, or keep the queue within its share."
    if evict.grounds.share is None and eviction.was_outranked:
        return f"To prevent that, give the evicted job a priority of {evict.grounds.claimant_priority} or more."
    return ""
