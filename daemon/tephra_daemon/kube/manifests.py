"""The RBAC rules and CRDs that the Helm chart has in deploy/chart/generated. `make manifests` writes them."""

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

_HEADER = "# {}\n# Written by `make manifests`, from tephra_daemon/kube/client/resources.py.\n"
_TO_REVIEW = (
    Permission("create", Kind("TokenReview", "authentication.k8s.io/v1", "tokenreviews")),
    Permission("create", Kind("SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews")),
)
"""The console asks who a user is, and what that user may see."""
_ROLES: dict[str, Iterable[Permission]] = {
    "observe": TO_OBSERVE,
    "act": (*TO_ACT, *OPTIONAL_TO_ACT),
    "device-config": TO_READ_DEVICE_CONFIG,
    "node-lock": TO_LOCK_NODES,
    "review": _TO_REVIEW,
}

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
        # To delete a CRD is to delete all of its objects, so Helm must leave it.
        "metadata": {"name": f"{kind.plural}.{kind.group}", "annotations": {"helm.sh/resource-policy": "keep"}},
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


def files() -> dict[str, str]:
    contents = {
        "rules.yaml": ("The rules of each role.", [{name: _rules(rights) for name, rights in _ROLES.items()}]),
        "crds.yaml": ("Volcano's kinds.", [_crd(kind) for kind in WATCHED if kind in _SPECS]),
    }
    return {
        name: _HEADER.format(remark)
        + yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None, width=116)
        for name, (remark, documents) in contents.items()
    }


if __name__ == "__main__":
    for file, text in files().items():
        (Path(sys.argv[1]) / file).write_text(text)
