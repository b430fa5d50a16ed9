"""Volcano's PodGroup, Queue and HyperNode as manifests."""

from tephra_events.manifests import annotations as keys
from tephra_events.manifests.placement import PREFERRED, REQUIRED
from tephra_events.manifests.writers.values import (
    Manifest,
    label_selector,
    metadata,
    omit_empty,
    quantities,
    seconds,
    truth,
)
from tephra_events.model.constraints import NetworkLimit, NodeGroups, SubGroupPolicy
from tephra_events.model.objects import HyperNode, PodGroup, Portion, Queue


def group_manifest(group: PodGroup) -> Manifest:
    spec = omit_empty(
        minMember=group.min_member,
        minTaskMember=dict(group.min_role_member),
        queue=group.queue,
        priorityClassName=group.priority_class,
        networkTopology=_network(group.network),
        subGroupPolicy=[_sub_groups(policy) for policy in group.sub_groups],
    )
    if group.min_resources is not None:
        spec["minResources"] = quantities({**group.min_resources, **group.min_quota})
    annotations = {
        keys.PREEMPTABLE: truth(group.preemptable),
        keys.MOVABLE: truth(group.movable),
        keys.RUN_TIME: seconds(group.run_time_us),
        keys.SLA_WAIT: seconds(group.sla_wait_us),
        keys.MIN_AVAILABLE: _portion(group.min_available),
        keys.MAX_UNAVAILABLE: _portion(group.max_unavailable),
        keys.ROLE_AFFINITY: ";".join(map(",".join, group.role_affinity)),
        keys.ROLE_ANTI_AFFINITY: ";".join(map(",".join, group.role_anti_affinity)),
        keys.ROLE_ORDER: ",".join(group.role_order),
    }
    return {
        "metadata": metadata(group, annotations=omit_empty(**annotations)),
        "spec": spec,
        "status": {"phase": group.phase},
    }


def queue_manifest(queue: Queue) -> Manifest:
    spec = omit_empty(
        weight=queue.weight,
        priority=queue.priority or None,
        capability=quantities(queue.capability),
        guarantee=omit_empty(resource=quantities(queue.guarantee)),
        deserved=quantities(queue.deserved),
        reclaimable=queue.reclaimable,
        parent=queue.parent,
        dequeueStrategy="fifo" if queue.fifo else None,
    )
    if queue.node_groups is not None:
        spec["affinity"] = _node_groups(queue.node_groups)
    path = {
        keys.HIERARCHY: "/".join(("root", *(name for name, _ in queue.hierarchy))),
        keys.HIERARCHY_WEIGHTS: "/".join(("1", *(str(w).removesuffix(".0") for _, w in queue.hierarchy))),
    }
    terms = {keys.MIN_RUN_TIME: seconds(queue.min_run_time_us), keys.MOVABLE: truth(queue.movable)}
    annotations = (path if queue.hierarchy else {}) | omit_empty(**terms)
    return {"metadata": metadata(queue, annotations=annotations), "spec": spec, "status": {"state": queue.state}}


def hypernode_manifest(domain: HyperNode) -> Manifest:
    members = [
        *(("Node", {"exactMatch": {"name": name}}) for name in domain.nodes),
        *(("Node", {"regexMatch": {"pattern": pattern}}) for pattern in domain.patterns),
        *(("Node", {"labelMatch": label_selector(selector)}) for selector in domain.selectors),
        *(("HyperNode", {"exactMatch": {"name": name}}) for name in domain.children),
    ]
    listed = [{"type": kind, "selector": selector} for kind, selector in members]
    return {"spec": omit_empty(tier=domain.tier, tierName=domain.tier_name, members=listed)}


def _network(limit: NetworkLimit | None) -> Manifest | None:
    if limit is None:
        return None
    return omit_empty(
        mode="hard" if limit.hard else "soft", highestTierAllowed=limit.tier, highestTierName=limit.tier_name
    )


def _sub_groups(policy: SubGroupPolicy) -> Manifest:
    return omit_empty(
        name=policy.name,
        labelSelector=label_selector(policy.selector or None),
        matchLabelKeys=list(policy.keys),
        subGroupSize=policy.size,
        minSubGroups=policy.min_groups,
        networkTopology=_network(policy.network),
    )


def _portion(portion: Portion | None) -> str | None:
    return None if portion is None else f"{portion.amount}{'%' * portion.percent}"


def _node_groups(groups: NodeGroups) -> Manifest:
    return omit_empty(
        nodeGroupAffinity=omit_empty(**{REQUIRED: list(groups.required), PREFERRED: list(groups.preferred)}),
        nodeGroupAntiAffinity=omit_empty(**{REQUIRED: list(groups.forbidden), PREFERRED: list(groups.avoided)}),
    )
