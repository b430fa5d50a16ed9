"""Giving a workload's GPUs the form that a configuration can schedule, so that each meets the same work."""

from collections.abc import Mapping, Sequence
from typing import Any

from tephra_daemon.cache.settings import SharingSettings
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT
from tephra_events.model.objects import Node
from tephra_events.text import counted
from tephra_replay.simulate.as_vgpus import as_vgpus, with_cards
from tephra_replay.simulate.as_whole_gpus import as_whole_gpus
from tephra_replay.simulate.cards import CardReader
from tephra_replay.simulate.workload import ONE_GPU, Workload

_SWITCHES = {"vgpu": "VGPUEnable", "gpu-memory": "GPUSharingEnable", "gpu-number": "GPUNumberEnable"}


def default_config(workload: Workload) -> tuple[Mapping[str, Any], list[str]]:
    """The configuration for a workload that is given none, and notes on it."""
    if workload.config or not _shares(workload):
        return workload.config or HELM_DEFAULT, []
    arguments = {"deviceshare.VGPUEnable": True, "deviceshare.SchedulePolicy": "binpack"}
    plugin = {"name": "deviceshare", "arguments": arguments | {"deviceshare.ScheduleWeight": 10}}
    *tiers, last = HELM_DEFAULT["tiers"]
    note = "some pods request part of a GPU, so the configuration is Helm's with deviceshare added (vGPUs, binpack)"
    return {**HELM_DEFAULT, "tiers": [*tiers, {"plugins": [*last["plugins"], plugin]}]}, [note]


def adapted_to(workload: Workload, settings: SharingSettings | None) -> tuple[Workload, list[str]]:
    """The workload as a scheduler with those settings is given it, and notes on that."""
    reader, mode = CardReader(workload, settings), settings.mode if settings else ""
    asking = _pods_by_scheme(workload, reader)
    if asking.get(mode) or (workload.config and not asking):
        return workload, []
    if asking:
        commonest = max(asking, key=asking.__getitem__)
        return as_whole_gpus(workload, reader), [_how_to_share(sum(asking.values()), commonest)]
    shares = _shares(workload)
    if mode == "vgpu" and (shares or reader.kinds):
        return as_vgpus(workload, reader), []
    return as_whole_gpus(workload, reader), [_how_to_share(shares, "vgpu")] * bool(shares)


def like_recorded(nodes: Sequence[Node], workload: Workload) -> Sequence[Node]:
    """Nodes that are to replace a history's. If its pods ask for vGPUs, their GPUs are like its commonest one."""
    reader = CardReader(workload, None)
    cards = [card for node in workload.all_nodes for card in node.vgpu_cards if card.healthy]
    if not (cards and "vgpu" in _pods_by_scheme(workload, reader)):
        return nodes
    [(kind, _)] = reader.kinds.most_common(1)
    like = next((card for card in cards if (card.type.upper(), card.memory) == (kind.type, kind.memory)), cards[0])
    return [with_cards(node, like, reader.config) for node in nodes]


def _shares(workload: Workload) -> int:
    return sum(0 < member.gpus < ONE_GPU for job in workload.jobs for member in job.members)


def _pods_by_scheme(workload: Workload, reader: CardReader) -> dict[str, int]:
    """How many pods request shared GPUs, for each sharing scheme that is in use."""
    pods = [member.pod for job in workload.jobs for member in job.members] if reader.kinds else []
    counts = {mode: sum(bool(scheme.request(pod)) for pod in pods) for mode, scheme in reader.schemes.items()}
    return {mode: count for mode, count in counts.items() if count}


def _how_to_share(pods: int, mode: str) -> str:
    return (
        f"GPUs are not shared, so each fractional request ({counted(pods, 'pod')}) takes a whole GPU, "
        "of which only the requested fraction counts as used; "
        f"to share GPUs, add the deviceshare plugin with deviceshare.{_SWITCHES[mode]}: true"
    )
