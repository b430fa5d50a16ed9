"""Carrying out one Bind or Evict, however often that has been tried before."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from tephra_daemon.cache.jobs import ImpliedGroup
from tephra_daemon.kube.client.api import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import NODE, POD, POD_GROUP, kind_in_cache
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_events.manifests.annotations import QUEUE_GATE
from tephra_events.model.decisions import Bind, Evict, PodDecision
from tephra_events.model.objects import Pod
from tephra_events.redis_log.retry import ExponentialBackoff

_ATTEMPTS = 4
_FIRST_RETRY_S, _MAX_RETRY_S = 0.1, 2.0


class RefusedError(Exception):
    """The decision cannot be carried out. The text goes to the log."""


class AlreadyDoneError(Exception):
    """The decision has been carried out or settled already."""


class PodClient:
    """The requests that bind and evict pods, with their checks and retries.

    `bind` and `evict` return once the effect is there, and otherwise raise one of the two errors above.
    """

    def __init__(self, api: Api, cache: InformerCache, mirror: Mirror, check_lease: Callable[[], None]) -> None:
        self._api, self._cache, self._mirror, self._check_lease = api, cache, mirror, check_lease

    def check_bind(self, bind: Bind) -> None:
        """The API server would bind a pod to a node that does not exist."""
        self._check_lease()
        pod = self._cache.pod(bind.pod, bind.pod_uid)
        if not self._mirror.is_unsettled(bind) or (pod and pod.node):
            raise AlreadyDoneError
        if pod is None or pod.terminating:
            raise RefusedError("stale: the pod has gone")
        if not self._cache.get(NODE, bind.node):
            raise RefusedError(f"stale: the node {bind.node} has gone")

    def check_eviction(self, evict: Evict) -> None:
        self._check_lease()
        pod = self._cache.pod(evict.pod, evict.pod_uid)
        if not self._mirror.is_unsettled(evict) or (pod and (pod.terminating or pod.phase in ("Succeeded", "Failed"))):
            raise AlreadyDoneError
        if pod is None:
            raise RefusedError("stale: the pod has gone")
        if evict.for_job and not self._preemptor_is_pending(evict.for_job, evict.for_job_uid):
            raise RefusedError("stale: the preemptor has gone")

    async def bind(self, bind: Bind, annotations: Mapping[str, str]) -> None:
        """The API server copies the annotations to the pod, in the same write."""
        metadata = _name(bind) | {"uid": bind.pod_uid} | ({"annotations": annotations} if annotations else {})
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata}
        body["target"] = {"apiVersion": "v1", "kind": "Node", "name": bind.node}
        path, check = POD.path(bind.pod, "binding"), partial(self.check_bind, bind)

        async def send() -> Json:
            if (pod := self._cache.pod(bind.pod, bind.pod_uid)) and pod.queue_gated:
                await self.remove_queue_gate(bind.pod, bind.pod_uid, RequestPriority.EFFECT)
            return await self._api.post(path, RequestPriority.EFFECT, body, check)

        await self._send_with_retries(
            bind, send, lambda pod: pod is not None and pod["spec"].get("nodeName") == bind.node
        )

    async def remove_queue_gate(self, key: str, uid: str, priority: RequestPriority) -> None:
        """Raises ApiError."""
        body = {"metadata": {"uid": uid}, "spec": {"schedulingGates": [{"name": QUEUE_GATE, "$patch": "delete"}]}}
        await self._api.patch(POD.path(key), priority, body, self._check_lease, STRATEGIC_PATCH)

    async def annotate(self, key: str, annotations: Mapping[str, str]) -> None:
        """Annotate a pod, if it is still as the cache has it. A failure is ignored, so nothing may depend on it."""
        if cached := self._cache.get(POD, key):
            body = {"metadata": {"resourceVersion": cached.version, "annotations": annotations}}
            with suppress(ApiError):
                await self._api.patch(POD.path(key), RequestPriority.EFFECT, body, self._check_lease, MERGE_PATCH)

    async def mark_preempted(self, evict: Evict) -> None:
        """Call it after the eviction, which may be refused, and which gives the condition a reason of its own."""
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        condition["message"] = f"tephra: evicted by {evict.action} to free capacity for another job"
        body = {"metadata": {"uid": evict.pod_uid}, "status": {"conditions": [condition]}}
        with suppress(ApiError):  # it has gone already, or keeps the condition that the eviction gave it
            await self._api.patch(
                POD.path(evict.pod, "status"), RequestPriority.EFFECT, body, self._check_lease, STRATEGIC_PATCH
            )

    async def evict(self, evict: Evict, *, dry_run: bool = False) -> None:
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": _name(evict)}
        body["deleteOptions"] = {"preconditions": {"uid": evict.pod_uid}}
        path, check = POD.path(evict.pod, "eviction"), partial(self.check_eviction, evict)
        await self._send_with_retries(
            evict,
            partial(
                self._api.post, path, RequestPriority.EFFECT, body, check, **({"dryRun": "All"} if dry_run else {})
            ),
            lambda pod: pod is None or "deletionTimestamp" in pod["metadata"],
        )

    async def is_bound(self, bind: Bind) -> bool:
        try:
            pod = await self._read_pod(bind)
        except RefusedError:
            return False
        return pod is not None and bool(pod["spec"].get("nodeName"))

    async def is_waiting(self, pod: Pod) -> bool:
        """Whether the API server, which the watch may lag behind, has it and on no node. Raises ApiError."""
        found = await self._api.get(POD.path(pod.key), RequestPriority.EFFECT)
        return found["metadata"]["uid"] == pod.uid and not found["spec"].get("nodeName")

    async def _send_with_retries(
        self, decision: PodDecision, send: Callable[[], Awaitable[Json]], is_done: Callable[[Json | None], bool]
    ) -> None:
        """Only the pod can say whether a request without a clear answer, or an earlier one, took effect."""
        for attempt in range(1, _ATTEMPTS + 1):
            await self._cache.synced.wait()
            try:
                await send()
                return
            except ApiError as error:
                in_doubt = error.inconclusive or error.outdated
                if in_doubt and is_done(await self._read_pod(decision)):
                    return
                if not error.inconclusive or attempt == _ATTEMPTS:
                    raise RefusedError(str(error)) from None
            await asyncio.sleep(_FIRST_RETRY_S * attempt)

    async def _read_pod(self, decision: PodDecision) -> Json | None:
        """Waits for as long as the API server is down."""
        backoff = ExponentialBackoff(_FIRST_RETRY_S, _MAX_RETRY_S)
        while True:
            try:
                pod = await self._api.get(POD.path(decision.pod), RequestPriority.EFFECT)
                return pod if pod["metadata"]["uid"] == decision.pod_uid else None
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    return None
                if not error.inconclusive:
                    raise RefusedError(str(error)) from None
            await asyncio.sleep(backoff.delay_s)
            backoff.step()

    def _preemptor_is_pending(self, key: str, uid: str | None) -> bool:
        job = self._mirror.cluster.jobs.get(key)
        if job is None or job.uid != uid:
            return False
        group_kind = kind_in_cache(POD_GROUP.name, key)
        if not (isinstance(job.group, ImpliedGroup) or self._cache.get(group_kind, key, job.uid)):
            return False
        pods = (self._cache.pod(task.key, task.pod.uid) for task in job.tasks)
        return any(pod and not (pod.node or pod.terminating) and pod.phase == "Pending" for pod in pods)


def _name(decision: PodDecision) -> Json:
    namespace, _, name = decision.pod.partition("/")
    return {"namespace": namespace, "name": name}
