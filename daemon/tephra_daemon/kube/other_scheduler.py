"""Noticing that another scheduler serves Tephra's pods. Two that act at once would each fill the same capacity."""

import math
import re
import time
from http import HTTPStatus

import structlog

from tephra_daemon.kube import metrics
from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import LEASE, POD
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.owned_pods import VOLCANO
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_events.folding.objects import is_ours
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import Pod
from tephra_events.model.times import SECOND_US, parse_time

FIRST_QUIET_S, LONGEST_QUIET_S = 30, 3600
"""How long no write of another scheduler must have been seen. It doubles if one comes back within the longest."""
_REMIND_S = 60
_OWN_NAME = "tephra"
_OWN_MESSAGE = re.compile(r"[A-Z][A-Za-z]+(: |$)")
"""Tephra's messages start with a reason code."""

logger = structlog.get_logger()


class LeaseRenewals:
    """The Leases that have been read, and how long each is held. Clocks are compared only on the first reading."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[str, float]] = {}

    def holder(self, key: str, spec: Json, now_s: float) -> str | None:
        holder, renewed = spec.get("holderIdentity"), spec.get("renewTime")
        if not (holder and renewed):
            return None
        known = self._seen.get(key)
        if known is None or known[0] != renewed:
            since_s = now_s if known else min(parse_time(renewed) / SECOND_US, now_s)
            self._seen[key] = renewed, since_s + (spec.get("leaseDurationSeconds") or 0)
        return str(holder) if now_s < self._seen[key][1] else None


class OtherScheduler:
    """The signs of another scheduler: Volcano's Lease, its pod, and binds and statuses that are not Tephra's.

    A tenant may write none of them, and so cannot stop the scheduling. This object outlives each `Leadership`.
    """

    def __init__(self, api: Api, volcano_namespace: str) -> None:
        self._api, self._namespace = api, volcano_namespace
        self._renewals = LeaseRenewals()
        self._leases: dict[str, str] = {}
        """The holder of each live Lease."""
        self._pods: dict[str, None] = {}
        self._foreign_write, self._quiet_s, self._quiet_at_s = "", FIRST_QUIET_S, -math.inf
        self._reported_s = -math.inf
        metrics.OTHER_SCHEDULER.set_function(lambda: self.sign is not None)

    @property
    def sign(self) -> str | None:
        """Why Tephra must not act, and what would end that."""
        for key, holder in self._leases.items():
            return f"Volcano's scheduler {holder} holds the Lease {key}; scale it to 0"
        for key in self._pods if self._pods and VOLCANO in self._scheduler_names else ():
            return f"Volcano's scheduler runs in the pod {key}; scale it to 0"
        if time.monotonic() < self._quiet_at_s:
            return f"{self._foreign_write}; stop it, and Tephra acts {self._quiet_s}s after its last write"
        return None

    def attach(self, cache: InformerCache, mirror: Mirror) -> None:
        """Call it once in each `Leadership`, when the cache is synced."""
        self._cache, self._mirror, self._pods = cache, mirror, {}
        cache.on_change = self._note_change
        cache.listeners.append(self._note_update)
        for key in cache.objects[POD]:
            self._note_update(POD, key)

    async def look(self) -> None:
        """Read the Leases, which are named after the schedulerName. It logs the sign that it finds."""
        names = [name for name in self._scheduler_names if name != _OWN_NAME]
        holders = {key: await self._holder(key) for key in (f"{self._namespace}/{name}" for name in names)}
        self._leases = {key: holder for key, holder in holders.items() if holder}
        if not (sign := self.sign):
            self._reported_s = -math.inf
        elif time.monotonic() >= self._reported_s + _REMIND_S:
            logger.error("refusing to act, since another scheduler serves the same pods", cause=sign)
            self._reported_s = time.monotonic()

    @property
    def _scheduler_names(self) -> tuple[str, ...]:
        return self._mirror.cluster.settings.scheduler_names

    async def _holder(self, key: str) -> str | None:
        try:
            lease = await self._api.get(LEASE.path(key), RequestPriority.WATCH)
        except ApiError as error:
            is_known = error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
            return None if is_known else self._leases.get(key)
        return self._renewals.holder(key, lease.get("spec") or {}, time.time())

    def _note_update(self, kind: Kind, key: str) -> None:
        """Track the pods of Volcano's scheduler.

        Its installer turns leader election off, so there is often no Lease.
        """
        if kind is POD and key.partition("/")[0] == self._namespace:
            pod = self._cache.pod(key, "")
            self._pods.pop(key, None)
            if (
                pod
                and pod.labels.get("app") == "volcano-scheduler"
                and pod.node
                and pod.phase in ("Pending", "Running")
            ):
                self._pods[key] = None

    def _note_change(self, earlier: CachedObject, cached: CachedObject) -> None:
        old, new = earlier.object, cached.object
        if not (isinstance(new, Pod) and isinstance(old, Pod)) or old.node:
            return
        if new.node:
            what = "" if self._is_own_bind(new) else f"bound {new.key} to {new.node}"
        else:
            what = f"marked {new.key} unschedulable" if _is_foreign_update(earlier.shown, cached.shown) else ""
        if what and is_ours(new, self._scheduler_names):
            self._note_write(f"another scheduler has {what}")

    def _is_own_bind(self, pod: Pod) -> bool:
        """While Tephra only observes, its own Binds are never carried out."""
        task = self._mirror.cluster.tasks.get(pod.key)
        is_decided = task and task.bind and (task.bind.pod_uid, task.bind.node) == (pod.uid, pod.node)
        return bool(is_decided) and time.monotonic() >= self._quiet_at_s

    def _note_write(self, what: str) -> None:
        now_s = time.monotonic()
        if self.sign is None:
            came_back = now_s < self._quiet_at_s + LONGEST_QUIET_S
            self._quiet_s = min(2 * self._quiet_s, LONGEST_QUIET_S) if came_back else FIRST_QUIET_S
        elif now_s >= self._quiet_at_s:
            return  # it is Volcano's scheduler, whose Lease or pod will show when it has stopped
        self._foreign_write, self._quiet_at_s = what, now_s + self._quiet_s


def _is_foreign_update(earlier: Json, condition: Json) -> bool:
    """Whether another scheduler wrote this PodScheduled condition.

    That reveals a scheduler which loses every race to bind, and would still evict.
    """
    message = condition.get("message", "")
    is_news = condition.get("status") == "False" and message != earlier.get("message", "")
    return is_news and condition.get("reason") != "SchedulingGated" and not _OWN_MESSAGE.match(message)
