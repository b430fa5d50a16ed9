"""All that a producer of changes or a consumer of decisions needs. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tephra_events.archive import Archive, write_archive
    from tephra_events.changes import (
        Abandoned,
        BatchCompleted,
        BatchStarted,
        Change,
        Configure,
        Delete,
        Put,
        Refused,
        SyncCompleted,
        SyncStarted,
        WatchLost,
        WatchRestored,
    )
    from tephra_events.checkpoint import Checkpoint
    from tephra_events.codec import FORMAT_VERSION, Entry, decode_change, decode_decision, encode, to_json
    from tephra_events.constraints import (
        Constraints,
        HostPort,
        NodeTerm,
        PodTerm,
        Requirement,
        Spread,
        Taint,
        Toleration,
    )
    from tephra_events.decisions import (
        Bind,
        Decision,
        Discard,
        Evict,
        Grounds,
        JobStatus,
        Release,
        Reserve,
        SessionClosed,
        Skipped,
        Staged,
    )
    from tephra_events.errors import (
        BrokenChainError,
        DamagedArchiveError,
        GapError,
        InputError,
        LogError,
        MalformedEntryError,
        NewerFormatError,
        TephraError,
        UnreachableError,
    )
    from tephra_events.history import RecordedSession
    from tephra_events.manifests import Manifests, read_manifests, to_object
    from tephra_events.objects import (
        Namespace,
        Node,
        Pod,
        PodGroup,
        PriorityClass,
        Queue,
        ReplicaSet,
        ReplicationController,
        Service,
        StatefulSet,
    )
    from tephra_events.quantity import parse_quantity
    from tephra_events.reasons import Details, Reason
    from tephra_events.streams import Log

__all__ = [
    "FORMAT_VERSION",
    "Abandoned",
    "Archive",
    "BatchCompleted",
    "BatchStarted",
    "Bind",
    "BrokenChainError",
    "Change",
    "Checkpoint",
    "Configure",
    "Constraints",
    "DamagedArchiveError",
    "Decision",
    "Delete",
    "Details",
    "Discard",
    "Entry",
    "Evict",
    "GapError",
    "Grounds",
    "HostPort",
    "InputError",
    "JobStatus",
    "Log",
    "LogError",
    "MalformedEntryError",
    "Manifests",
    "Namespace",
    "NewerFormatError",
    "Node",
    "NodeTerm",
    "Pod",
    "PodGroup",
    "PodTerm",
    "PriorityClass",
    "Put",
    "Queue",
    "Reason",
    "RecordedSession",
    "Refused",
    "Release",
    "ReplicaSet",
    "ReplicationController",
    "Requirement",
    "Reserve",
    "Service",
    "SessionClosed",
    "Skipped",
    "Spread",
    "Staged",
    "StatefulSet",
    "SyncCompleted",
    "SyncStarted",
    "Taint",
    "TephraError",
    "Toleration",
    "UnreachableError",
    "WatchLost",
    "WatchRestored",
    "decode_change",
    "decode_decision",
    "encode",
    "parse_quantity",
    "read_manifests",
    "to_json",
    "to_object",
    "write_archive",
]

# Searched in this order, so that Redis is imported only by those who use it.
_MODULES = (
    "errors",
    "constraints",
    "objects",
    "changes",
    "reasons",
    "decisions",
    "checkpoint",
    "codec",
    "history",
    "quantity",
    "archive",
    "manifests",
    "streams",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        for module in _MODULES:
            if (found := getattr(import_module(f"{__name__}.{module}"), name, None)) is not None:
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
