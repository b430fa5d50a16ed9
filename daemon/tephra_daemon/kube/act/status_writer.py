"""Keeping the statuses of pods, PodGroups and Queues in step with the log.

It compares what should be shown with what is, so a restart or a conflict needs no care of its own.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from tephra_daemon.cache.model import PENDING, RESERVED, Job, Task
from tephra_daemon.kube.act import statuses
from tephra_daemon.kube.act.events import EventRecorder
from tephra_daemon.kube.act.pod_client import PodClient
from tephra_daemon.kube.act.redaction import redact_other_namespaces
from tephra_daemon.kube.act.statuses import WaitReason
from tephra_daemon.kube.act.throttled_log import ThrottledLogger
from tephra_daemon.kube.act.work_queue import WorkQueue
from tephra_daemon.kube.client.api import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import MAX_IN_FLIGHT, RequestPriority
from tephra_daemon.kube.client.resources import POD, POD_GROUP, QUEUE
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_daemon.scheduler.session.eligibility import task_blocker
from tephra_daemon.scheduler.session.messages import describe_wait
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import Pod
from tephra_events.model.reasons import Reason
from tephra_events.model.times import format_time

_DEBOUNCE_S = {POD_GROUP: 0.05, POD: 0.5, QUEUE: 1.0}
"""How long changes are gathered first. Most pods of a new gang are bound before a status would be written."""
_RETRY_S = 5.0
TRANSIENT_S = 5.0
"""How long a group must have lacked pods, or been Pending again, before it shows that."""


class StatusWriter:
    """The controller that patches statuses, with a work queue for each of the three kinds."""

    def __init__(
        self,
        api: Api,
        cache: InformerCache,
        mirror: Mirror,
        pods: PodClient,
        events: EventRecorder,
        check_lease: Callable[[], None],
    ) -> None:
        self._api, self._cache, self._mirror, self._events, self._check_lease = api, cache, mirror, events, check_lease
        self._pods = pods
        self._transient_since_s: dict[str, tuple[str, float]] = {}
        """The groups that are in a state which is usually over at once, with their UIDs."""
        self._work = {kind: WorkQueue() for kind in _DEBOUNCE_S}
        """Jobs to look at, for their group and for their pods. Any key stands for all queues."""
        self._superseded: dict[tuple[Kind, str], str] = {}
        """Versions that a patch has replaced, until the watch brings the next."""
        self._failures = ThrottledLogger("a status could not be written")

    def enqueue(self, jobs: Iterable[str]) -> None:
        keys = list(jobs)
        self._work[POD_GROUP].add(keys)
        self._work[POD].add(keys)
        self._work[QUEUE].add([""])

    def on_update(self, kind: Kind, key: str) -> None:
        if kind not in self._work:
            return
        self._superseded.pop((kind, key), None)
        if kind is not POD:
            self._work[kind].add([key])
        elif (task := self._mirror.cluster.tasks.get(key)) and task.job and _may_need_writing(task):
            self._work[POD].add([task.job.key])

    async def write_groups(self) -> None:
        while True:
            await _for_each(await self._take(POD_GROUP), self._write_group, MAX_IN_FLIGHT[RequestPriority.PHASE])

    async def write_pods(self) -> None:
        while True:
            jobs = filter(None, map(self._mirror.cluster.jobs.get, await self._take(POD)))
            keys = [task.key for job in jobs for task in job.tasks if _may_need_writing(task)]
            await _for_each(keys, self._write_pod, MAX_IN_FLIGHT[RequestPriority.BACKGROUND])

    async def write_queues(self) -> None:
        while True:
            await self._take(QUEUE)
            for name, (phases, allocated) in statuses.queue_totals(self._mirror.cluster).items():
                cached = self._fresh(QUEUE, name, "")
                if cached and (status := statuses.queue_status(cached.shown, phases, allocated)):
                    await self._patch(QUEUE, cached, status, name)

    async def _take(self, kind: Kind) -> list[str]:
        keys = await self._work[kind].take(_DEBOUNCE_S[kind])
        await self._cache.synced.wait()
        return keys

    async def _write_group(self, key: str) -> None:
        job = self._mirror.cluster.jobs.get(key)
        cached = self._fresh(POD_GROUP, key, job.uid) if job and job.group else None
        if not (job and cached):
            if not self._cache.get(POD_GROUP, key):
                self._transient_since_s.pop(key, None)
            return
        phase, wait = self._publishable(job, cached.shown)
        status = statuses.group_status(cached.shown, job, phase, wait, self._mirror.engine.position.session, _now())
        if status and await self._patch(POD_GROUP, cached, status, key):
            for condition in status.get("conditions", ())[-1:]:
                self._events.group_condition(key, cached.object.uid, condition)

    def _publishable(self, job: Job, shown: Json) -> tuple[str, WaitReason | None]:
        """The phase and reason, without what every start and restart passes through.

        Volcano's job controller copies a condition into an Event that outlives it. It also makes no pods, and may not
        look at the job again, if the group that it has just deleted was last seen Pending.
        """
        shown_phase = shown.get("phase") or "Pending"
        demoted = job.phase == "Pending" and shown_phase != "Pending"
        lacks_pods = job.reason == Reason.NOT_ENOUGH_PODS and not statuses.shows_reason(shown, Reason.NOT_ENOUGH_PODS)
        if not (demoted or lacks_pods):
            self._transient_since_s.pop(job.key, None)
        elif not self._has_lasted(job):
            return shown_phase if demoted else job.phase, None if lacks_pods else self._wait_reason(job)
        return job.phase, self._wait_reason(job)

    def _has_lasted(self, job: Job) -> bool:
        uid, since_s = self._transient_since_s.get(job.key, ("", 0.0))
        if uid != job.uid:
            _, since_s = self._transient_since_s[job.key] = job.uid, time.monotonic()
        if (left_s := since_s + TRANSIENT_S - time.monotonic()) > 0:  # on every look, since a timer may fire early
            asyncio.get_running_loop().call_later(left_s, self._work[POD_GROUP].add, [job.key])
        return left_s <= 0

    async def _write_pod(self, key: str) -> None:
        task = self._mirror.cluster.tasks.get(key)
        cached = self._fresh(POD, key, task.pod.uid) if task and not task.bind else None
        if not (task and task.job and cached and isinstance(pod := cached.object, Pod)):
            return
        if pod.node and pod.nominated_node:
            await self._patch(POD, cached, {"nominatedNodeName": None}, task.job.key)
        if pod.node or pod.terminating or pod.gates:  # the API server says itself that a pod is gated
            return
        blocker = task_blocker(task, self._mirror.engine.position.time_us)
        wait = self._redacted(key, blocker.reason, describe_wait(blocker)) if blocker else self._wait_reason(task.job)
        if pod.queue_gated:
            if wait and (wait.reason in statuses.LACKS_NODES or task.reservation):
                await self._remove_queue_gate(pod, task.job.key)
            return
        condition = wait and statuses.pod_condition(cached.shown, wait, _now())
        status: Json = {"conditions": [condition]} if condition else {}
        if (nominated := task.reservation.node if task.reservation else "") != pod.nominated_node:
            status["nominatedNodeName"] = nominated or None
        if status and await self._patch(POD, cached, status, task.job.key) and wait and condition:
            self._events.pod_waits(key, pod.uid, wait)

    async def _remove_queue_gate(self, pod: Pod, job_key: str) -> None:
        """The gate hides a pod from autoscalers for as long as its queue, and not the cluster, holds it back."""
        try:
            await self._pods.remove_queue_gate(pod.key, pod.uid, RequestPriority.BACKGROUND)
        except ApiError as error:
            if not error.outdated:
                self._retry_later(POD, job_key, error)

    def _retry_later(self, kind: Kind, work_key: str, error: ApiError) -> None:
        self._failures.warn(error)
        asyncio.get_running_loop().call_later(_RETRY_S, self._work[kind].add, [work_key])

    def _wait_reason(self, job: Job) -> WaitReason | None:
        return self._redacted(job.key, job.reason, self._mirror.messages.get(job.key, "")) if job.reason else None

    def _redacted(self, key: str, reason: str, message: str) -> WaitReason:
        return WaitReason(str(reason), redact_other_namespaces(message, key.partition("/")[0], self._cache.namespaces))

    def _fresh(self, kind: Kind, key: str, uid: str) -> CachedObject | None:
        cached = self._cache.get(kind, key, uid)
        return cached if cached and self._superseded.get((kind, key)) != cached.version else None

    async def _patch(self, kind: Kind, cached: CachedObject, status: Json, work_key: str) -> bool:
        """The version makes the patch fail if the object has changed, and so if a pod has been bound meanwhile."""
        key = cached.object.key
        path = kind.path(key) if kind is POD_GROUP else kind.path(key, "status")
        body = {"metadata": {"resourceVersion": cached.version}, "status": status}
        priority = RequestPriority.PHASE if "phase" in status else RequestPriority.BACKGROUND
        patch_type = STRATEGIC_PATCH if kind is POD else MERGE_PATCH
        self._superseded[kind, key] = cached.version
        try:
            await self._api.patch(path, priority, body, self._check_lease, patch_type)
        except ApiError as error:
            if not error.outdated:  # else the watch will tell
                self._superseded.pop((kind, key), None)
                self._retry_later(kind, work_key, error)
            return False
        return True


def _may_need_writing(task: Task) -> bool:
    """A bind leaves the nominated node behind."""
    return task.status in (PENDING, RESERVED) or bool(task.pod.node and task.pod.nominated_node)


async def _for_each(keys: list[str], write: Callable[[str], Awaitable[None]], at_once: int) -> None:
    rest = iter(keys)

    async def work() -> None:
        for key in rest:
            await write(key)

    async with asyncio.TaskGroup() as workers:
        for _ in range(min(at_once, len(keys))):
            workers.create_task(work())


def _now() -> str:
    return format_time(time.time_ns() // 1000)
