"""All that a producer of changes or a consumer of decisions needs. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tephra_events.archives.archive import Archive, write_archive
    from tephra_events.archives.segments import Segments
    from tephra_events.consuming.aio import AsyncDelivery, AsyncGroup, AsyncReader
    from tephra_events.consuming.assembler import Session
    from tephra_events.consuming.group import Delivery, Group
    from tephra_events.consuming.membership import DeadLetter
    from tephra_events.consuming.reader import Reader
    from tephra_events.consuming.sources import open_source
    from tephra_events.encoding.codec import FORMAT_VERSION, Entry, decode_change, decode_decision, encode, to_json
    from tephra_events.encoding.history import RecordedSession
    from tephra_events.errors import (
        BrokenChainError,
        DamagedArchiveError,
        GapError,
        InputError,
        LogError,
        MalformedEntryError,
        NewerFormatError,
        NewLogError,
        SupersededError,
        TephraError,
        TrimmedError,
        UnreachableError,
    )
    from tephra_events.manifests import Manifests, read_manifests, to_object
    from tephra_events.model.changes import (
        Abandoned,
        BatchCompleted,
        BatchStarted,
        Change,
        Configure,
        Delete,
        Put,
        Refused,
        SyncCompleted,
        SyncRequested,
        SyncStarted,
        WatchLost,
        WatchRestored,
        Withdrawn,
    )
    from tephra_events.model.checkpoint import Checkpoint
    from tephra_events.model.constraints import (
        Constraints,
        FitStrategy,
        HostPort,
        NetworkLimit,
        NodeGroups,
        NodeTerm,
        PodTerm,
        Requirement,
        Spread,
        SubGroupPolicy,
        Taint,
        Toleration,
    )
    from tephra_events.model.decisions import (
        Bind,
        ClaimBinding,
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
    from tephra_events.model.objects import (
        CSINode,
        HyperNode,
        Namespace,
        Node,
        NodeUsage,
        PersistentVolume,
        PersistentVolumeClaim,
        Pod,
        PodDisruptionBudget,
        PodGroup,
        Portion,
        PriorityClass,
        Queue,
        ReplicaSet,
        ReplicationController,
        ResourceQuota,
        Service,
        StatefulSet,
        StorageClass,
    )
    from tephra_events.model.quantity import parse_quantity
    from tephra_events.model.reasons import Details, Reason
    from tephra_events.producer import Producer
    from tephra_events.redis_log.connection import RedisFullError
    from tephra_events.redis_log.streams import LiveHistory, Log

__all__ = [
    "FORMAT_VERSION",
    "Abandoned",
    "Archive",
    "AsyncDelivery",
    "AsyncGroup",
    "AsyncReader",
    "BatchCompleted",
    "BatchStarted",
    "Bind",
    "BrokenChainError",
    "CSINode",
    "Change",
    "Checkpoint",
    "ClaimBinding",
    "Configure",
    "Constraints",
    "DamagedArchiveError",
    "DeadLetter",
    "Decision",
    "Delete",
    "Delivery",
    "Details",
    "Discard",
    "Entry",
    "Evict",
    "FitStrategy",
    "GapError",
    "Grounds",
    "Group",
    "HostPort",
    "HyperNode",
    "InputError",
    "JobStatus",
    "LiveHistory",
    "Log",
    "LogError",
    "MalformedEntryError",
    "Manifests",
    "Namespace",
    "NetworkLimit",
    "NewLogError",
    "NewerFormatError",
    "Node",
    "NodeGroups",
    "NodeTerm",
    "NodeUsage",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodDisruptionBudget",
    "PodGroup",
    "PodTerm",
    "Portion",
    "PriorityClass",
    "Producer",
    "Put",
    "Queue",
    "Reader",
    "Reason",
    "RecordedSession",
    "RedisFullError",
    "Refused",
    "Release",
    "ReplicaSet",
    "ReplicationController",
    "Requirement",
    "Reserve",
    "ResourceQuota",
    "Segments",
    "Service",
    "Session",
    "SessionClosed",
    "Skipped",
    "Spread",
    "Staged",
    "StatefulSet",
    "StorageClass",
    "SubGroupPolicy",
    "SupersededError",
    "SyncCompleted",
    "SyncRequested",
    "SyncStarted",
    "Taint",
    "TephraError",
    "Toleration",
    "TrimmedError",
    "UnreachableError",
    "WatchLost",
    "WatchRestored",
    "Withdrawn",
    "decode_change",
    "decode_decision",
    "encode",
    "open_source",
    "parse_quantity",
    "read_manifests",
    "to_json",
    "to_object",
    "write_archive",
]

# Searched in this order for any name that is not listed below.
_LIGHT = (
    "errors",
    "model.constraints",
    "model.objects",
    "model.changes",
    "model.reasons",
    "model.decisions",
    "model.checkpoint",
    "encoding.codec",
    "encoding.history",
)
# Redis, YAML and asyncio are imported only by those who use them.
_HEAVY = {
    "archives.archive": ("Archive", "write_archive"),
    "redis_log.connection": ("RedisFullError",),
    "consuming.aio": ("AsyncDelivery", "AsyncGroup", "AsyncReader"),
    "consuming.group": ("Delivery", "Group"),
    "consuming.membership": ("DeadLetter",),
    "consuming.reader": ("Reader",),
    "consuming.sources": ("open_source",),
    "consuming.assembler": ("Session",),
    "manifests": ("Manifests", "read_manifests", "to_object"),
    "producer": ("Producer",),
    "model.quantity": ("parse_quantity",),
    "archives.segments": ("Segments",),
    "redis_log.streams": ("LiveHistory", "Log"),
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for an object

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in [module for module, names in _HEAVY.items() if name in names] or _LIGHT:
                if (found := getattr(import_module(f"{__name__}.{module}"), name, None)) is not None:
                    globals()[name] = found
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
