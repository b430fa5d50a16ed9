"""The messages of waiting jobs: a reason and its numbers, in words. Replay does not compare them."""

from collections.abc import Callable, Mapping

from tephra_daemon.scheduler.waits import EVICTIONS, Wait
from tephra_events.model.devices import GPU_MEMORY, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from tephra_events.model.objects import counted_resource, implied_group_name
from tephra_events.model.protections import describe_protections
from tephra_events.model.quantity import format_amounts, format_quantity
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.times import SECOND_US, format_time
from tephra_events.text import counts_text

_ABOUT_VICTIMS = (Reason.NO_VICTIMS, Reason.NOT_ENOUGH_VICTIMS, Reason.SEARCH_BUDGET_SPENT, Reason.NO_MOVES)


def describe_wait(wait: Wait) -> str:
    details, text = wait.details, _TEXTS[wait.reason](wait.details)
    if details.protected and wait.reason not in _ABOUT_VICTIMS:
        text += f"; it could start by evicting pods that are protected: {describe_protections(details.protected)}"
    if details.protected_until_us:
        text += f"; enough of them reach their minimum run time at {format_time(details.protected_until_us)}"
    return text + _about_earmarks(details)


def _about_earmarks(d: Details) -> str:
    text = ""
    if d.kept_for:
        borrow = f", unless it runs for at most {d.longest_run_us // SECOND_US}s" if d.longest_run_us else ""
        text = f"; it may not use the capacity that is reserved for {d.kept_for}{borrow}"
    return text + (f"; no capacity is reserved for it: {_NOT_KEPT[d.not_kept]}" if d.not_kept else "")


_NOT_KEPT = {
    "maxJobs": "capacity is already reserved for as many jobs as maxJobs allows",
    "maxPercent": "it needs more of the cluster than maxPercent allows",
    "quota": "its queue's capability or share would not let it start",
    "nodes": "no nodes were found that would take it once their pods have ended",
}


def _domain(d: Details) -> str:
    if d.tier is None:
        return ""
    who = f"its sub-group {d.sub_group}" if d.sub_group else "it"
    lacks = f", which lacks {format_amounts(d.lacking)}" if d.lacking else ""
    best = f"the best domain is {d.domain}{lacks}" if d.domain else "no domain is usable"
    if d.placed_on:
        pinned = f"its pods on {', '.join(d.placed_on)}"
        best = f"{pinned} confine it to {d.domain}{lacks}" if d.domain else f"no known domain contains {pinned}"
    left_out = "".join(f" ({name} is left out: {fault})" for name, fault in sorted(d.left_out.items()))
    return f"{who} must stay within one domain of tier {d.tier} or lower; {best}{left_out}; "


def _too_few(d: Details) -> str:
    if d.sub_group and "/" not in d.sub_group:
        return f"the policy {d.sub_group} needs {d.pods_needed} pods in complete sub-groups, and has {d.pods_found}"
    if d.sub_group:
        return f"the sub-group {d.sub_group} needs {d.pods_needed} pods that can start together, and has {d.pods_found}"
    return (
        f"its minimum{d.subject and f' for the role {d.subject}'} is {d.pods_needed} pods, "
        f"but it has {d.pods_found} that are not terminating or failed"
    )


def _missing_group(d: Details) -> str:
    if d.subject.partition("/")[2].startswith(implied_group_name("")):
        return f"Volcano's controller has not created the PodGroup {d.subject}; check that the controller is running"
    return f"its pods name the PodGroup {d.subject}, which does not exist"


def _nodes(d: Details) -> str:
    if d.nodes is None:
        return "no node has enough free capacity"
    if not d.nodes:
        return "the cluster has no nodes"
    gang = f"{d.pods_found} of its {d.pods_needed} pods fit; " if (d.pods_needed or 0) > 1 else ""
    lacking = {name: amount for name, amount in d.free.items() if f"Insufficient {name}" in d.rejected}
    free = (
        f"; most free on one node{' with those placed' * bool(d.pods_found)}: {format_amounts(lacking)}"
        if lacking
        else ""
    )
    free += _card_free(d) + _devices(d)
    rejected = f" ({counts_text(d.rejected)})" if d.rejected else ""
    fitting = d.nodes - sum(d.rejected.values())
    needs = f"{d.subject} needs {format_amounts(d.needed)}"
    return f"{_domain(d)}{gang}{needs}; {fitting} of {d.nodes} nodes fit{rejected}{free}"


