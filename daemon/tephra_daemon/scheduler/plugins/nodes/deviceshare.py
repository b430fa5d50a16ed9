"""GPU sharing. The cache keeps the cards and says what fits; this has the settings, the policy and the score."""

from functools import partial
from typing import Literal

import numpy as np

from tephra_daemon.cache.cards import Ask, CardRequest, CardUse
from tephra_daemon.cache.devices.card_uses import CardColumns
from tephra_daemon.cache.model import Free, Task
from tephra_daemon.cache.settings import SharingSettings
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.views import Scoring
from tephra_daemon.scheduler.plugins.nodes._card_audit import misfit
from tephra_events.fields import Fields

_MODES: dict[str, Literal["vgpu", "gpu-memory", "gpu-number"]] = {
    "deviceshare.VGPUEnable": "vgpu",
    "deviceshare.GPUSharingEnable": "gpu-memory",
    "deviceshare.GPUNumberEnable": "gpu-number",
}
_ASCEND = ("deviceshare.AscendHAMiVNPUEnable", "deviceshare.AscendMindClusterVNPUEnable")
_NAME, _NAMESPACE = "deviceshare.KnownGeometriesCMName", "deviceshare.KnownGeometriesCMNamespace"
_DEFAULT_NAME, _DEFAULT_NAMESPACE = "volcano-vgpu-device-config", "kube-system"
_RULES = "deviceshare.GPUExclusiveRules"
_MOST_RULES = 50
_SCALE = 1000
_UNUSABLE = 2**62


class DeviceShare(Plugin, FilterPlugin, ScorePlugin):
    """Volcano's deviceshare plugin, for NVIDIA GPUs."""

    name = "deviceshare"
    summary = "Lets pods share single GPUs: vGPU with HAMi-core or dynamic MIG, or gpushare"
    arguments = (
        Argument("deviceshare.VGPUEnable", "false", "Share GPUs as vGPUs. Only one of the three modes may be enabled"),
        Argument("deviceshare.GPUSharingEnable", "false", "gpushare: a pod's `gpu-memory` goes on one GPU"),
        Argument("deviceshare.GPUNumberEnable", "false", "gpushare: a pod takes `gpu-number` unused GPUs"),
        Argument("deviceshare.SchedulePolicy", "", "`binpack` or `spread`, among a node's GPUs and in the node score"),
        Argument("deviceshare.ScheduleWeight", "0", "The weight of that policy's node score"),
        Argument("deviceshare.NodeLockEnable", "false", "Whether the bridge also sets the device plugin's node lock"),
        Argument(_NAME, _DEFAULT_NAME, "The device ConfigMap"),
        Argument(_NAMESPACE, _DEFAULT_NAMESPACE, "The namespace of the device ConfigMap"),
        Argument(_RULES, "", "A list of label maps. Pods that match the same map never share a GPU"),
        *(Argument(name, "false", "Only false is accepted: Ascend NPUs are not supported") for name in _ASCEND),
    )

    def __init__(self, arguments: Fields) -> None:
        for name in filter(arguments.flag, _ASCEND):
            arguments.fail(name, "is not supported: Tephra shares NVIDIA GPUs, and no Ascend NPUs")
        enabled = list(filter(arguments.flag, _MODES))
        for other in enabled[1:]:
            arguments.fail(other, f"cannot be true together with {enabled[0]}")
        self._policy = arguments.choice("deviceshare.SchedulePolicy", ("", "binpack", "spread"), "")
        self._weight = arguments.integer("deviceshare.ScheduleWeight", least=0)
        config_map = f"{arguments.text(_NAMESPACE, _DEFAULT_NAMESPACE)}/{arguments.text(_NAME, _DEFAULT_NAME)}"
        rules, locks = _exclusive_rules(arguments), arguments.flag("deviceshare.NodeLockEnable")
        self.sharing = SharingSettings(_MODES[enabled[0]], config_map, rules, locks) if enabled else None

    def broken_rule(self, task: Task) -> str | None:
        return misfit(task)

    def card_order(self, ask: Ask, use: CardUse) -> tuple[int, ...]:
        if self.sharing and self.sharing.mode != "vgpu":
            return (0,)
        return {"binpack": (-use.memory,), "spread": (use.shares,), "": ()}[self._policy]

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        if not (shape.cards and shape.cards.kind == "vgpu" and self._policy and self._weight):
            return Scoring()
        return Scoring(preferences=[partial(self._scores, shape.cards, table)])

    def _scores(self, request: CardRequest, table: NodeTable, rows: Ints) -> Floats:
        """Each container's cards are scored as if it were the pod's only one."""
        columns, total = CardColumns.of(table), np.zeros(len(rows), np.int64)
        for ask in request.asks:
            keys = columns.figures((ask, self._policy, "key"), partial(self._key, ask), Free.LATER, rows)
            scores = columns.figures((ask, self._policy), partial(self._score, ask), Free.LATER, rows)
            taken = np.argsort(keys, axis=0, kind="stable")[: ask.cards]
            total += np.take_along_axis(scores, taken, axis=0).sum(axis=0)
        return ((total + _SCALE // 2) // _SCALE * self._weight).astype(np.float64)

    def _key(self, ask: Ask, use: CardUse) -> int:
        return min(self.card_order(ask, use)[0], _UNUSABLE) if ask.capacity(use) else _UNUSABLE

    def _score(self, ask: Ask, use: CardUse) -> int:
        if not ask.capacity(use):
            return 0
        if self._policy == "spread":
            return 100 * _SCALE * (not use.shares)
        return 100 * _SCALE * min(use.memory + ask.charge_on(use), use.kind.memory) // max(use.kind.memory, 1)


def _exclusive_rules(arguments: Fields) -> tuple[tuple[tuple[str, str], ...], ...]:
    rules = arguments.maps(_RULES)
    if len(rules) > _MOST_RULES:
        arguments.fail(_RULES, f"has more than the limit of {_MOST_RULES} rules")
    return tuple(tuple((key, rule.text(key)) for key in sorted(rule.names())) for rule in rules if rule.names())
