"""Kubernetes Events, which `kubectl describe` shows. They come last, and are dropped rather than piled up."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from tephra_daemon.kube.act.redaction import redact_other_namespaces
from tephra_daemon.kube.act.statuses import WaitReason
from tephra_daemon.kube.act.throttled_log import ThrottledLogger
from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import EVENT, POD, POD_GROUP
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_events.manifests.owners import volcano_job_of
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.kinds import VOLCANO_JOB, Kind
from tephra_events.model.times import format_time

_MAX_QUEUED = 50_000
WRITERS = 4
_ATTEMPTS, _RETRY_S = 3, 1.0


class _Subject(NamedTuple):
    kind: Kind
    key: str
    uid: str


class _Event(NamedTuple):
    subject: _Subject
    type: str
    reason: str
    message: str
    dedup_key: object
    """It goes into the Event's name, so that a repeat writes no second one."""
    replaces: bool
    """Whether a repeat takes the place of what that Event said."""
    time_us: int


class EventRecorder:
    """Bounded queues of Events, and the workers that post them. One object's Events are written in order."""

    def __init__(self, api: Api, cache: InformerCache, check_lease: Callable[[], None]) -> None:
        self._api, self._cache, self._check_lease = api, cache, check_lease
        self._queues = [deque[_Event](maxlen=_MAX_QUEUED // WRITERS) for _ in range(WRITERS)]
        self._not_empty = [asyncio.Event() for _ in range(WRITERS)]
        self._failures = ThrottledLogger("an Event could not be written")

    def bound(self, bind: Bind) -> None:
        message = f"Successfully assigned {bind.pod} to {bind.node}"
        self._add(_Subject(POD, bind.pod, bind.pod_uid), "Normal", "Scheduled", message, bind.id)

    def evicted(self, evict: Evict) -> None:
        """The group and its Volcano Job are told too, since the pod will soon be gone, and the group may follow."""
        namespace, preemptor_namespace = evict.pod.partition("/")[0], (evict.for_job or "").partition("/")[0]
        message = evict.message.replace("the victim's queue ", f"the evicted pod's queue {evict.queue} ")
        note = f"{evict.cause}: {redact_other_namespaces(message, namespace, {preemptor_namespace})}"
        self._add(_Subject(POD, evict.pod, evict.pod_uid), "Warning", "Evict", note, evict.id)
        if self._cache.get(POD_GROUP, evict.job, evict.job_uid):
            group = _Subject(POD_GROUP, evict.job, evict.job_uid)
            self._add(group, "Warning", "Evict", f"{evict.pod} is evicted. {note}", evict.id)
        if job := self._volcano_job(evict.job):
            what, once = ("The job's pods are", evict.id[:2]) if evict.whole_gang else (f"{evict.pod} is", evict.id)
            self._add(job, "Warning", "Evict", f"{what} evicted. {note}", once)

    def refused(self, decision: Bind | Evict, cause: str) -> None:
        if isinstance(decision, Bind) and self._cache.pod(decision.pod, decision.pod_uid):
            message = f"The bind to {decision.node} was refused: {cause}"
            self._add(
                _Subject(POD, decision.pod, decision.pod_uid), "Warning", "FailedScheduling", message, decision.id
            )

    def pod_waits(self, key: str, uid: str, wait: WaitReason) -> None:
        self._add(_Subject(POD, key, uid), "Warning", "FailedScheduling", wait.text, wait.reason, replaces=True)

    def group_condition(self, key: str, uid: str, condition: Json) -> None:
        """A group has an Event for each reason. Its Volcano Job has one for all, which says how things stand now."""
        wait = WaitReason(condition.get("reason", ""), condition.get("message", ""))
        if condition.get("type") == "Scheduled":
            content = "Normal", "Scheduled", wait.message
        elif condition.get("type") == "Unschedulable":
            content = "Warning", "Unschedulable", wait.text
        else:
            return
        self._add(_Subject(POD_GROUP, key, uid), *content, wait.reason, replaces=True)
        if job := self._volcano_job(key):
            self._add(job, *content, "status", replaces=True)

    async def write(self, writer: int) -> None:
        queue, not_empty = self._queues[writer], self._not_empty[writer]
        while True:
            await not_empty.wait()
            while queue:
                await self._write_with_retries(queue.popleft())
            not_empty.clear()

    def _volcano_job(self, group_key: str) -> _Subject | None:
        named = volcano_job_of(group_key)
        return _Subject(VOLCANO_JOB, *named) if named and self._cache.get(VOLCANO_JOB, *named) else None

    def _add(
        self, subject: _Subject, type_: str, reason: str, message: str, dedup_key: object, *, replaces: bool = False
    ) -> None:
        writer = hash(subject.uid) % WRITERS
        self._queues[writer].append(
            _Event(subject, type_, reason, message, dedup_key, replaces, time.time_ns() // 1000)
        )
        self._not_empty[writer].set()

    async def _write_with_retries(self, event: _Event) -> None:
        for _ in range(_ATTEMPTS):
            await self._cache.synced.wait()
            try:
                await self._write(event)
                return
            except ApiError as error:
                if not error.outdated:
                    self._failures.warn(error)
                if not error.inconclusive:
                    return
            await asyncio.sleep(_RETRY_S)

    async def _write(self, event: _Event) -> None:
        manifest, priority = self._manifest(event), RequestPriority.BACKGROUND
        namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        try:
            await self._api.post(EVENT.path(f"{namespace}/"), priority, manifest, self._check_lease)
        except ApiError as error:
            if not (event.replaces and error.status == HTTPStatus.CONFLICT):
                raise
            content = {key: manifest[key] for key in ("type", "reason", "message", "firstTimestamp", "lastTimestamp")}
            await self._api.patch(EVENT.path(f"{namespace}/{name}"), priority, content, self._check_lease)

    def _manifest(self, event: _Event) -> Json:
        kind, key, uid = event.subject
        namespace, _, name = key.partition("/")
        digest = hashlib.sha256(f"{uid} {event.dedup_key}".encode()).hexdigest()[:16]
        subject = {"apiVersion": kind.api_version, "kind": kind.name, "uid": uid}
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