def _devices(d: Details) -> str:
    if not d.request:
        return ""
    return (
        f"; devices for the request {d.request}: {counts_text(d.devices) or 'none on the nodes that the pod may use'}"
    )


def _card_free(d: Details) -> str:
    if not d.card_free:
        return ""
    figures = f"; most free on one GPU: {_figures(d.card_free)}"
    if _card_is_short(d):
        return figures
    return (
        f"{figures}; the pod may also need a whole GPU, a percentage of one, several GPUs or a MIG instance, "
        "or be excluded by a GPU's limit on pods or by a spread or exclusive rule"
    )


def _card_is_short(d: Details) -> bool:
    """Whether the figures show the cause. `needed` is for all of a pod's cards. Renamed resources show nothing."""
    cards = d.needed.get(VGPU_NUMBER, 1)
    needed = {"memory": d.needed.get(VGPU_MEMORY) or d.needed.get(GPU_MEMORY, 0), "cores": d.needed.get(VGPU_CORES, 0)}
    return any(free * cards < needed.get(name, 0) for name, free in d.card_free.items())


def _figures(amounts: Mapping[str, int]) -> str:
    """A card's memory is not in bytes."""
    return ", ".join(f"{name} {amount}" for name, amount in amounts.items())


def _limit(owner: str, limit: str) -> Callable[[Details], str]:
    return lambda d: (
        f"it needs {format_amounts(d.needed)}, but {owner.format(d.subject)} "
        f"has {format_amounts(d.free)} left of its {limit} of {format_amounts(d.limit)}"
    )


def _share(d: Details) -> str:
    if not d.set_aside:
        return _limit("queue {}", "share")(d)
    return f"it needs {format_amounts(d.needed)}, but may use only {format_amounts(d.free)}: {_SET_ASIDE[d.set_aside]}"


_SET_ASIDE = {
    "guarantee": "the rest is in use or set aside for the guarantees of other queues",
    "restart": "the rest is in use or set aside for evicted jobs that are about to restart",
    "admission": "the rest is in use or set aside for admitted jobs whose pods are about to be created",
}


def _protected(d: Details) -> str:
    return f"; protected pods: {describe_protections(d.protected)}" if d.protected else ""


def _victims(d: Details) -> str:
    if d.limit:
        return (_share if d.set_aside else _limit("queue {}", "limit"))(d) + _protected(d)
    return _nodes(d) + _protected(d)


def _eviction_limit(d: Details) -> str:
    needed, limit = d.needed[EVICTIONS], d.limit[EVICTIONS]
    outlook = "so it can never evict that many" if needed > limit else f"of which {d.free[EVICTIONS]} are left"
    return f"evictions needed: {needed}; maxEvictionsPerMinute is {limit}, {outlook}"


def _pipelined(d: Details) -> str:
    return (
        "1 of its pods is pipelined to a node"
        if d.pods_found == 1
        else f"{d.pods_found} of its pods are pipelined to nodes"
    )


def _fault(d: Details) -> str:
    return f"a bug in Tephra was caught and its effects were undone; please report it: {d.subject}"


def _until(d: Details) -> str:
    return format_time(d.until_us or 0)


def _kept(d: Details) -> str:
    nodes = sorted(set(d.kept.values()))
    where = ", ".join(nodes[:3]) + (f" and {len(nodes) - 3} more" if len(nodes) > 3 else "")
    start = (
        f"it is expected to start by {format_time(d.expected_start_us)}"
        if d.expected_start_us
        else "its start time is not known"
    )
    if d.expected_start_us and d.expected_start_us > (d.until_us or 0):
        start = f"it may not start until {format_time(d.expected_start_us)}, but the reservation ends at {_until(d)}"
    return (
        f"capacity is reserved for it on {where}, where {d.pods_found} of its {d.pods_needed} pods fit so far; {start}"
    )


def _quota(d: Details) -> str:
    needed, free, limit = (
        ", ".join(f"{name} {format_quantity(counted_resource(name), amounts[name])}" for name in sorted(amounts))
        for amounts in (d.needed, d.free, d.limit)
    )
    return f"it needs {needed}, but the ResourceQuota {d.subject} has {free} left of {limit}"


