"""Kubernetes Events, which `kubectl describe` shows. They come last, and are dropped rather than piled up."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from tephra_daemon.kube.act.redaction import redact_other_namespaces
from tephra_daemon.kube.act.throttled_log import ThrottledLogger
from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import EVENT, POD, POD_GROUP
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.kinds import Kind
from tephra_events.model.times import format_time

_MAX_QUEUED = 50_000
WRITERS = 4
_ATTEMPTS, _RETRY_S = 3, 1.0


class _Event(NamedTuple):
    kind: Kind
    key: str
    uid: str
    type: str
    reason: str
    message: str
    dedup_key: object
    time_us: int


class EventRecorder:
    """A bounded queue of Events, and the workers that post them."""

    def __init__(self, api: Api, cache: InformerCache, check_lease: Callable[[], None]) -> None:
        self._api, self._cache, self._check_lease = api, cache, check_lease
        self._queue: deque[_Event] = deque(maxlen=_MAX_QUEUED)
        self._not_empty = asyncio.Event()
        self._failures = ThrottledLogger("an Event could not be written")

    def bound(self, bind: Bind) -> None:
        message = f"Successfully assigned {bind.pod} to {bind.node}"
        self.add(POD, bind.pod, bind.pod_uid, "Normal", "Scheduled", message, bind.id)

    def evicted(self, evict: Evict) -> None:
        """The group is told too, since the pod will soon be gone."""
        namespace, preemptor_namespace = evict.pod.partition("/")[0], (evict.for_job or "").partition("/")[0]
        message = evict.message.replace("the victim's queue ", f"the evicted pod's queue {evict.queue} ")
        note = f"{evict.cause}: {redact_other_namespaces(message, namespace, {preemptor_namespace})}"
        self.add(POD, evict.pod, evict.pod_uid, "Warning", "Evict", note, evict.id)
        if self._cache.get(POD_GROUP, evict.job, evict.job_uid):
            note = f"{evict.pod} is evicted. {note}"
            self.add(POD_GROUP, evict.job, evict.job_uid, "Warning", "Evict", note, evict.id)

    def refused(self, decision: Bind | Evict, cause: str) -> None:
        if isinstance(decision, Bind) and self._cache.pod(decision.pod, decision.pod_uid):
            message = f"The bind to {decision.node} was refused: {cause}"
            self.add(POD, decision.pod, decision.pod_uid, "Warning", "FailedScheduling", message, decision.id)

    def add(self, kind: Kind, key: str, uid: str, type_: str, reason: str, message: str, dedup_key: object) -> None:
        """`dedup_key` goes into the Event's name, so that a repeat writes no second one."""
        self._queue.append(_Event(kind, key, uid, type_, reason, message, dedup_key, time.time_ns() // 1000))
        self._not_empty.set()

    async def write(self) -> None:
        while True:
            await self._not_empty.wait()
            while self._queue:
                await self._post(self._manifest(self._queue.popleft()))
            self._not_empty.clear()

    async def _post(self, manifest: Json) -> None:
        path = EVENT.path(f"{manifest['metadata']['namespace']}/")
        for _ in range(_ATTEMPTS):
            await self._cache.synced.wait()
            try:
                await self._api.post(path, RequestPriority.BACKGROUND, manifest, self._check_lease)
                return
            except ApiError as error:
                if not error.outdated:
                    self._failures.warn(error)
                if not error.inconclusive:
                    return
            await asyncio.sleep(_RETRY_S)

    def _manifest(self, event: _Event) -> Json:
        namespace, _, name = event.key.partition("/")
        digest = hashlib.sha256(f"{event.uid} {event.reason} {event.dedup_key}".encode()).hexdigest()[:16]
        subject = {"apiVersion": event.kind.api_version, "kind": event.kind.name, "uid": event.uid}
        return {
            "metadata": {"namespace": namespace, "name": f"{name[:200].rstrip('.-')}.{digest}"},
            "involvedObject": subject | {"namespace": namespace, "name": name},
            "type": event.type,
            "reason": event.reason,
            "message": redact_other_namespaces(event.message, namespace, self._cache.namespaces),
            "source": {"component": "tephra"},
            "reportingComponent": "tephra",
            "firstTimestamp": format_time(event.time_us),
            "lastTimestamp": format_time(event.time_us),
            "count": 1,
        }
