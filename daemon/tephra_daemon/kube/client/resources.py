"""What the bridge watches and may write. Its access check, the shipped RBAC and the CRDs all follow from this."""

from typing import NamedTuple

from tephra_events.model.kinds import KINDS, Kind

NODE, POD, NAMESPACE = KINDS["Node"], KINDS["Pod"], KINDS["Namespace"]
VOLUME, CLAIM = KINDS["PersistentVolume"], KINDS["PersistentVolumeClaim"]
POD_GROUP, QUEUE, HYPER_NODE = KINDS["PodGroup"], KINDS["Queue"], KINDS["HyperNode"]
EVENT = Kind("Event", "v1", "events", namespaced=True)
WATCHED = tuple(kind for kind in KINDS.values() if kind.watched)


class Permission(NamedTuple):
    """An RBAC verb on a kind, or on one of its subresources."""

    verb: str
    kind: Kind
    subresource: str = ""

    @property
    def resource(self) -> str:
        return f"{self.kind.plural}/{self.subresource}" if self.subresource else self.kind.plural


TO_OBSERVE = tuple(Permission(verb, kind) for kind in WATCHED for verb in ("list", "watch"))
TO_ACT = (
    Permission("get", POD),
    Permission("create", POD, "binding"),
    Permission("create", POD, "eviction"),
    Permission("patch", POD, "status"),
    Permission("patch", POD_GROUP),  # Volcano's has no status subresource
    Permission("patch", QUEUE, "status"),
    Permission("create", EVENT),
    Permission("patch", VOLUME),
    Permission("patch", CLAIM),
)
