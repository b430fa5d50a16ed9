"""The annotations that the device plugins read."""

from tephra_daemon.kube.watch.candidates import BIND_PHASE, GPU_ASSIGNED, LAST_TIME, TIME_KEYS, VGPU_NODE
from tephra_events.manifests.cards import ASSIGNMENT, GPU_INDEX, assignment_text
from tephra_events.model.decisions import Bind
from tephra_events.model.devices import Container, DeviceKind, Devices, cards_among
from tephra_events.model.objects import Pod

BIND_TIME, TO_ALLOCATE = "volcano.sh/bind-time", "volcano.sh/devices-to-allocate"
_SECOND_NS = 10**9


def to_allocate(devices: Devices, pod: Pod, count_resource: str) -> Devices:
    """The GPUs that the kubelet will ask the plugin for.

    It asks nothing for a vGPU container that names only memory.
    """
    containers = pod.containers or (Container(limits=pod.requests),)
    counted = {container.position for container in containers if container.limits.get(count_resource)}
    return tuple(one for one in cards_among(devices) if one.kind == "gpushare" or one.position in counted)


def for_binding(bind: Bind, asked: Devices, now_ns: int, before: int = LAST_TIME) -> dict[str, str]:
    """The annotations of a Binding, with a time below `before`.

    A Binding cannot remove an annotation, so each one that may be left over gets a value.
    """
    if not (cards := cards_among(bind.devices)):
        return {}
    text, now_s = assignment_text(cards), now_ns // _SECOND_NS
    if cards[0].kind == "gpushare":
        return {GPU_INDEX: text, TIME_KEYS["gpushare"]: str(min(now_ns, before - 1)), GPU_ASSIGNED: "false"}
    return {
        VGPU_NODE: bind.node,
        BIND_PHASE: "allocating" if asked else "success",
        TIME_KEYS["vgpu"]: str(min(now_s, before - 1) if asked else LAST_TIME),
        BIND_TIME: str(now_s),
        ASSIGNMENT: text,
        TO_ALLOCATE: assignment_text(asked) if asked else "",
    }


def for_giving_up(kind: DeviceKind) -> dict[str, str]:
    """What the vGPU plugin writes when it fails.

    The pod keeps its GPUs, and the plugin guesses every other pod first.
    """
    return {TIME_KEYS[kind]: str(LAST_TIME)} | ({BIND_PHASE: "failed"} if kind == "vgpu" else {})
