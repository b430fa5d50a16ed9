"""Telling Tephra about a cluster that is not Kubernetes, and reporting what became of its decisions."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, cast, get_args

from msgspec.structs import replace

from tephra_events.consuming.sources import as_log
from tephra_events.encoding.codec import refuse_unreadable
from tephra_events.errors import InputError, SupersededError
from tephra_events.model.changes import (
    BatchCompleted,
    BatchStarted,
    Change,
    Delete,
    Put,
    Refused,
    SyncCompleted,
    SyncStarted,
    WatchLost,
    WatchRestored,
)
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.objects import AnyObject, Pod, PodPhase
from tephra_events.redis_log.retry import RetryPolicy

if TYPE_CHECKING:
    from tephra_events.redis_log.streams import Log

_MOST_REFUSALS_REPEATED = 10_000
KINDS: tuple[str, ...] = tuple(kind.__name__ for kind in get_args(AnyObject))


class ChangeSink(Protocol):
    """The destination of a producer's changes: Redis, or a MemoryLog."""

    def publish(self, changes: Iterable[Change]) -> list[str]: ...
    def now_us(self) -> int: ...
    def sync_request(self) -> str: ...
    def epoch_of(self, source: str) -> int: ...
    def set_epoch(self, source: str, epoch: int) -> None: ...


class _RedisSink:
    """A log in Redis. It also stores each source's newest epoch, so that a producer learns that it was replaced."""

    def __init__(self, log: "Log") -> None:
        self._log, self.publish, self.now_us, self.sync_request = log, log.publish, log.now_us, log.sync_request

    def epoch_of(self, source: str) -> int:
        return int(self._log.connection.call("HGET", self._log.key("producers"), source) or 0)

    def set_epoch(self, source: str, epoch: int) -> None:
        self._log.connection.call("HSET", self._log.key("producers"), source, epoch)


