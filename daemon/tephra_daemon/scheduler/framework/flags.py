"""The flags of a plugin's entry in the configuration, and the hooks that each switches."""

from typing import NamedTuple

from tephra_daemon.scheduler.framework.plugin import Plugin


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
