"""What the bridge watches and may write. Its access check, the shipped RBAC and the CRDs all follow from this."""

from typing import NamedTuple

from tephra_events.model.kinds import DAEMON_SET, JOB, KINDS, VOLCANO_JOB, Kind

NODE, POD, NAMESPACE = KINDS["Node"], KINDS["Pod"], KINDS["Namespace"]
VOLUME, CLAIM = KINDS["PersistentVolume"], KINDS["PersistentVolumeClaim"]
POD_GROUP, QUEUE, HYPER_NODE = KINDS["PodGroup"], KINDS["Queue"], KINDS["HyperNode"]
EVENT = Kind("Event", "v1", "events", namespaced=True)
LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases", namespaced=True)
WATCHED = tuple(kind for kind in KINDS.values() if kind.watched)
"""The kinds that go to the log."""
CONSULTED = {
    VOLCANO_JOB: "Volcano's Jobs, so evicting one pod may restart a whole job",
    JOB: "batch/v1 Jobs, so without Volcano's controller their pods start singly",
    DAEMON_SET: "DaemonSets, so without Volcano's controller their pods start singly",
}
"""The kinds that are watched only for what they say about pods, and what it means if the bridge may not read them."""
ALL_WATCHED = (*WATCHED, *CONSULTED)


def display_name(kind: Kind) -> str:
    """The kind's name in the bridge's own log, where a bare `Job` could be either of two."""
    return f"{kind.name}.{kind.group}" if kind.name == JOB.name else kind.name


class Permission(NamedTuple):
    """An RBAC verb on a kind, or on one of its subresources."""

    verb: str
    kind: Kind
    subresource: str = ""

    @property
    def resource(self) -> str:
        return f"{self.kind.plural}/{self.subresource}" if self.subresource else self.kind.plural


TO_OBSERVE = tuple(Permission(verb, kind) for kind in ALL_WATCHED for verb in ("list", "watch"))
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
OPTIONAL_TO_ACT = {
    Permission("get", LEASE): "a running Volcano scheduler is noticed only by its pod and its writes",
    Permission("create", QUEUE): "the queues root and default must be created by hand",
    Permission("patch", POD): "pods with Volcano's queue-allocation gate cannot be bound",
    Permission("patch", EVENT): "Events keep the first message of each reason",
}
"""The rights without which a bridge still acts, and what it then means."""
