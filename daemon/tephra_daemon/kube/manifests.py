"""The RBAC and CRDs under examples/kubernetes: `python -m tephra_daemon.kube.manifests examples/kubernetes`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from tephra_daemon.kube.client.resources import (
    HYPER_NODE,
    NUMATOPOLOGY,
    OPTIONAL_TO_ACT,
    POD_GROUP,
    QUEUE,
    TO_ACT,
    TO_LOCK_NODES,
    TO_OBSERVE,
    TO_READ_DEVICE_CONFIG,
    WATCHED,
    Permission,
)
from tephra_events.model.kinds import Kind

NAMESPACE = "tephra"
ACCOUNT = "tephra-bridge"
DEVICE_CONFIG = "kube-system/volcano-vgpu-device-config"

_RBAC = "rbac.authorization.k8s.io"
_HEADER = "# {}\n# Written by `python -m tephra_daemon.kube.manifests examples/kubernetes`.\n"

_Json = dict[str, Any]


def _open_map(**properties: _Json) -> _Json:
    """Other keys are kept, so that objects written for Volcano are stored whole."""
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True} | (
        {"properties": properties} if properties else {}
    )


def _integer(least: int) -> _Json:
    return {"type": "integer", "format": "int32", "minimum": least}


def _text() -> _Json:
    return {"type": "string"}


def _amounts() -> _Json:
    quantity = r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$"
    return {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True, "pattern": quantity}}


_SPECS = {
    POD_GROUP: _open_map(
        minMember=_integer(0),
        minTaskMember={"type": "object", "additionalProperties": _integer(0)},
        minResources=_amounts(),
        queue=_text(),
        priorityClassName=_text(),
    ),
    QUEUE: _open_map(
        weight=_integer(1),
        priority=_integer(0),
        capability=_amounts(),
        deserved=_amounts(),
        guarantee=_open_map(resource=_amounts()),
        reclaimable={"type": "boolean"},
        parent=_text(),
    ),
    HYPER_NODE: _open_map(tier=_integer(0), members={"type": "array", "items": _open_map()}),
    NUMATOPOLOGY: _open_map(policies=_open_map(), cpuDetail=_open_map(), numares=_open_map(), resReserved=_open_map()),
}
_COLUMNS = {
    POD_GROUP: {
        "Status": ".status.phase",
        "Minimum": ".spec.minMember",
        "Running": ".status.running",
        "Queue": ".spec.queue",
        "Waiting": '.status.conditions[?(@.type=="Unschedulable")].reason',
    },
    QUEUE: {"Parent": ".spec.parent", "Inqueue": ".status.inqueue", "Running": ".status.running"},
    HYPER_NODE: {"Tier": ".spec.tier"},
    NUMATOPOLOGY: {"Policy": ".spec.policies.TopologyManagerPolicy"},
}


def _crd(kind: Kind) -> _Json:
    columns = [{"name": name, "type": "string", "jsonPath": path} for name, path in _COLUMNS[kind].items()]
    version = {
        "name": kind.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {} if kind in (POD_GROUP, NUMATOPOLOGY) else {"status": {}},
        "additionalPrinterColumns": [
            *columns,
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": _SPECS[kind], "status": _open_map()}}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "names": {"kind": kind.name, "plural": kind.plural, "shortNames": list(kind.short_names)},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [version],
        },
    }


def _rules(permissions: Iterable[Permission]) -> list[_Json]:
    verbs: dict[tuple[str, str], list[str]] = {}
    for permission in permissions:
        verbs.setdefault((permission.kind.group, permission.resource), []).append(permission.verb)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), allowed in verbs.items():
        resources.setdefault((group, tuple(allowed)), []).append(resource)
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(allowed)}
        for (group, allowed), names in resources.items()
    ]


def _role(name: str, permissions: Iterable[Permission], only: str = "") -> list[_Json]:
    """For the whole cluster, or only for the object with this key."""
    namespace, _, object_name = only.partition("/")
    kind, scope = ("Role", {"namespace": namespace}) if only else ("ClusterRole", {})
    rules = [rule | ({"resourceNames": [object_name]} if only else {}) for rule in _rules(permissions)]
    return [
        {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": {"name": name} | scope, "rules": rules},
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": {"name": name} | scope,
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": ACCOUNT}],
        },
    ]


def files() -> dict[str, str]:
    contents = {
        "trial/rbac.yaml": ("All that a trial needs. It allows no write.", _role("tephra-observe", TO_OBSERVE)),
        "act/rbac.yaml": (
            "What --act needs besides ../trial/rbac.yaml.",
            _role("tephra-act", (*TO_ACT, *OPTIONAL_TO_ACT)),
        ),
        "gpu-sharing/device-config.yaml": (
            "Only for deviceshare.VGPUEnable. Change the namespace and the ConfigMap's name if the configuration does.",
            _role("tephra-device-config", TO_READ_DEVICE_CONFIG, DEVICE_CONFIG),
        ),
        "gpu-sharing/node-lock.yaml": (
            "Only for deviceshare.NodeLockEnable, with --act. RBAC cannot narrow this to one annotation.",
            _role("tephra-node-lock", TO_LOCK_NODES),
        ),
        "crds.yaml": (
            "Only for a cluster without Volcano: these would replace Volcano's own.",
            [_crd(kind) for kind in WATCHED if kind.custom],
        ),
    }
    return {
        name: _HEADER.format(remark)
        + yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None, width=116)
        for name, (remark, documents) in contents.items()
    }


if __name__ == "__main__":
    for file, text in files().items():
        (Path(sys.argv[1]) / file).write_text(text)
