"""Reasons and numbers, put into words. Texts are for people: replay does not compare them."""

from collections.abc import Callable, Mapping

from tephra_daemon.scheduler.waits import EVICTIONS, Wait
from tephra_events.model.decisions import Grounds
from tephra_events.model.devices import GPU_MEMORY, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from tephra_events.model.objects import counted_resource, implied_group_name
from tephra_events.model.quantity import format_amounts, format_quantity
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.times import SECOND_US, format_time

_ABOUT_VICTIMS = (Reason.NO_VICTIMS, Reason.NOT_ENOUGH_VICTIMS, Reason.SEARCH_BUDGET_SPENT)


def describe_wait(wait: Wait) -> str:
    details, text = wait.details, _TEXTS[wait.reason](wait.details)
    if details.protected and wait.reason not in _ABOUT_VICTIMS:
        text += f"; evicting would start it if these pods were not protected: {_counted(details.protected, ' by ')}"
    return text + _about_earmarks(details)


def describe_eviction(rule: str, grounds: Grounds, for_job: str | None, *, whole_gang: bool) -> str:
    if for_job is None:
        pods = f"{grounds.pods_running} of the {grounds.pods_needed} pods"
        part = "its gang" if whole_gang else "its sub-group"
        return f"{part} has run with {pods} that it needs for too long"
    if grounds.allocated:
        over = [name for name, amount in grounds.allocated.items() if amount > grounds.deserved[name]]
        held, deserved = (
            {name: amounts[name] for name in over or amounts} for amounts in (grounds.allocated, grounds.deserved)
        )
        why = f"the victim's queue holds {format_amounts(held)} and deserves {format_amounts(deserved)}"
    elif grounds.share is not None and grounds.claimant_share is not None:
        shares = f"{grounds.share:.3g}, and the claimant's will be {grounds.claimant_share:.3g}"
        why = f"the victim's job's share is {shares}"
    else:
        why = f"job priority {grounds.priority} against the claimant's {grounds.claimant_priority}"
    return f"{'its whole job goes, to make' if whole_gang else 'makes'} room for {for_job}: {why} ({rule})"


def _counted(counts: Mapping[str, int], joint: str = " ") -> str:
    return ", ".join(
        f"{count}{joint}{name}" for name, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    )


def _about_earmarks(d: Details) -> str:
    text = ""
    if d.kept_for:
        borrow = f", unless it runs for at most {d.longest_run_us // SECOND_US}s" if d.longest_run_us else ""
        text = f"; it may not use the room that is kept for {d.kept_for}{borrow}"
    return text + (f"; no room is kept for it: {_NOT_KEPT[d.not_kept]}" if d.not_kept else "")


_NOT_KEPT = {
    "maxJobs": "room is kept for as many jobs as maxJobs allows",
    "maxPercent": "it needs more of the cluster than maxPercent allows",
    "quota": "its queue's capability or share would not let it start",
    "nodes": "no nodes were found that would take it once their pods have ended",
}


def _domain(d: Details) -> str:
    if d.tier is None:
        return ""
    who = f"its sub-group {d.sub_group}" if d.sub_group else "it"
    lacks = f", which lacks {format_amounts(d.lacking)}" if d.lacking else ""
    best = f"the best is {d.domain}{lacks}" if d.domain else "there is none that it can use"
    if d.placed_on:
        pinned = f"its pods on {', '.join(d.placed_on)}"
        best = f"{pinned} tie it to {d.domain}{lacks}" if d.domain else f"none is known to hold {pinned}"
    left_out = "".join(f" ({name} is left out: {fault})" for name, fault in sorted(d.left_out.items()))
    return f"{who} must stay within one domain of tier {d.tier} or lower; {best}{left_out}; "


def _too_few(d: Details) -> str:
    if d.sub_group and "/" not in d.sub_group:
        return f"its policy {d.sub_group} needs {d.pods_needed} pods in whole sub-groups, and those have {d.pods_found}"
    if d.sub_group:
        return f"the sub-group {d.sub_group} needs {d.pods_needed} pods that can start together, and has {d.pods_found}"
    return (
        f"its minimum{d.subject and f' for the role {d.subject}'} is {d.pods_needed}, "
        f"and without terminating or failed pods it has {d.pods_found}"
    )


