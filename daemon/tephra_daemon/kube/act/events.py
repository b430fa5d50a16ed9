"""Kubernetes Events, which `kubectl describe` shows. They come last, and are dropped rather than piled up."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from tephra_daemon.kube.act.tenants import for_tenant
from tephra_daemon.kube.act.throttled_log import Complaints
from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import Lane
from tephra_daemon.kube.client.resources import EVENT, POD, POD_GROUP
from tephra_daemon.kube.watch.informer_cache import View
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.kinds import Kind
from tephra_events.model.times import format_time

MOST_WAITING = 50_000
WRITERS = 4
_ATTEMPTS, _RETRY_S = 3, 1.0


class _Event(NamedTuple):
    kind: Kind
    key: str
    uid: str
    type: str
    reason: str
    message: str
    occasion: object
    time_us: int


class Events:
    def __init__(self, api: Api, view: View, check_lease: Callable[[], None]) -> None:
        self._api, self._view, self._check_lease = api, view, check_lease
        self._waiting: deque[_Event] = deque(maxlen=MOST_WAITING)
        self._filled = asyncio.Event()
        self._complaints = Complaints("an Event could not be written")

    def bound(self, bind: Bind) -> None:
        message = f"Successfully assigned {bind.pod} to {bind.node}"
        self.add(POD, bind.pod, bind.pod_uid, "Normal", "Scheduled", message, bind.id)

    def evicted(self, evict: Evict) -> None:
        """The group is told too, since the pod will soon be gone."""
        namespace, claimant = evict.pod.partition("/")[0], (evict.for_job or "").partition("/")[0]
        message = evict.message.replace("the victim's queue ", f"the evicted pod's queue {evict.queue} ")
        why = f"{evict.cause}: {for_tenant(message, namespace, {claimant})}"
        self.add(POD, evict.pod, evict.pod_uid, "Warning", "Evict", why, evict.id)
        if self._view.get(POD_GROUP, evict.job, evict.job_uid):
            why = f"{evict.pod} is evicted. {why}"
            self.add(POD_GROUP, evict.job, evict.job_uid, "Warning", "Evict", why, evict.id)

    def refused(self, decision: Bind | Evict, cause: str) -> None:
        if isinstance(decision, Bind) and self._view.pod(decision.pod, decision.pod_uid):
            message = f"The bind to {decision.node} was refused: {cause}"
            self.add(POD, decision.pod, decision.pod_uid, "Warning", "FailedScheduling", message, decision.id)

    def add(self, kind: Kind, key: str, uid: str, type_: str, reason: str, message: str, occasion: object) -> None:
        """The occasion goes into the Event's name, so that a repeat writes no second one."""
        self._waiting.append(_Event(kind, key, uid, type_, reason, message, occasion, time.time_ns() // 1000))
        self._filled.set()

    async def write(self) -> None:
        while True:
            await self._filled.wait()
            while self._waiting:
                await self._post(self._manifest(self._waiting.popleft()))
            self._filled.clear()

    async def _post(self, manifest: Json) -> None:
        path = EVENT.path(f"{manifest['metadata']['namespace']}/")
        for _ in range(_ATTEMPTS):
            await self._view.in_touch.wait()
            try:
                await self._api.post(path, Lane.NOTICE, manifest, self._check_lease)
                return
            except ApiError as error:
                if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                    self._complaints.add(error)
                if not error.inconclusive:
                    return
            await asyncio.sleep(_RETRY_S)

    def _manifest(self, event: _Event) -> Json:
        namespace, _, name = event.key.partition("/")
        digest = hashlib.sha256(f"{event.uid} {event.reason} {event.occasion}".encode()).hexdigest()[:16]
        subject = {"apiVersion": event.kind.api_version, "kind": event.kind.name, "uid": event.uid}
        return {
            "metadata": {"namespace": namespace, "name": f"{name[:200].rstrip('.-')}.{digest}"},
            "involvedObject": subject | {"namespace": namespace, "name": name},
            "type": event.type,
            "reason": event.reason,
            "message": for_tenant(event.message, namespace, self._view.namespaces),
            "source": {"component": "tephra"},
            "reportingComponent": "tephra",
            "firstTimestamp": format_time(event.time_us),
            "lastTimestamp": format_time(event.time_us),
            "count": 1,
        }
