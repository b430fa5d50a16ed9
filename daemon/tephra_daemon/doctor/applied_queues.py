"""The queues that are in the log but did not come from Kubernetes, such as those of `tephra apply`."""

from tephra_daemon.kube.client.resources import QUEUE
from tephra_daemon.kube.watch.informer_cache import SOURCE
from tephra_daemon.service.log.recovery import from_latest_checkpoint
from tephra_events.encoding.codec import is_newer, readable_change
from tephra_events.errors import TephraError
from tephra_events.folding.changes import fold_objects
from tephra_events.folding.sources import Sources
from tephra_events.model.changes import Configure, Put
from tephra_events.model.checkpoint import Checkpoint
from tephra_events.model.objects import AnyObject, Queue
from tephra_events.redis_log.streams import Log


class _QueueStore:
    """An `ObjectStore` that keeps only queues, which saves building the state of every node and pod."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.queues: dict[str, Put] = {}
        self._sources, self._last_change = Sources(), checkpoint.position.last_change
        self._sources.positions.update(checkpoint.sources)
        for stored in checkpoint.objects:
            self.put(stored.object, stored.source, 0, 0)

    def apply_later_changes(self, log: Log) -> None:
        """Changes that wait for a session count too, since doctor often runs before the first daemon."""
        for entry in log.entries("changes", self._last_change):
            change = None if is_newer(entry.v) else readable_change(entry)
            if change and self._sources.admit(change) and not isinstance(change, Configure):
                fold_objects(self, self._sources, change, 0, entry.time_us)

    def put(self, given: AnyObject, source: str, change_number: int, time_us: int) -> None:
        if isinstance(given, Queue):
            self.queues[given.key] = Put(source=source, object=given)

    def delete(self, kind: str, key: str, uid: str = "") -> None:
        if kind == QUEUE.name and key in self.queues and uid in ("", self.queues[key].object.uid):
            del self.queues[key]

    def keys_from(self, source: str, kind: str) -> list[str]:
        return [key for key, put in self.queues.items() if (put.source, put.object.kind) == (source, kind)]


def applied_queues(log: Log | None) -> list[Put]:
    """A Put for each such queue. There are none if the log cannot be read, which the check of Redis reports."""
    if log is None:
        return []
    try:
        store = from_latest_checkpoint(log, _QueueStore)
        store.apply_later_changes(log)
    except TephraError:
        return []
    return [put for put in store.queues.values() if put.source != SOURCE]
