"""The actions, flags and settings that the configuration can name. Each plugin lists its own arguments."""

from typing import NamedTuple

from tephra_daemon.scheduler.arguments import Argument, unneeded
from tephra_daemon.scheduler.plugin import Plugin


class Action(NamedTuple):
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
    "deviceshare": "it needs a device plugin's inventory of each card, and writes to pods during a session",
    "numa-aware": "it needs Numatopology objects, which the log does not carry",
    "extender": "answers from another service could not be replayed",
}


class Flag(NamedTuple):
    """It switches the plugin's answers to some questions. With none, `note` says why it has no effect."""

    questions: tuple[str, ...] = ()
    default: bool = True
    note: str = ""

    def applies_to(self, name: str, plugin: type[Plugin]) -> bool:
        return name in plugin.other_flags or any(plugin.answers(question) for question in self.questions)


_NEVER_ASKED = "Volcano never asks a plugin this either"
_SUB_GROUPS = "Sub-groups are always placed whole, and in order"
FLAGS = {
    "enableQueueOrder": Flag(("queue_order",)),
    "enableJobOrder": Flag(("job_order",)),
    "enableTaskOrder": Flag(("task_order",)),
    "enableJobEnqueued": Flag(("admits",)),
    "enableJobReady": Flag(),
    "enableJobPipelined": Flag(),
    "enabledOverused": Flag(("overused",)),
    "enabledAllocatable": Flag(("limits",)),
    "enablePredicate": Flag(("node_rules", "peer_rules", "trait_rules")),
    "enableNodeOrder": Flag(("node_scoring", "trait_scoring")),
    "enableJobStarving": Flag(("starving",)),
    "enablePreemptive": Flag(("may_reclaim",)),
    "enablePreemptable": Flag(("preemptable",)),
    "enableReclaimable": Flag(("reclaimable",)),
    "enabledVictim": Flag(("shuffle",)),
    "enableHierarchy": Flag(default=False),
    "enabledHyperNodeOrder": Flag(("domain_scores",)),
    "enabledHyperNodeGradient": Flag(),
    "enabledSubJobReady": Flag(note=_SUB_GROUPS),
    "enabledSubJobPipelined": Flag(note=_SUB_GROUPS),
    "enabledSubJobOrder": Flag(note=_SUB_GROUPS),
    "enableBestNode": Flag(note="No plugin of Volcano's answers this either"),
    "enableTargetJob": Flag(note=_NEVER_ASKED),
    "enableReservedNodes": Flag(note=_NEVER_ASKED),
    "EnabledClusterOrder": Flag(default=False, note=_NEVER_ASKED),
}

METRICS = (
    Argument("type", "", "`prometheus`. Volcano's `prometheus_adaptor` and `elasticsearch` are refused"),
    Argument("address", "", "The URL of Prometheus"),
    Argument("interval", "30s", "How often it is asked"),
    Argument("tls.insecureSkipVerify", "false", "Accept any certificate"),
    *unneeded("Only Prometheus is read", "elasticsearch.NAME"),
)
