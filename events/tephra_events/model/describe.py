"""Decisions, devices and reasons as text for people."""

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
    Reason.QUEUE_DESERVED: "it would take its queue over its deserved share",
    Reason.QUEUE_OVERUSED: "queue {} already uses all of its deserved share",
    Reason.OVERCOMMITTED: "the cluster is too full to admit it",
    Reason.RESOURCE_QUOTA: "the ResourceQuota {} is used up",
    Reason.FAIR_SHARE: "its namespace {} already uses its fair share of the queue",
    Reason.NEVER_FITS: "it would not fit even on the empty cluster",
    Reason.RESERVED: "its pods are pipelined, and wait for terminating pods to go",
    Reason.ROOM_KEPT: "capacity is reserved for it as it becomes free",
    Reason.NO_VICTIMS: "no pod may be evicted for it",
    Reason.NOT_ENOUGH_VICTIMS: "the pods that may be evicted would not free enough",
    Reason.SEARCH_BUDGET_SPENT: "the search for a placement used up its budget",
    Reason.EVICTION_LIMIT: "maxEvictionsPerMinute delays its evictions",
    Reason.NOT_ENOUGH_PODS: "it has fewer pods than its minimum",
}


def row_of(decision: Decision) -> tuple[str, ...] | None:
    """The decision as a table row under `HEADER`. None for a SessionClosed that skipped no change."""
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
    """A short form of the row's last two cells. The most important words come first, in case the line is cut."""
    match decision:
        case Bind() | Reserve() if devices := decision.devices + decision.numa:
            return f"{decision.node} {cards_text(devices, short=True)} by {decision.action}"
        case Evict() if decision.destination:
            return f"{decision.cause} to {decision.destination} for {decision.for_job}, from {decision.node}"
        case Evict(for_job=str()):
            return f"{decision.cause} for {decision.for_job}, on {decision.node}"
        case Discard():
            steps, noun = (decision.evictions, "eviction") if decision.evictions else (decision.binds, "placement")
            undone = f" undid {counted(len(steps), noun)}" if steps else ""
            return f"{decision.action}{undone}: {decision.reason}"
        case JobStatus(reason=str() as reason):
            return f"{decision.phase}, {reason}: {briefly(reason, decision.message, decision.details)}"
    return " ".join((row_of(decision) or ())[-2:]).lstrip()


def short_card(name: str) -> str:
    """A GPU's UUID cut to its first group, which is enough to tell it from the others."""
    return match[1] if (match := _UUID.fullmatch(name)) else name


def cards_text(devices: Devices, *, short: bool = False) -> str:
    """A list that names each GPU, MIG instance, DRA device or NUMA node once."""
    distinct = {(one.device, one.instance): _card(one, short) for one in devices if one.kind != "numa"}
    return ", ".join((*distinct.values(), *_numa_nodes(devices, short)))


def with_cards(devices: Devices) -> str:
    """The clause that names the devices at the end of a sentence about a placement."""
    return f", with {cards_text(devices)}" if devices else ""


def devices_text(devices: Devices, *, short: bool = False) -> str:
    """A list of each container's part of each GPU, each DRA device with its request, and each NUMA node's CPUs."""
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
    """A job's reason for waiting, in a few words and without the figures of its message."""
    if reason == Reason.NO_NODE_FITS:
        return _no_node_fits(details)
    template = _BRIEFLY.get(reason)
    if template and (details.subject or "{}" not in template):
        return template.format(details.subject)
    return message.partition("; ")[0] or reason


def _no_node_fits(details: Details) -> str:
    """The brief form of NoNodeFits, with the rule that rejects the most nodes."""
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
