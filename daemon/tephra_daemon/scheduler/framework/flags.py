"""The flags of a plugin's entry in the configuration, and the hooks that each switches."""

from collections.abc import Callable
from typing import NamedTuple

from tephra_daemon.scheduler.framework.interface import (
    AdmissionPlugin,
    HyperNodeScorePlugin,
    OrderPlugin,
    QuotaPlugin,
    ShufflePlugin,
    VictimPlugin,
)
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.hooks import Hook, hooks_of, implements
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin


class Flag(NamedTuple):
    """One of Volcano's switches for a plugin. If it applies to none, `note` says why."""

    applies_to: Callable[[type[Plugin]], bool] = lambda _: False
    default: bool = True
    note: str = ""


def _switching(*hooks: Hook) -> Flag:
    return Flag(lambda plugin: implements(plugin, *hooks))


def _voting(hook: Hook) -> Flag:
    return Flag(lambda plugin: implements(plugin, hook, VictimPlugin.protects) and not plugin.vetoes_only)


_NEVER_ASKED = "It has no effect in Volcano either"
_SUB_GROUPS = "Sub-groups are always placed whole, and in order"
FLAGS = {
    "enableQueueOrder": _switching(OrderPlugin.queue_order),
    "enableJobOrder": _switching(OrderPlugin.job_order),
    "enableTaskOrder": _switching(OrderPlugin.task_order),
    "enableJobEnqueued": _switching(AdmissionPlugin.admits, AdmissionPlugin.gate),
    "enableJobReady": Flag(lambda plugin: plugin.keeps_gangs),
    "enableJobPipelined": Flag(
        lambda plugin: plugin.reserves_whole_gangs or implements(plugin, AdmissionPlugin.deadline_us)
    ),
    "enabledOverused": _switching(QuotaPlugin.overused),
    "enabledAllocatable": _switching(QuotaPlugin.limits),
    "enablePredicate": _switching(*hooks_of(FilterPlugin)),
    "enableNodeOrder": _switching(*hooks_of(ScorePlugin)),
    "enableJobStarving": _switching(VictimPlugin.starving),
    "enablePreemptive": _switching(QuotaPlugin.may_reclaim),
    "enablePreemptable": _voting(VictimPlugin.preemptable),
    "enableReclaimable": _voting(VictimPlugin.reclaimable),
    "enabledVictim": _switching(*hooks_of(ShufflePlugin)),
    "enableHierarchy": Flag(lambda plugin: plugin.hierarchical, default=False),
    "enabledHyperNodeOrder": _switching(*hooks_of(HyperNodeScorePlugin)),
    "enabledHyperNodeGradient": Flag(lambda plugin: plugin.prefers_low_tiers),
    "enabledSubJobReady": Flag(note=_SUB_GROUPS),
    "enabledSubJobPipelined": Flag(note=_SUB_GROUPS),
    "enabledSubJobOrder": Flag(note=_SUB_GROUPS),
    "enableBestNode": Flag(note="No plugin in Volcano implements it either"),
    "enableTargetJob": Flag(note=_NEVER_ASKED),
    "enableReservedNodes": Flag(note=_NEVER_ASKED),
    "EnabledClusterOrder": Flag(default=False, note=_NEVER_ASKED),
}