def _missing_group(d: Details) -> str:
    if d.subject.partition("/")[2].startswith(implied_group_name("")):
        return f"Volcano's controller has not made its PodGroup {d.subject}; check that the controller runs"
    return f"its pods name the PodGroup {d.subject}, which does not exist"


def _nodes(d: Details) -> str:
    if d.nodes is None:
        return "no node has room"
    if not d.nodes:
        return "the cluster has no nodes"
    gang = f"room for {d.pods_found} of {d.pods_needed} pods; " if (d.pods_needed or 0) > 1 else ""
    lacking = {name: amount for name, amount in d.free.items() if f"Insufficient {name}" in d.rejected}
    free = f"; most free on one node{' after those' * bool(d.pods_found)}: {format_amounts(lacking)}" if lacking else ""
    free += _card_free(d) + _devices(d)
    rejected = f" ({_counted(d.rejected)})" if d.rejected else ""
    fitting = d.nodes - sum(d.rejected.values())
    needs = f"{d.subject} needs {format_amounts(d.needed)}"
    return f"{_domain(d)}{gang}{needs}; {fitting} of {d.nodes} nodes fit{rejected}{free}"


def _devices(d: Details) -> str:
    if not d.request:
        return ""
    return f"; devices for the request {d.request}: {_counted(d.devices) or 'the nodes open to it have none'}"


def _card_free(d: Details) -> str:
    if not d.card_free:
        return ""
    figures = f"; most free on one GPU: {_figures(d.card_free)}"
    if _card_is_short(d):
        return figures
    return (
        f"{figures}, but that is not all that counts: it may need a whole card, a percentage of one, "
        "more cards or a MIG instance, or be kept off by shares or a spread or exclusive rule"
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
        f"needs {format_amounts(d.needed)}, but {owner.format(d.subject)} "
        f"has {format_amounts(d.free)} left of its {limit} of {format_amounts(d.limit)}"
    )


def _share(d: Details) -> str:
    if not d.set_aside:
        return _limit("queue {}", "share")(d)
    return f"needs {format_amounts(d.needed)}, but {format_amounts(d.free)} is free beyond {_SET_ASIDE[d.set_aside]}"


_SET_ASIDE = {
    "guarantee": "what is set aside for the guarantee of other queues",
    "restart": "what is set aside for evicted jobs that are about to restart",
    "admission": "what is set aside for admitted jobs whose pods are about to be made",
}


def _protected(d: Details) -> str:
    return f"; pods protected: {_counted(d.protected, ' by ')}" if d.protected else ""


def _victims(d: Details) -> str:
    if d.limit:
        return (_share if d.set_aside else _limit("queue {}", "limit"))(d) + _protected(d)
    return _nodes(d) + _protected(d)


def _eviction_limit(d: Details) -> str:
    needed, limit = d.needed[EVICTIONS], d.limit[EVICTIONS]
    outlook = "so it never lets them through" if needed > limit else f"of which {d.free[EVICTIONS]} are left for it"
    return f"evictions needed: {needed}; maxEvictionsPerMinute is {limit}, {outlook}"


def _until(d: Details) -> str:
    return format_time(d.until_us or 0)


def _kept(d: Details) -> str:
    nodes = sorted(set(d.kept.values()))
    where = ", ".join(nodes[:3]) + (f" and {len(nodes) - 3} more" if len(nodes) > 3 else "")
    start = (
        f"expected to start by {format_time(d.expected_start_us)}" if d.expected_start_us else "its start is not known"
    )
    if d.expected_start_us and d.expected_start_us > (d.until_us or 0):
        start = f"it may take until {format_time(d.expected_start_us)}, and the room is kept only until {_until(d)}"
    return f"room is kept for it on {where}, and {d.pods_found} of {d.pods_needed} pods have theirs; {start}"


def _quota(d: Details) -> str:
    needed, free, limit = (
        ", ".join(f"{name} {format_quantity(counted_resource(name), amounts[name])}" for name in sorted(amounts))
        for amounts in (d.needed, d.free, d.limit)
    )
    return f"needs {needed}, but the ResourceQuota {d.subject} has {free} left of {limit}"


