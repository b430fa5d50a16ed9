"""The pods that a device plugin may take for the one that its kubelet asks about. The kubelet does not name it."""

import re
from typing import NamedTuple

from tephra_daemon.kube.client.api import Json
from tephra_events.manifests.cards import GPU_INDEX
from tephra_events.model.devices import DeviceKind

VGPU_NODE, BIND_PHASE, GPU_ASSIGNED = "volcano.sh/vgpu-node", "volcano.sh/bind-phase", "volcano.sh/gpu-assigned"
TIME_KEYS: dict[DeviceKind, str] = {"vgpu": "volcano.sh/vgpu-time", "gpushare": "volcano.sh/predicate-time"}
LAST_TIME = 2**64 - 1
"""The time of a pod that is to be taken last. The plugins also give it to one whose time they cannot read."""

_TIME = re.compile("[0-9]{1,20}")


class Candidate(NamedTuple):
    """A pod as the device plugin of one node sees it. Of its candidates, it takes the one with the smallest time."""

    kind: DeviceKind
    node: str
    time: int
    is_expected: bool
    """Whether that node's kubelet has yet to admit the pod. Otherwise its annotations are left over."""


def to_candidate(pod: Json) -> Candidate | None:
    annotations = pod["metadata"].get("annotations") or {}
    if VGPU_NODE not in annotations and GPU_INDEX not in annotations:
        return None
    node = pod["spec"].get("nodeName", "")
    if node and GPU_INDEX in annotations and annotations.get(GPU_ASSIGNED, "false") == "false":
        found = Candidate("gpushare", node, _time(annotations, "gpushare"), _awaits_admission(pod))
        if found.time < LAST_TIME:
            return found
    named = annotations.get(VGPU_NODE)  # the vGPU plugin asks neither where the pod is bound, nor whether it has ended
    is_expected = named == node and annotations.get(BIND_PHASE) == "allocating" and _awaits_admission(pod)
    time = _time(annotations, "vgpu")
    return Candidate("vgpu", named, time, is_expected) if named and time < LAST_TIME else None


def _time(annotations: Json, kind: DeviceKind) -> int:
    text = annotations.get(TIME_KEYS[kind], "")
    return int(text) if _TIME.fullmatch(text) else LAST_TIME


def _awaits_admission(pod: Json) -> bool:
    """The kubelet calls the plugin as it admits a pod, and only then gives it a start time."""
    status = pod.get("status") or {}
    is_new = status.get("phase", "Pending") == "Pending" and not status.get("startTime")
    return is_new and "deletionTimestamp" not in pod["metadata"]