class Producer:
    """One source of changes. Each call sends all of its changes or none, and threads may share a producer.

    Changes are numbered, so they can be sent again during an outage of up to `retry_for_s` (None: for ever). Creating a
    producer makes any earlier producer of the same source raise SupersededError.

    After a failover the scheduler waits for every numbered source to sync, so a script that sends something and exits
    should pass `numbered=False`. Such a producer never sends a change twice.
    """

    def __init__(
        self,
        log: "Log | ChangeSink | str",
        source: str,
        *,
        cluster: str = "default",
        numbered: bool = True,
        retry_for_s: float | None = 60,
    ) -> None:
        self.source = source
        if not (isinstance(source, str) and 0 < len(source) <= 512):
            raise InputError("the name of a source must be text of 1 to 512 characters")
        self._log = cast(
            "ChangeSink", log if hasattr(log, "set_epoch") else _RedisSink(as_log(cast("Log", log), cluster))
        )
        # By the clock, so that it rises even if Redis has lost everything.
        self._epoch = max(self._log.now_us(), self._log.epoch_of(source) + 1) if numbered else None
        if self._epoch is not None:
            self._log.set_epoch(source, self._epoch)
        self._seq = 0
        self._retry = RetryPolicy(retry_for_s if numbered else 0)
        self._lock = threading.RLock()
        self._batch: list[Change] | None = None
        self._synced_for: str | None = None
        self._refusals: deque[Refused] = deque(maxlen=_MOST_REFUSALS_REPEATED)

    def put(self, *objects: AnyObject) -> None:
        """Create these objects, or replace them whole."""
        self._send(self._puts(objects))

    def delete(self, *objects: AnyObject) -> None:
        """Delete these objects. Only the kind, the name and the uid are read."""
        self._send(
            [Delete(source=self.source, kind=o.kind, key=o.key, uid=o.uid) for o in map(_checked_object, objects)]
        )

    def sync(self, objects: Iterable[AnyObject], kinds: Iterable[type | str] = KINDS) -> None:
        """Send all of this source's objects of those kinds. Its other objects of those kinds are deleted."""
        names = tuple(kind.__name__ if isinstance(kind, type) else kind for kind in kinds)
        if unknown := [name for name in names if name not in KINDS]:
            raise InputError(f"{unknown[0]!r} is not a kind of object; the kinds are {', '.join(KINDS)}")
        with self._lock:
            if self._batch is not None:
                raise InputError("a sync cannot be part of a batch")
            request = self._retry.call(self._log.sync_request)
            puts = self._puts(objects)
            # A failover may have lost a refusal, which no object restates. Repeating a refusal is harmless.
            inside = [*puts, *self._refusals]
            self._publish([SyncStarted(source=self.source, kinds=names), *inside, SyncCompleted(source=self.source)])
            self._synced_for = request

    def needs_sync(self) -> bool:
        """True before the first sync, and when the scheduler has asked for another. Ask about once a second."""
        self._check_epoch()
        return self._retry.call(self._log.sync_request) != self._synced_for

    @contextmanager
    def batch(self) -> Iterator[None]:
        """The calls inside are sent at the end, and no session sees only some of them. An exception sends none."""
        with self._lock:
            outer, self._batch = self._batch, []
            try:
                yield
                gathered = self._batch
            finally:
                self._batch = outer
            self._send(gathered)

    def bound(self, bind: Bind, pod: Pod, phase: PodPhase = "Running") -> Pod:
        """Report that the pod is on its node. Returns the pod as it was reported."""
        pod = replace(_pod_of(bind, pod), node=bind.node, phase=phase)
        self.put(pod)
        return pod

    def terminating(self, evict: Evict, pod: Pod) -> Pod:
        """Report that the pod was told to stop. It uses its capacity until `gone`. Returns the pod as reported."""
        pod = replace(_pod_of(evict, pod), node=evict.node, terminating=True)
        self.put(pod)
        return pod

    def gone(self, decision: Bind | Evict) -> None:
        """Report that the decision's pod no longer exists. A newer pod of the same name is not deleted."""
        self._send([Delete(source=self.source, kind="Pod", key=_bind_or_evict(decision).pod, uid=decision.pod_uid)])

    def refuse(self, decision: Bind | Evict, message: str = "") -> None:
        """Report that the decision failed. The scheduler undoes it, and tries again after a backoff."""
        log_id, session, index = _bind_or_evict(decision).id
        self._send([Refused(source=self.source, log_id=log_id, session=session, index=index, message=message)])

    def watch_lost(self) -> None:
        """Report that this source cannot see its cluster. Scheduling is paused until `watch_restored` or `sync`."""
        self._send([WatchLost(source=self.source)])

    def watch_restored(self) -> None:
        self._send([WatchRestored(source=self.source)])

    def _puts(self, objects: Iterable[AnyObject]) -> list[Change]:
        return [Put(source=self.source, object=_checked_object(found)) for found in objects]

    def _send(self, changes: Sequence[Change]) -> None:
        with self._lock:
            if self._batch is not None:
                self._batch += changes
            elif len(changes) > 1:
                self._publish([BatchStarted(source=self.source), *changes, BatchCompleted(source=self.source)])
            elif changes:
                self._publish(changes)

    def _check_epoch(self) -> None:
        if self._epoch is not None and self._retry.call(lambda: self._log.epoch_of(self.source)) > self._epoch:
            raise SupersededError(f"a newer producer has taken over the source {self.source!r}; run one at a time")

    def _publish(self, changes: Sequence[Change]) -> None:
        refuse_unreadable(changes)
        self._check_epoch()
        if not isinstance(changes[0], SyncStarted):
            self._refusals.extend(change for change in changes if isinstance(change, Refused))
        if self._epoch is not None:
            changes = [replace(change, epoch=self._epoch, seq=seq) for seq, change in enumerate(changes, self._seq)]
            self._seq += len(changes)
        self._retry.call(lambda: self._log.publish(changes))


def _checked_object(given: AnyObject) -> AnyObject:
    if not isinstance(given, AnyObject):
        raise InputError(f"a {type(given).__name__} is not an object; pass each Node, Pod or the like as one argument")
    return given


def _bind_or_evict(decision: Bind | Evict) -> Bind | Evict:
    if not isinstance(decision, Bind | Evict):
        raise InputError(f"only a Bind or an Evict can be reported on, not a {type(decision).__name__}")
    return decision


def _pod_of(decision: Bind | Evict, pod: Pod) -> Pod:
    if pod.key != _bind_or_evict(decision).pod or pod.uid not in ("", decision.pod_uid):
        about = f"{decision.pod} (uid {decision.pod_uid})"
        raise InputError(f"the decision is about {about}, not {pod.key} (uid {pod.uid or 'not given'})")
    return replace(pod, uid=decision.pod_uid)
