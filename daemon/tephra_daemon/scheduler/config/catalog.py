"""The actions, flags and settings that the configuration can name. Each plugin lists its own arguments."""

from typing import NamedTuple

from tephra_daemon.scheduler.framework.arguments import Argument, unneeded


class Action(NamedTuple):
    """An action's entry in the configuration reference."""

    summary: str
    arguments: tuple[Argument, ...] = ()


# Volcano ignores these on an action that does not read them, so they are accepted on every one.
SEARCH_TUNING = (
    *unneeded("Pods of one shape always share their results", "predicateErrorCacheEnable"),
    *unneeded("Victims are always checked against every rule", "enableTopologyAwarePreemption"),
    *unneeded(
        "Every node is considered, in one thread",
        *("topologyAwarePreemptWorkerNum", "minCandidateNodesPercentage"),
        *("minCandidateNodesAbsolute", "maxCandidateNodesAbsolute"),
    ),
)
_GANG_EVICTION = (
    Argument("allowWholeBundle", "true", "Whether a gang may go whole, and not only its spare pods"),
    *unneeded("Domains are tried cheapest first, within `searchBudget`", "maxDomains"),
)
ACTIONS = {
    "enqueue": Action("Admits Pending jobs whose `minResources` the plugins accept. Without it, `allocate` admits all"),
    "allocate": Action("Places pods that request something, and binds pods whose reserved room is free"),
    "backfill": Action("Places pods that request nothing"),
    "preempt": Action("Evicts from a starving job's own queue"),
    "reclaim": Action("Evicts from other queues that hold more than they deserve"),
    "gangpreempt": Action("Evicts spare pods or whole gangs of lower priority from the same queue", _GANG_EVICTION),
    "gangreclaim": Action("Evicts spare pods or whole gangs from queues over their deserved", _GANG_EVICTION),
    "shuffle": Action("Evicts the pods that `tdm` or `rescheduling` want moved, unless they are protected"),
    "defragment": Action(
        "Moves pods that opt in, so that a job can start on capacity that is free but scattered. Tephra's own",
        (
            Argument("after", "10m", "How long a job waits for capacity before pods are moved for it"),
            Argument("moveInterval", "1h", "How long after a move no pod of the same workload is moved"),
        ),
    ),
    "reserve": Action(
        "Keeps room for a job that has been blocked for long, wherever it stands in the list. Tephra's own",
        (
            Argument("after", "10m", "How long a job is blocked before room is kept for it"),
            Argument("hold", "4h", "How long room is kept at a stretch"),
            Argument("maxJobs", "1", "For how many jobs room is kept at once"),
            Argument("maxPercent", "100", "The most of any resource of the cluster that is kept, for all together"),
            Argument("margin", "1m", "How long before the expected start a job that borrows the room must end"),
        ),
    ),
}

REFUSED_PLUGINS = {
    "extender": (
        "it needs whole pods, which the log does not hold, and live replies, which could not be replayed; "
        "write the rule as a Python plugin instead (see docs/guides/plugins.md)"
    ),
}


METRICS = (
    Argument("type", "", "`prometheus`. Volcano's `prometheus_adaptor` and `elasticsearch` are refused"),
    Argument("address", "", "The URL of Prometheus"),
    Argument("interval", "30s", "How often it is asked"),
    Argument("tls.insecureSkipVerify", "false", "Accept any certificate"),
    *unneeded("Only Prometheus is read", "elasticsearch.NAME"),
)
