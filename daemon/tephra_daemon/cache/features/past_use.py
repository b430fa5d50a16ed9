"""What namespaces and queues have been allocated over time, for the fairshare plugin.

An allocation counts from the session that closes with it to the next that closes with another. A figure is brought up
to date only then, so it follows from the log, however often it is read.
"""

from collections import Counter
from typing import Any

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.decay import decay, mean_life_s
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.model import Job
from tephra_daemon.cache.settings import FairShareSettings
from tephra_events.model.checkpoint import Checkpoint, JobMemory, PastUse
from tephra_events.model.record import MAX_INTEGER
from tephra_events.model.times import MINUTE_US

SHIFT_PERIOD_US = 5 * MINUTE_US
"""The queues' shares shift only at multiples of this, so that they do not waver from one session to the next."""
_NEGLIGIBLE_S = 0.5

Tenant = tuple[str, str]
"""A queue and a namespace, or a queue and nothing."""


class PastUses(Feature):
    """Each tenant's decayed use. Nothing is kept unless fairshare is configured."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.uses: dict[Tenant, PastUse] = {}
        self._of_queues: tuple[int, dict[str, float]] = 0, {}
        self._counted: dict[Job, dict[Tenant, int]] = {}
        self._allocated: Counter[Tenant] = Counter()
        self._changed: dict[Tenant, None] = {}
        self._seen: int | None = None

    def configure(self, old: FairShareSettings | None) -> None:
        """Use of another resource says nothing about this one."""
        new, self._seen = self.cluster.settings.fair_share, None

        def resource(settings: FairShareSettings | None, queue: str, namespace: str) -> str | None:
            return None if settings is None else settings.resource_in(queue) if namespace else settings.resource

        self.uses = {key: use for key, use in self.uses.items() if resource(old, *key) == resource(new, *key)}
        if resource(old, "", "") != resource(new, "", ""):
            self._of_queues = 0, {}

    def seconds(self, tenant: Tenant, now_us: int) -> float:
        """Amount times seconds."""
        use, settings = self.uses.get(tenant), self.cluster.settings.fair_share
        if use is None or settings is None:
            return 0.0
        left = decay(max(now_us - use.at_us, 0), settings.half_life_us)
        return use.seconds * left + use.allocated * mean_life_s(settings.half_life_us) * (1.0 - left)

    def allocated(self) -> dict[Tenant, int]:
        """What each has now. Call it with nothing staged."""
        self._catch_up()
        return dict(+self._allocated)

    def of_queues(self, now_us: int) -> dict[str, float]:
        """As the present period began. The caller must not change it."""
        start_us = now_us - now_us % SHIFT_PERIOD_US
        if start_us <= self._of_queues[0]:
            return self._of_queues[1]
        return {queue: self.seconds((queue, ""), start_us) for queue, namespace in sorted(self.uses) if not namespace}

    def close_session(self, now_us: int) -> None:
        settings = self.cluster.settings.fair_share
        if settings is None:
            return
        if (start_us := now_us - now_us % SHIFT_PERIOD_US) > self._of_queues[0]:
            self._of_queues = start_us, self.of_queues(now_us)
            idle = [key for key, use in self.uses.items() if not use.allocated]
            for key in (key for key in idle if self.seconds(key, now_us) < _NEGLIGIBLE_S):
                del self.uses[key]
            if settings.queue_shift:  # queues that take turns are not going in a circle
                EvictionHistory.of(self.cluster).forget_preemptors()
        self._catch_up()
        for key in self._changed:
            allocated, use = min(self._allocated[key], MAX_INTEGER), self.uses.get(key)
            if allocated != (use.allocated if use else 0):
                use = use or PastUse(queue=key[0], namespace=key[1], at_us=now_us)
                self.uses[key] = replace(use, seconds=self.seconds(key, now_us), at_us=now_us, allocated=allocated)
            if not allocated:
                del self._allocated[key]
        self._changed = {}

    def _catch_up(self) -> None:
        journal, settings = self.cluster.changed_jobs, self.cluster.settings.fair_share
        changed, self._seen = journal.since(self._seen), journal.version
        if changed is None:
            self._counted, self._allocated, self._changed = {}, Counter(), dict.fromkeys(self.uses)
        for job in self.cluster.jobs.values() if changed is None else changed:
            new = _amounts(job, settings) if settings else {}
            for amounts, step in ((self._counted.pop(job, {}), -1), (new, 1)):
                for key, amount in amounts.items():
                    self._allocated[key] += step * amount
                    self._changed[key] = None
            if new:
                self._counted[job] = new

    def capture(self) -> dict[str, Any]:
        at_us, of_queues = self._of_queues
        uses = tuple(self.uses[key] for key in sorted(self.uses))
        return {"past_use": uses, "queue_use": dict(of_queues), "queue_use_us": at_us}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self.uses = {(use.queue, use.namespace): use for use in checkpoint.past_use}
        self._of_queues, self._seen = (checkpoint.queue_use_us, dict(checkpoint.queue_use)), None


def _amounts(job: Job, settings: FairShareSettings) -> dict[Tenant, int]:
    if not (job.queue and job.group):
        return {}
    queue, allocated = job.queue.name, job.allocated
    amounts = {
        (queue, job.group.namespace): allocated[settings.resource_in(queue)],
        (queue, ""): allocated[settings.resource],
    }
    return {key: amount for key, amount in amounts.items() if amount}
