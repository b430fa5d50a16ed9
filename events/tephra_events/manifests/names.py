"""Objects that are named as for kubectl, with no file: `KIND NAME...` or `KIND/NAME...`."""

from collections.abc import Sequence
from typing import Any

from tephra_events.errors import InputError
from tephra_events.fields import suggestion

_VOLCANO_JOB = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
_SHORT_NAMES = {
    "Pod": "po",
    "Node": "no",
    "PodGroup": "pg",
    "Queue": "q",
    "PriorityClass": "pc",
    "Namespace": "ns",
    "PodDisruptionBudget": "pdb",
    "ResourceQuota": "quota",
    "HyperNode": "hn",
    "NodeUsage": "",
    "Service": "svc",
    "PersistentVolumeClaim": "pvc",
    "PersistentVolume": "pv",
    "StorageClass": "sc",
    "CSINode": "",
    "Job": "",
    "Deployment": "deploy",
    "ReplicaSet": "rs",
    "StatefulSet": "sts",
    "ReplicationController": "rc",
}
_KINDS = dict.fromkeys(("vcjob", "vcjobs", "vj"), _VOLCANO_JOB) | {
    word.lower(): {"kind": kind}
    for kind, short in _SHORT_NAMES.items()
    for word in (kind, f"{kind}es" if kind.endswith("s") else f"{kind}s", short)
    if word
}


def starts_with_kind(word: str) -> bool:
    return word.partition("/")[0].lower() in _KINDS


def manifests_named(words: Sequence[str], namespace: str | None) -> list[dict[str, Any]]:
    """Each has only a kind and metadata. A NAME may be `namespace/name`."""
    first, *names = words
    pairs = [word.partition("/")[::2] for word in words] if "/" in first else [(first, name) for name in names]
    if not pairs or not all(name for _, name in pairs):
        raise InputError("give a kind and then names, as in `pod a b`, or write every name like pod/a")
    return [_manifest(kind, name, namespace) for kind, name in pairs]


def _manifest(kind: str, name: str, namespace: str | None) -> dict[str, Any]:
    if kind.lower() not in _KINDS:
        raise InputError(f"{kind[:60]!r} is not a kind that is logged{suggestion(kind.lower(), _KINDS)}")
    if "/" in name:
        own, _, name = name.partition("/")
        if namespace and own != namespace:
            raise InputError(f"{own}/{name} is not in the namespace {namespace}; give only one of the two")
        namespace = own
    return {**_KINDS[kind.lower()], "metadata": {"name": name, "namespace": namespace}}
