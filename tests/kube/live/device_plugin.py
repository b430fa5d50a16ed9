"""Nodes with shared GPUs, and a stand-in for their kubelet and device plugin. It acts only when the test says so."""

import json
import zlib

from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from tests.kube.live.manifests import group, manifest, node, pod
from tests.kube.live.plane import KINDS
from tests.support.command import eventually

LAST = str(2**64 - 1)
CARD_MEMORY = 16000


def sharing_node(name, offered, annotations=None):
    made = node(name, gpu=0)
    made["metadata"]["annotations"] = annotations
    made["status"]["allocatable"].update({resource: str(amount) for resource, amount in offered.items()})
    return made


def vgpu_node(name, cards=4, mode="hami-core", register=None):
    listed = "".join(f"{name}-card{i},10,{CARD_MEMORY},NVIDIA-A30,true,{mode}:" for i in range(cards))
    offered = {VGPU_NUMBER: 10 * cards, VGPU_MEMORY: CARD_MEMORY * cards, VGPU_CORES: 100 * cards}
    return sharing_node(name, offered, {"volcano.sh/node-vgpu-register": register or listed})


def gpushare_node(name, cards=4):
    return sharing_node(name, {GPU_NUMBER: cards, GPU_MEMORY: CARD_MEMORY * cards})


def vgpu(memory=10000):
    return {VGPU_NUMBER: 1, VGPU_MEMORY: memory}


def card_pod(name, *limits, job=None, to=None, **spec):
    """It has a container for each map of limits."""
    made = pod(name, job, nodeSelector=to and {"kubernetes.io/hostname": to}, **spec)
    made["spec"]["containers"] = [
        {"name": f"c{i}", "image": "main", "resources": {"limits": {"cpu": "1"} | {k: str(v) for k, v in one.items()}}}
        for i, one in enumerate(limits)
    ]
    return made


def card_gang(name, size, limits, to=None):
    return [
        group(name, size, queue="default"),
        *(card_pod(f"{name}-{i}", limits, job=name, to=to) for i in range(size)),
    ]


def device_config(name, namespace=None, **nvidia):
    return manifest("ConfigMap", name, namespace=namespace, data={"device-config.yaml": json.dumps({"nvidia": nvidia})})


def noted(found, name, default=None):
    return (found["metadata"].get("annotations") or {}).get(f"volcano.sh/{name}", default)


class Kubelet:
    """That of one node, with the vGPU plugin. As the real one, it does not tell the plugin which pod it admits."""

    resource, lock = VGPU_NUMBER, "hamivgpu"

    def __init__(self, cluster, node):
        self.cluster, self.node = cluster, node
        self.given = {}
        """What each pod's container got, by their names."""
        self.most_at_once = 0

    def arrived(self):
        """In no order that the bridge could count on."""
        pods = self.cluster.pods().items()
        names = [name for name, p in pods if p["spec"].get("nodeName") == self.node and "startTime" not in p["status"]]
        return sorted(names, key=lambda name: zlib.crc32(name.encode()))

    def admit_next(self, count):
        while count > 0:
            names = eventually(self.arrived)
            self.most_at_once = max(self.most_at_once, len(names))
            for name in names:
                self.admit(name)
            count -= len(names)

    def admit(self, name):
        for container in self.cluster.get("Pod", name)["spec"]["containers"]:
            if self.resource in container["resources"].get("limits", {}):
                self.given[name, container["name"]] = self._allocate()
        self._set_status(name, phase="Running")

    def reject(self, name):
        self._finish(self._guess(), {"bind-phase": "failed", "vgpu-time": LAST})
        self._set_status(name, phase="Failed", reason="UnexpectedAdmissionError")

    def _allocate(self):
        guessed = self._guess()
        parts = noted(guessed, "devices-to-allocate").split(";")
        position = next(i for i, part in enumerate(parts) if part)
        served, parts[position] = parts[position], ""
        self._annotate(guessed, {"devices-to-allocate": ";".join(parts)})
        if not any(parts):
            self._finish(guessed, {"bind-phase": "success", "vgpu-time": LAST})
        return position, served

    def _guess(self):
        named = (found for found in self._all_pods() if noted(found, "vgpu-node") == self.node)
        unserved = (found for found in named if noted(found, "devices-to-allocate", "").strip(";"))
        return min(unserved, key=lambda found: int(noted(found, "vgpu-time", LAST)))

    def _all_pods(self):
        return self.cluster.plane.call("GET", KINDS["Pod"].path())["items"]

    def _finish(self, guessed, annotations):
        self._annotate(guessed, annotations)
        self.cluster.patch("Node", self.node, {"metadata": {"annotations": {self.lock: None}}})

    def _annotate(self, guessed, annotations):
        patch = {"metadata": {"annotations": {f"volcano.sh/{key}": value for key, value in annotations.items()}}}
        self.cluster.patch("Pod", "{namespace}/{name}".format(**guessed["metadata"]), patch)

    def _set_status(self, name, **status):
        self.cluster.patch("Pod", name, {"status": status | {"startTime": "2026-01-01T00:00:00Z"}}, "status")


class GpushareKubelet(Kubelet):
    resource, lock = GPU_MEMORY, "gpu"

    def _allocate(self):
        here = (
            p for p in self._all_pods() if (p["spec"].get("nodeName"), p["status"]["phase"]) == (self.node, "Pending")
        )
        unassigned = (found for found in here if noted(found, "gpu-assigned", "false") == "false")
        guessed = min(unassigned, key=lambda found: int(noted(found, "predicate-time", LAST)))
        self._finish(guessed, {"gpu-assigned": "true"})
        return noted(guessed, "gpu-index")