_TEXTS: dict[Reason, Callable[[Details], str]] = {
    Reason.GROUP_MISSING: _missing_group,
    Reason.QUEUE_MISSING: lambda d: f"its queue {d.subject} does not exist",
    Reason.QUEUE_CLOSED: lambda d: f"its queue {d.subject} is not open",
    Reason.QUEUE_NOT_LEAF: lambda d: f"its queue {d.subject} has child queues; submit the job to a leaf queue",
    Reason.QUEUE_ORPHANED: lambda d: f"its queue has the ancestor {d.subject}, which does not exist",
    Reason.QUEUE_CYCLE: lambda d: f"the parents of its queue form a cycle: the queue {d.subject} is its own ancestor",
    Reason.QUEUED_BEHIND: lambda d: f"its queue is first in, first out, and {d.subject} is still waiting",
    Reason.RESOURCE_QUOTA: _quota,
    Reason.FAIR_SHARE: lambda d: (
        f"its namespace {d.subject} uses {format_amounts(d.used)}, and its fair share is {format_amounts(d.limit)}"
    ),
    Reason.PLUGIN_REFUSED: lambda d: f"not admitted by the plugin {d.subject}",
    Reason.PLUGIN_FAILED: lambda d: f"not admitted, because the plugin {d.subject}",
    Reason.NO_MOVES: lambda d: f"enough capacity is free in total, but moving pods cannot make it fit{_protected(d)}",
    Reason.ROOM_KEPT: _kept,
    Reason.UNKNOWN_TIER: lambda d: f"no HyperNode has the tier name {d.subject}",
    Reason.NOT_ENOUGH_PODS: _too_few,
    Reason.GATED: lambda d: f"it is blocked by the scheduling gate {d.subject}",
    Reason.UNSUPPORTED: lambda d: f"Tephra does not support {d.subject}",
    Reason.VOLUME_UNREADY: lambda d: d.subject,
    Reason.CLAIM_UNREADY: lambda d: d.subject,
    Reason.VOLUME_BINDING: lambda d: f"{_pipelined(d)}, until the PersistentVolumeClaim {d.subject} is bound",
    Reason.BACKOFF: lambda d: f"the bind of {d.subject} was refused; the next attempt is at {_until(d)}",
    Reason.PAUSED: lambda d: (
        f"scheduling is paused, since the plugin {d.subject} cannot be loaded"
        if d.subject
        else "scheduling is paused in the configuration"
    ),
    Reason.NOT_TRIED: lambda d: f"it needs the {d.subject} action, which is not configured",
    Reason.QUEUE_CAPABILITY: _limit("queue {}", "capability"),
    Reason.QUEUE_SHARE: _share,
    Reason.QUEUE_DESERVED: lambda d: (
        f"a queue may reclaim only up to its deserved share: {_limit('queue {}', 'deserved share')(d)}"
    ),
    Reason.QUEUE_OVERUSED: lambda d: f"queue {d.subject} uses {format_amounts(d.used)}, which is all that it deserves",
    Reason.OVERCOMMITTED: _limit("the cluster", "overcommit allowance"),
    Reason.NO_NODE_FITS: _nodes,
    Reason.NEVER_FITS: lambda d: (
        f"its minResources are {format_amounts(d.needed)}, and the whole cluster has {format_amounts(d.limit)}"
        if d.nodes is None
        else f"it would not fit even on an empty cluster: {_nodes(d)}"
    ),
    Reason.RESERVED: lambda d: f"{_pipelined(d)}, until terminating pods have gone",
    Reason.PREEMPTION_NEVER: lambda d: f"{d.subject} has preemptionPolicy: Never",
    Reason.NO_VICTIMS: lambda d: f"no pod may be evicted for it{f': {_victims(d)}' if d.limit else _protected(d)}",
    Reason.NOT_ENOUGH_VICTIMS: lambda d: f"evicting every pod that may be evicted would not be enough: {_victims(d)}",
    Reason.SEARCH_BUDGET_SPENT: lambda d: f"the search for a placement used up searchBudget: {_victims(d)}",
    Reason.SEARCH_DEFERRED: lambda d: (
        f"its last search was expensive and failed; it is retried after {_until(d)}, once other jobs have been tried"
        if d.until_us
        else "its search is deferred to the next session, so that it does not delay other jobs"
    ),
    Reason.CIRCLING: lambda d: (
        "it keeps losing the capacity that is freed for it, so it evicts nothing more until demand changes"
    ),
    Reason.WOULD_BE_RECLAIMED: lambda d: (
        f"it would take queue {d.subject} over its deserved share, while another queue is waiting for its share"
    ),
    Reason.EVICTION_LIMIT: _eviction_limit,
    Reason.LAW_BROKEN: _fault,
    Reason.INTERNAL_ERROR: _fault,
}
