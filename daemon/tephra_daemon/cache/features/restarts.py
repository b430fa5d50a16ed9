"""The demand of evicted jobs, from their eviction until their controllers have made their pods again."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import SUCCEEDED, Job
from tephra_daemon.cache.resources import Resources
from tephra_events.model.checkpoint import Checkpoint, JobMemory, Restart
from tephra_events.model.decisions import Evict
from tephra_events.model.record import MAX_INTEGER


class Restarts(Feature):
    """The jobs whose evicted pods are expected back, by name, since one that restarts whole gets new UIDs."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.expected: dict[str, Restart] = {}
        self._evicted: dict[str, None] = {}
        self._deadlines: list[tuple[int, str]] = []
        self._awaited: dict[str, tuple[str, dict[str, int]]] = {}
        """The queue of each, and what its pods that are not back yet will request."""
        self._totals: dict[str, Resources] = {}
        self._changed: dict[str, None] = {}
        """Since the last session closed."""
        self._seen: int | None = None

    def fold(self, decision: Evict) -> None:
        if decision.for_job:
            self._evicted[decision.job] = None

    def is_in_force(self, key: str, now_us: int) -> bool:
        restart = self.expected.get(key)
        return restart is not None and (restart.until_us is None or restart.until_us > now_us)

    def awaited(self, now_us: int) -> dict[str, Resources]:
        """By queue, what the pods that are not back yet will request."""
        self._catch_up()
        totals = {queue: Resources(total) for queue, total in self._totals.items()}
        for queue, amounts in map(self._awaited.__getitem__, self._timed_out(now_us)):
            totals[queue].add(amounts.items(), -1)
        return {queue: Resources(present) for queue, total in totals.items() if (present := total.present())}

    def close_session(self, now_us: int) -> None:
        self._catch_up()
        for job in filter(None, map(self.cluster.jobs.get, self._evicted)):
            self._expect(job)
        for key in self._timed_out(now_us):
            self._set(key, None)
        until_us = now_us + self.cluster.settings.restart_timeout_us
        for key in filter(self.expected.__contains__, list(self._changed)):
            if not (self._awaited[key][1] or self._is_yet_to_restart(key)):
                self._set(key, None)
            elif self.expected[key].until_us is None and not self._is_stopping(key):
                self._set(key, replace(self.expected[key], until_us=until_us))
        self._evicted, self._changed = {}, {}

    def _timed_out(self, now_us: int) -> list[str]:
        return [key for _, key in self._deadlines[: bisect_left(self._deadlines, (now_us + 1,))]]

    def _catch_up(self) -> None:
        journal = self.cluster.changed_jobs
        changed = journal.since(self._seen) if self.expected else []
        self._seen = journal.version
        for key in list(self.expected) if changed is None else [job.key for job in changed if job.key in self.expected]:
            self._count(key)

    def _set(self, key: str, restart: Restart | None) -> None:
        if (old := self.expected.pop(key, None)) and old.until_us is not None:
            del self._deadlines[bisect_left(self._deadlines, (old.until_us, key))]
        if restart:
            self.expected[key] = restart
        if restart and restart.until_us is not None:
            insort(self._deadlines, (restart.until_us, key))
        self._count(key)

    def _count(self, key: str) -> None:
        restart, job = self.expected.get(key), self.cluster.jobs.get(key)
        requested = job.requested if job and job.queue else Resources()  # pods without a group are in no queue
        old, new = self._awaited.pop(key, None), None
        if restart:
            amounts = {name: rest for name, amount in restart.request.items() if (rest := amount - requested[name]) > 0}
            new = self._awaited[key] = restart.queue, amounts
            self._changed[key] = None
        if old != new and old:
            self._totals[old[0]].add(old[1].items(), -1)
        if old != new and new:
            self._totals.setdefault(new[0], Resources()).add(new[1].items())
        if not self._awaited:
            self._totals = {}

    def _expect(self, job: Job) -> None:
        request = Resources(job.requested)
        for task in job.tasks:
            if task.eviction:
                request.add(task.shape.request)
        if job.queue:
            amounts = {name: min(amount, MAX_INTEGER) for name, amount in request.present().items()}
            restarts_whole = any(task.eviction and task.pod.essential for task in job.tasks)
            group_uid = job.uid if restarts_whole else ""
            self._set(job.key, Restart(queue=job.queue.name, request=amounts, group_uid=group_uid))

    def _is_yet_to_restart(self, key: str) -> bool:
        """Volcano's controller may replace the evicted pods first, and only then restart the job with a new group."""
        group_uid, job = self.expected[key].group_uid, self.cluster.jobs.get(key)
        return bool(group_uid and job and job.uid in ("", group_uid) and not job.counts[SUCCEEDED])

    def _is_stopping(self, key: str) -> bool:
        job = self.cluster.jobs.get(key)
        return job is not None and any(task.eviction and task.node for task in job.tasks)

    def timers(self) -> Iterable[int]:
        return map(itemgetter(0), self._deadlines)

    def capture(self) -> dict[str, Any]:
        return {"restarts": dict(sorted(self.expected.items()))}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        for key, restart in checkpoint.restarts.items():
            self._set(key, restart)
