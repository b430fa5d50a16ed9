"""What protects pods from eviction, as text for people."""

from collections.abc import Mapping

from tephra_events.text import counts_text

_PROTECTIONS = {
    "optional claimant": "in gangs, which are not evicted for a pod above minMember",
    "equal rank": "that no plugin ranks below {job}",
    "default": "because no plugin is configured to allow evictions",
    "another subtree": "in queues whose quota {job} cannot use",
    "a reservation": "that a pipelined pod has affinity to",
    "a bind in this session": "bound in this session",
    "essential pod": "essential to their jobs",
    "backoff": "whose eviction was just refused",
    "not movable": "not marked as movable",
    "its replacement could not start": "whose replacement could not start",
    "priority": "whose priority is not low enough",
    "pdb": "by a PodDisruptionBudget",
    "guarantee": "by a queue's guarantee",
    **{
        field: f"by {field}"
        for field in ("preemptable: false", "reclaimable: false", "minMember", "maxRetry", "minRunTime", "moveInterval")
    },
}
"""Words for the keys of `protected`. Any other key is the name of a plugin."""


def describe_protection(rule: str, job: str = "this job") -> str:
    """A key of `protected`, as words that follow "protected pods". `job` is the one that may not evict them."""
    return _PROTECTIONS[rule].format(job=job) if rule in _PROTECTIONS else f"by the {rule} plugin"


def describe_protections(protected: Mapping[str, int], job: str = "this job") -> str:
    return counts_text({describe_protection(rule, job): pods for rule, pods in protected.items()})
