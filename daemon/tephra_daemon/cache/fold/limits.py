"""The limits on what one pod or group may ask the scheduler to judge, all far above real use (law 13)."""

from typing import TypeVar

from msgspec.structs import replace

from tephra_events.model.constraints import UNCONSTRAINED, Constraints
from tephra_events.model.objects import AnyObject, Pod, PodGroup

MOST_RESOURCES = 100
MOST_POD_TERMS = 100
MOST_NODE_REQUIREMENTS = 5000
MOST_CLAIMS = 1000
MOST_CONTAINERS = 100
MOST_RESOURCE_CLAIMS = 64
_Object = TypeVar("_Object", bound=AnyObject)


def within_limits(given: _Object) -> _Object:
    """One that is past a limit asks for nothing, and waits as Unsupported. A pod that is on a node is left as it is."""
    if isinstance(given, Pod) and not given.node and (excess := _excess_of(given)):
        unsupported = (excess, *given.unsupported)
        return replace(
            given,
            requests={},
            scoring_requests={},
            constraints=UNCONSTRAINED,
            claims=(),
            resource_claims=(),
            pinned_cpus=(),
            unsupported=unsupported,
        )
    if isinstance(given, PodGroup) and len(given.min_resources or ()) > MOST_RESOURCES:
        unsupported = (f"more than {MOST_RESOURCES} resource names in the minResources", *given.unsupported)
        return replace(given, min_resources=None, min_quota={}, unsupported=unsupported)
    return given


def _excess_of(pod: Pod) -> str:
    rules = pod.constraints
    if len(pod.requests) > MOST_RESOURCES:
        return f"more than {MOST_RESOURCES} resource names in the requests"
    if len(pod.claims) > MOST_CLAIMS:
        return f"more than {MOST_CLAIMS} claims in the volumes"
    if len(pod.containers) > MOST_CONTAINERS:
        return f"more than {MOST_CONTAINERS} containers with extended resources"
    if len(pod.pinned_cpus) > MOST_CONTAINERS:
        return f"more than {MOST_CONTAINERS} containers with whole CPUs"
    if len(pod.resource_claims) > MOST_RESOURCE_CLAIMS:
        return f"more than {MOST_RESOURCE_CLAIMS} entries in the resourceClaims"
    if rules is UNCONSTRAINED:
        return ""
    if sum(map(len, (rules.affinity, rules.anti_affinity, rules.preferred_pods, rules.spread))) > MOST_POD_TERMS:
        return f"more than {MOST_POD_TERMS} terms in the pod affinity and topology spread"
    if _node_requirements(rules) > MOST_NODE_REQUIREMENTS:
        return f"more than {MOST_NODE_REQUIREMENTS} requirements in the node selection and tolerations"
    return ""


def _node_requirements(rules: Constraints) -> int:
    terms = (*(rules.node_affinity or ()), *rules.preferred_nodes)
    return len(rules.node_selector) + len(rules.tolerations) + sum(max(1, len(t.labels) + len(t.names)) for t in terms)