_TEXTS: dict[Reason, Callable[[Details], str]] = {
    Reason.GROUP_MISSING: _missing_group,
    Reason.QUEUE_MISSING: lambda d: f"its queue {d.subject} does not exist",
    Reason.QUEUE_CLOSED: lambda d: f"its queue {d.subject} is not open",
    Reason.QUEUE_NOT_LEAF: lambda d: f"its queue {d.subject} has queues below it; jobs go in those",
    Reason.QUEUE_ORPHANED: lambda d: f"its queue hangs from the queue {d.subject}, which does not exist",
    Reason.QUEUE_CYCLE: lambda d: f"its queue does not hang from the root: the queue {d.subject} is its own ancestor",
    Reason.QUEUED_BEHIND: lambda d: f"its queue is first in, first out, and {d.subject} is still waiting",
    Reason.RESOURCE_QUOTA: _quota,
    Reason.ROOM_KEPT: _kept,
    Reason.UNKNOWN_TIER: lambda d: f"no HyperNode has the tier name {d.subject}",
    Reason.NOT_ENOUGH_PODS: _too_few,
    Reason.GATED: lambda d: f"held by the scheduling gate {d.subject}",
    Reason.UNSUPPORTED: lambda d: f"Tephra cannot judge {d.subject}",
    Reason.VOLUME_UNREADY: lambda d: d.subject,
    Reason.CLAIM_UNREADY: lambda d: d.subject,
    Reason.VOLUME_BINDING: lambda d: (
        f"room is held for {d.pods_found} of its pods, until the claim {d.subject} is bound"
    ),
    Reason.BACKOFF: lambda d: f"the bind of {d.subject} was refused; the next try is at {_until(d)}",
    Reason.PAUSED: lambda d: "scheduling is paused in the configuration",
    Reason.NOT_TRIED: lambda d: f"no configured action takes it up; it needs {d.subject}",
    Reason.QUEUE_CAPABILITY: _limit("queue {}", "capability"),
    Reason.QUEUE_SHARE: _share,
    Reason.QUEUE_DESERVED: lambda d: f"a queue reclaims only within its deserved: {_limit('queue {}', 'deserved')(d)}",
    Reason.QUEUE_OVERUSED: lambda d: f"queue {d.subject} holds {format_amounts(d.used)}, which is all that it deserves",
    Reason.OVERCOMMITTED: _limit("the cluster", "overcommit allowance"),
    Reason.NO_NODE_FITS: _nodes,
    Reason.NEVER_FITS: lambda d: (
        f"its minResources are {format_amounts(d.needed)}, and the whole cluster has {format_amounts(d.limit)}"
        if d.nodes is None
        else f"even with all other pods gone: {_nodes(d)}"
    ),
    Reason.RESERVED: lambda d: f"room is held for {d.pods_found} of its pods, until terminating pods have gone",
    Reason.PREEMPTION_NEVER: lambda d: f"{d.subject} has preemptionPolicy: Never",
    Reason.NO_VICTIMS: lambda d: f"no pod may be evicted for it{f': {_victims(d)}' if d.limit else _protected(d)}",
    Reason.NOT_ENOUGH_VICTIMS: lambda d: f"the pods that may be evicted are not enough: {_victims(d)}",
    Reason.SEARCH_BUDGET_SPENT: lambda d: f"the search for a placement used up its budget: {_victims(d)}",
    Reason.SEARCH_DEFERRED: lambda d: (
        f"its last search was costly and failed; the next comes after {_until(d)}, once others have had theirs"
        if d.until_us
        else "its search is left to the next session, so that other jobs do not wait for it"
    ),
    Reason.CIRCLING: lambda d: "it keeps losing the room that is freed for it; it evicts again once demand changes",
    Reason.WOULD_BE_RECLAIMED: lambda d: (
        f"it would run beyond the deserved of queue {d.subject}, while another queue waits for its own"
    ),
    Reason.EVICTION_LIMIT: _eviction_limit,
    Reason.LAW_BROKEN: lambda d: f"a fault in Tephra was caught and undone; please report it: {d.subject}",
    Reason.INTERNAL_ERROR: lambda d: f"a fault in Tephra was caught and undone; please report it: {d.subject}",
}
