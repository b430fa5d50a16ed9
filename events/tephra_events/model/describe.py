"""A decision as a row of text, for people."""

import re
from collections import Counter

from tephra_events.model.decisions import Bind, Decision, Discard, Evict, JobStatus, Release, Reserve, SessionClosed
from tephra_events.model.devices import Device, Devices, cards_among, of_kind
from tephra_events.model.reasons import Details, Reason
from tephra_events.text import counted

HEADER = ("SESSION", "DECISION", "OBJECT", "NODE", "DETAIL")
_UUID = re.compile(r"(GPU-[0-9a-f]{8})(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BRIEFLY: dict[str, str] = {
    Reason.QUEUE_CAPABILITY: "queue {} has too little left of its capability",
    Reason.QUEUE_SHARE: "its queue has too little left of its share",
    Reason.QUEUE_DESERVED: "it would take its queue beyond its deserved",
    Reason.QUEUE_OVERUSED: "queue {} holds all that it deserves",
    Reason.OVERCOMMITTED: "the cluster is too full to admit it",
    Reason.RESOURCE_QUOTA: "the ResourceQuota {} is used up",
    Reason.FAIR_SHARE: "its namespace {} holds its fair share of the queue",
    Reason.NEVER_FITS: "it would not fit even on the empty cluster",
    Reason.RESERVED: "capacity is reserved for it, but not yet free",
    Reason.ROOM_KEPT: "capacity is being kept for it as it comes free",
    Reason.NO_VICTIMS: "no pod may be evicted for it",
    Reason.NOT_ENOUGH_VICTIMS: "the pods that may be evicted are not enough",
    Reason.SEARCH_BUDGET_SPENT: "the search for a placement used up its budget",
    Reason.EVICTION_LIMIT: "maxEvictionsPerMinute holds back its evictions",
    Reason.NOT_ENOUGH_PODS: "it has fewer pods than its minimum",
}


def row_of(decision: Decision) -> tuple[str, ...] | None:
    """None for the end of a session that has nothing to add."""
    subject, node, detail = "", "", ""
    match decision:
        case Bind() | Reserve():
            subject, node = decision.pod, decision.node
            detail = f"by {decision.action}{with_cards(decision.devices + decision.numa)}"
        case Evict():
            subject, node, detail = decision.pod, decision.node, f"{decision.cause}: {decision.message}"
        case Release():
            subject, node, detail = decision.pod, decision.node, decision.reason
        case Discard():
            undone = f" (undid {_undone(decision)})" if decision.binds or decision.evictions else ""
            subject, detail = decision.job, f"{decision.action}: {decision.reason}: {decision.message}{undone}"
        case JobStatus():
            waits = f", waiting: {decision.reason}: {decision.message}" if decision.reason else ""
            subject, detail = decision.job, f"{decision.phase}{waits}"
        case SessionClosed():
            if not decision.skipped:
                return None
            first = decision.skipped[0].message
            return str(decision.session), "Skipped", counted(decision.skipped_count, "change"), "", first
    return str(decision.session), type(decision).__name__, subject, node, detail


def brief_detail(decision: Decision) -> str:
    """The last two cells of its row in fewer words, of which the first say most."""
    match decision:
        case Bind() | Reserve() if devices := decision.devices + decision.numa:
            return f"{decision.node} {cards_text(devices, short=True)} by {decision.action}"
        case Evict() if decision.destination:
            return f"{decision.cause} to {decision.destination} for {decision.for_job}, from {decision.node}"
        case Evict(for_job=str()):
            return f"{decision.cause} for {decision.for_job}, on {decision.node}"
        case Discard():
            steps = counted(
                len(decision.evictions or decision.binds), "eviction" if decision.evictions else "placement"
            )
            return (
                f"{decision.action}{f' undid {steps}' * bool(decision.binds or decision.evictions)}: {decision.reason}"
            )
        case JobStatus(reason=str() as reason):
            return f"{decision.phase}, {reason}: {briefly(reason, decision.message, decision.details)}"
    return " ".join((row_of(decision) or ())[-2:]).lstrip()


def short_card(name: str) -> str:
    """A UUID's first group tells it apart."""
    return match[1] if (match := _UUID.fullmatch(name)) else name


def cards_text(devices: Devices, *, short: bool = False) -> str:
    """Each card, MIG instance, DRA device or NUMA node once."""
    distinct = {(one.device, one.instance): _card(one, short) for one in devices if one.kind != "numa"}
    return ", ".join((*distinct.values(), *_numa_nodes(devices, short)))


def with_cards(devices: Devices) -> str:
    """The end of a sentence about a placement."""
    return f", with {cards_text(devices)}" if devices else ""


def devices_text(devices: Devices, *, short: bool = False) -> str:
    """Each container's part of each card, each DRA device with its request, and the CPUs of each NUMA node."""
    several = len({device.position for device in cards_among(devices)}) > 1
    parts = (f"{_card(device, short)}{_part(device, several)}" for device in devices if device.kind != "numa")
    return ", ".join((*parts, *_numa_nodes(devices, short)))


def _numa_nodes(devices: Devices, short: bool) -> list[str]:
    cpus: Counter[str] = Counter()
    for device in of_kind(devices, "numa"):
        cpus[device.device] += device.cpus
    return [f"NUMA {node}" if short else f"{counted(n, 'CPU')} of NUMA node {node}" for node, n in cpus.items()]


def _card(device: Device, short: bool) -> str:
    if device.kind == "dra":
        return f"{device.device.rpartition('/')[2] if short else device.device}{'[admin]' * device.admin_access}"
    name = (
        f"GPU {device.device}" if device.kind == "gpushare" else short_card(device.device) if short else device.device
    )
    return f"{name}[{device.instance}]" if device.instance else name


def _part(device: Device, named: bool) -> str:
    if device.kind == "dra":
        return f" ({device.claim}/{device.request})"
    figures = ", ".join(f"{name} {n}" for name, n in (("memory", device.memory), ("cores", device.cores)) if n)
    container = f"{device.container or device.position}: " if named else ""
    return f" ({container}{figures})" if figures else ""


def briefly(reason: str, message: str, details: Details) -> str:
    """A reason to wait in a few words. Its figures are those of its message."""
    if reason == Reason.NO_NODE_FITS:
        return _no_node_fits(details)
    template = _BRIEFLY.get(reason, "") if details.subject or "{}" not in _BRIEFLY.get(reason, "") else ""
    return template.format(details.subject) or message.partition("; ")[0] or reason


def _no_node_fits(details: Details) -> str:
    """With the rule that most nodes fail."""
    needed = details.pods_needed or 0
    text = f"{details.pods_found} of {needed} pods fit" if needed > 1 else "no node fits"
    if details.nodes == 0:
        return "the cluster has no nodes"
    if details.tier is not None:
        return f"{text} in one network domain"
    rule = min(details.rejected, key=lambda name: (-details.rejected[name], name), default=None)
    return f"{text} ({rule})" if rule else text


def _undone(discard: Discard) -> str:
    return f"{counted(len(discard.binds), 'placement')} and {counted(len(discard.evictions), 'eviction')}"
