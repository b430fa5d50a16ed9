"""Releasing the ResourceClaims that are reserved for Tephra's pods which are not being bound.

It compares the claims with the log, so a refusal, a timeout and a crash at any step need no care of their own.
"""

import asyncio
from collections.abc import Collection, Iterable
from functools import partial

from tephra_daemon.cache.model import PENDING, Task
from tephra_daemon.kube.act.dra.claim_client import ClaimClient, ClaimGoneError, Write
from tephra_daemon.kube.act.dra.demands import claim_keys
from tephra_daemon.kube.act.dra.ledger import DeviceLedger
from tephra_daemon.kube.act.pod_client import PodClient, RefusedError
from tephra_daemon.kube.act.throttled_log import ThrottledLogger
from tephra_daemon.kube.act.work_queue import WorkQueue
from tephra_daemon.kube.client.api import Json
from tephra_daemon.kube.client.resources import RESOURCE_CLAIM
from tephra_daemon.kube.watch.cache_index import CacheIndex
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.reading import CLAIM_FINALIZER, CachedObject
from tephra_events.folding.objects import is_ours
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import Pod, ResourceClaim
from tephra_events.model.reasons import Reason

_DEBOUNCE_S, _RETRY_S = 0.1, 5.0
_FITS_NOWHERE = (Reason.NO_NODE_FITS, Reason.NEVER_FITS)


