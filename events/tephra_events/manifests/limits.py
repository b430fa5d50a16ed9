"""Objects whose figures something else works out: disruption budgets, quotas and measured usage."""

from tephra_events.fields import Fields
from tephra_events.manifests.metadata import identity, namespaced_identity, read_time
from tephra_events.manifests.resources import quota_amounts
from tephra_events.manifests.selectors import label_selector
from tephra_events.model.objects import NodeUsage, PodDisruptionBudget, ResourceQuota


def to_disruption_budget(item: Fields) -> PodDisruptionBudget:
    """As in the Eviction API, a budget whose status is older than its spec allows nothing."""
    metadata, status, selector = item.map("metadata"), item.map("status"), label_selector(item.map("spec"), "selector")
    is_outdated = status.integer("observedGeneration") < metadata.integer("generation")
    return PodDisruptionBudget(
        **namespaced_identity(metadata),
        selector=selector or (),
        selects_all=selector == () and item.text("apiVersion") != "policy/v1beta1",  # in which it matched no pod
        allowed=0 if is_outdated else max(status.integer("disruptionsAllowed"), 0),
        disrupted=tuple(sorted(status.map("disruptedPods").names())),
    )


def to_resource_quota(item: Fields) -> ResourceQuota:
    """A manifest that has not been through a cluster has no status yet."""
    status = item.map("status")
    return ResourceQuota(
        **namespaced_identity(item.map("metadata")),
        hard=quota_amounts(status.map("hard") or item.map("spec").map("hard")),
        used=quota_amounts(status.map("used")),
    )


def to_node_usage(item: Fields) -> NodeUsage:
    measured_us = read_time(item, "measuredAt")
    if measured_us is None:
        item.fail("measuredAt", "is required")
    cpu, memory = (
        {node: figures.number(node, 0, least=0, most=100) for node in figures.names()}
        for figures in (item.map("cpu"), item.map("memory"))
    )
    return NodeUsage(**identity(item.map("metadata")), measured_us=measured_us, cpu=cpu, memory=memory)
