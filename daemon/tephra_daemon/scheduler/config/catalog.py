"""The actions and the metrics source that the configuration can name. Each plugin lists its own arguments."""

from typing import NamedTuple

from tephra_daemon.scheduler.framework.arguments import Argument, unneeded


class Action(NamedTuple):
    """An action's entry in the configuration reference."""

    summary: str
    arguments: tuple[Argument, ...] = ()


# Volcano ignores these on an action that does not read them, so they are accepted on every one.
SEARCH_TUNING = (
    *unneeded("Identical pods always share their results", "predicateErrorCacheEnable"),
    *unneeded("Victims are always checked against every rule", "enableTopologyAwarePreemption"),
    *unneeded(
        "Every node is considered, in one thread",
        *("topologyAwarePreemptWorkerNum", "minCandidateNodesPercentage"),
        *("minCandidateNodesAbsolute", "maxCandidateNodesAbsolute"),
    ),
)
_GANG_EVICTION = (
    Argument(
        "allowWholeBundle", "true", "Whether a whole gang may be evicted, and not only its pods above `minMember`"
    ),
    *unneeded("Domains are tried cheapest first, within `searchBudget`", "maxDomains"),
)
ACTIONS = {
    "enqueue": Action("Admits Pending jobs whose `minResources` the plugins accept. Without it, `allocate` admits all"),
    "allocate": Action("Places pods that request resources, and binds pipelined pods once their capacity is free"),
    "backfill": Action("Places pods that request nothing"),
    "preempt": Action("Evicts pods from a starving job's own queue"),
    "reclaim": Action("Evicts pods from other queues that use more than they deserve"),
    "gangpreempt": Action(
        "Evicts whole gangs of lower priority, or their pods above `minMember`, from the same queue", _GANG_EVICTION
    ),
    "gangreclaim": Action(
        "Evicts whole gangs, or their pods above `minMember`, from queues that use more than they deserve",
        _GANG_EVICTION,
    ),
    "shuffle": Action("Evicts the pods that `tdm` or `rescheduling` want moved, unless they are protected"),
    "defragment": Action(
        "Moves pods that opt in, so that a job can start on capacity that is free but scattered. Not in Volcano",
        (
            Argument("after", "10m", "How long a job waits for capacity before pods are moved for it"),
            Argument("moveInterval", "1h", "The shortest time between two moves of the same workload"),
        ),
    ),
    "reserve": Action(
        "Reserves capacity for a job that has waited long. Its position in `actions` does not matter. Not in Volcano",
        (
            Argument("after", "10m", "How long a job waits before capacity is reserved for it"),
            Argument("hold", "4h", "The longest that one reservation lasts"),
            Argument("maxJobs", "1", "How many jobs can have capacity reserved at once"),
            Argument(
                "maxPercent", "100", "The largest percentage of any resource that all reservations together may take"
            ),
            Argument(
                "margin", "1m", "How long before the expected start a job that borrows the reserved capacity must end"
            ),
        ),
    ),
}

REFUSED_PLUGINS = {
    "extender": (
        "it needs whole Pod objects, which the log does not store, and live replies, which cannot be replayed; "
        "write the rule as a Python plugin instead (see docs/guides/plugins.md)"
    ),
}


METRICS = (
    Argument("type", "", "`prometheus`. Volcano's `prometheus_adaptor` and `elasticsearch` are refused"),
    Argument("address", "", "The URL of Prometheus"),
    Argument("interval", "30s", "How often Prometheus is queried"),
    Argument("tls.insecureSkipVerify", "false", "Accept any certificate"),
    *unneeded("Only Prometheus is read", "elasticsearch.NAME"),
)