class ClaimCleaner:
    """The controller that releases claims, clears stranded allocations and removes finalizers that protect nothing."""

    def __init__(
        self, claims: ClaimClient, pods: PodClient, ledger: DeviceLedger, cache: InformerCache, mirror: Mirror
    ) -> None:
        self._claims, self._pods, self._ledger, self._cache, self._mirror = claims, pods, ledger, cache, mirror
        self._work = WorkQueue()
        self._users = CacheIndex(cache, Pod, claim_keys, self._work.add)
        self._failures = ThrottledLogger("a ResourceClaim could not be cleaned up")
        cache.listeners.append(self._note_update)

    def take_over(self) -> None:
        """Call it once the cache is synced. A finalizer alone is all that shows an allocation which is under way."""
        for key, cached in self._cache.objects[RESOURCE_CLAIM].items():
            if not (isinstance(claim := cached.object, ResourceClaim) and _has_bare_finalizer(cached, claim)):
                continue
            if self._owns_finalizer(claim) or any(map(self._is_ours, self._users.get(key))):
                self._ledger.inherit(claim, cached.version)
        self._work.add(self._cache.objects[RESOURCE_CLAIM])

    def enqueue(self, jobs: Iterable[str]) -> None:
        if self._cache.objects[RESOURCE_CLAIM]:
            found = filter(None, map(self._mirror.cluster.jobs.get, jobs))
            pods = (task.pod for job in found for task in (*job.pending, *job.reserved) if task.pod.resource_claims)
            self._work.add(key for pod in pods for key in claim_keys(pod))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                keys = await self._work.take(_DEBOUNCE_S)
                await self._cache.synced.wait()
                for claim in filter(None, map(self._if_untidy, keys)):
                    if self._claims.is_busy(claim.key):
                        self._work.add([claim.key])
                    else:
                        tasks.create_task(self._clean(claim))

    def _note_update(self, kind: Kind, key: str) -> None:
        if kind is RESOURCE_CLAIM:
            self._work.add([key])

    def _if_untidy(self, key: str) -> ResourceClaim | None:
        """The claim, if the cache shows that it needs cleaning. That costs no request."""
        if not ((cached := self._cache.get(RESOURCE_CLAIM, key)) and isinstance(claim := cached.object, ResourceClaim)):
            return None
        if _has_bare_finalizer(cached, claim):
            return claim if self._owns_finalizer(claim) else None
        return claim if self._idle_pods(key, claim.reserved_for) or self._is_stranded(claim) else None

    async def _clean(self, claim: ResourceClaim) -> None:
        try:
            await self._claims.update(claim, partial(self._plan, claim))
        except ClaimGoneError:
            pass
        except RefusedError as error:
            self._failures.warn(error)
            asyncio.get_running_loop().call_later(_RETRY_S, self._work.add, [claim.key])

    async def _plan(self, claim: ResourceClaim, manifest: Json) -> list[Write]:
        """The writes that clean a claim. No Bind can prepare the claim meanwhile, since its updates are serial."""
        status, finalizers = manifest.get("status") or {}, manifest["metadata"].get("finalizers") or []
        others = [name for name in finalizers if name != CLAIM_FINALIZER]
        unprotect = [Write("remove_finalizer", "metadata", {"finalizers": others})] if others != finalizers else []
        deallocate = [Write("deallocate", "status", {"allocation": None, "reservedFor": None}), *unprotect]
        if status.get("allocation") is None:
            return unprotect if self._owns_finalizer(claim) else []
        if not (reserved := status.get("reservedFor")):
            cached = self._cache.get(RESOURCE_CLAIM, claim.key)
            is_judged = cached and (cached.version, cached.object) == (manifest["metadata"]["resourceVersion"], claim)
            return deallocate if is_judged and self._is_stranded(claim) else []
        idle = self._idle_pods(claim.key, {consumer["uid"] for consumer in reserved})
        leaving = {pod.uid for pod in idle if await self._pods.is_waiting(pod)}
        staying = [consumer for consumer in reserved if consumer["uid"] not in leaving]
        if unprotect and not staying:  # without the finalizer, no scheduler made the allocation
            return deallocate
        return [Write("release", "status", {"reservedFor": staying})] if leaving else []

    def _idle_pods(self, key: str, uids: Collection[str]) -> list[Pod]:
        """Tephra's pods among these consumers that are neither bound nor being bound."""
        unbound = (pod for pod in self._users.get(key) if not pod.node and pod.uid in uids)
        return [pod for pod in unbound if self._is_ours(pod) and not self._is_being_bound(pod)]

    def _is_stranded(self, claim: ResourceClaim) -> bool:
        """Whether an allocation that serves nobody may be what keeps a pod from every node."""
        if claim.allocation is None or claim.reserved_for or claim.other_consumers:
            return False
        if claim != self._mirror.engine.store.get(claim.kind, claim.key):  # no session has judged it yet
            return False
        pods = [pod for pod in self._users.get(claim.key) if pod.phase not in ("Succeeded", "Failed")]
        if any(pod.node or self._is_being_bound(pod) or not self._is_ours(pod) for pod in pods):
            return False
        tasks = list(filter(None, map(self._task, pods)))
        waits = any(task.status is PENDING and task.job and task.job.reason in _FITS_NOWHERE for task in tasks)
        return waits and not any(task.reservation for task in tasks)

    def _owns_finalizer(self, claim: ResourceClaim) -> bool:
        """Whether the bridge may remove the claim's finalizer.

        Removing it also fences an allocation whose outcome is unknown. A pod's own claim is deleted with the pod.
        """
        if self._ledger.has_unseen_write(claim.key):
            return True
        pods = self._users.get(claim.key)
        return all(map(self._is_ours, pods)) if pods else not claim.owner_uid

    def _is_ours(self, pod: Pod) -> bool:
        return is_ours(pod, self._mirror.cluster.settings.scheduler_names)

    def _is_being_bound(self, pod: Pod) -> bool:
        task = self._task(pod)
        return bool(task and task.bind and self._mirror.is_unsettled(task.bind))

    def _task(self, pod: Pod) -> Task | None:
        task = self._mirror.cluster.tasks.get(pod.key)
        return task if task and task.pod.uid == pod.uid else None


def _has_bare_finalizer(cached: CachedObject, claim: ResourceClaim) -> bool:
    return CLAIM_FINALIZER in cached.shown and claim.allocation is None
