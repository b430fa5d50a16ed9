"""Volumes, claims and their classes, and what follows from them for each pod."""

from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.cache.model import NodeState, Task
from tephra_daemon.cache.storage import Mount, StorageCatalog, claim_keys
from tephra_events.model.decisions import ClaimBinding
from tephra_events.model.objects import PersistentVolumeClaim


class Volumes:
    """The catalog, and the tasks that use it."""

    def __init__(self, catalog: StorageCatalog | None = None) -> None:
        self.catalog = catalog or StorageCatalog()
        self.users: dict[str, dict[Task, None]] = {}
        """By claim."""
        self.mounts: dict[Task, tuple[Mount, ...]] = {}
        self.unbound: dict[Task, None] = {}
        self.assumed: dict[Task, tuple[NodeState, tuple[ClaimBinding, ...]]] = {}
        """By this session's reservations, which are not folded yet."""

    def link(self, task: Task) -> None:
        for key in claim_keys(task.pod):
            self.users.setdefault(key, {})[task] = None
        self.mounts[task] = self.catalog.mounts_of(task.pod)
        if task.shape.storage.unbound:
            self.unbound[task] = None

    def unlink(self, task: Task) -> None:
        for key in claim_keys(task.pod):
            discard_from(self.users, key, task)
        del self.mounts[task]
        self.unbound.pop(task, None)

    def unbound_claims(self, task: Task) -> list[PersistentVolumeClaim]:
        claims = (self.catalog.claims[key] for key in claim_keys(task.pod)) if task in self.unbound else ()
        return [claim for claim in claims if not claim.volume]
