"""A job is admitted only if its namespace's ResourceQuotas will let its pods be created."""

from collections.abc import Callable

from tephra_daemon.cache.model import Job
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import AdmissionPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.quota import Limit, exceeded
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.objects import ResourceQuota
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Reason


class ResourceQuotas(Plugin, AdmissionPlugin):
    """Volcano's resourcequota plugin. It also counts the pods that admitted jobs have yet to create."""

    name = "resourcequota"
    summary = "Admits a job only if its `minResources` fit its namespace's ResourceQuotas"

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._inqueue: dict[str, dict[Job, dict[str, int]]] | None = None

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        namespace = _namespace(job)
        quotas = self.cluster.objects(ResourceQuota)
        for key in sorted(key for key, quota in quotas.items() if quota.namespace == namespace):
            used = Resources(quotas[key].used)
            for other, to_come in self._inqueue_in(namespace).items():
                used.add(to_come.items(), self.demand.admitted.holds(other, job, could_start))
            if refusal := exceeded(key, [Limit(Reason.RESOURCE_QUOTA, quotas[key].hard, True)], used, _to_come(job)):
                return refusal
        return True

    def admitted(self, job: Job) -> None:
        if self._inqueue is not None and (to_come := _to_come(job)):
            self._inqueue.setdefault(_namespace(job), {})[job] = to_come

    def _inqueue_in(self, namespace: str) -> dict[Job, dict[str, int]]:
        """What the pods of each admitted job will add to the quotas' `used`."""
        if self._inqueue is None:
            self._inqueue = {}
            self.demand.classes.catch_up()
            for alike in self.demand.classes.all.values():
                for job in alike.jobs() if alike.state.phase == "Inqueue" and _to_come(alike.first) else ():
                    self.admitted(job)
        return self._inqueue.get(namespace, {})


def _namespace(job: Job) -> str:
    return job.key.partition("/")[0]


def _to_come(job: Job) -> dict[str, int]:
    """Its minResources, without the pods that exist and so are counted already. Their limits are not logged."""
    group, minimum = job.group, max(job.min_member, 1)
    missing = minimum - job.requested[PODS]
    if group is None or missing <= 0:
        return {}
    to_come = {}
    for name, amount in {**(group.min_resources or {}), **group.min_quota}.items():
        if name.startswith(("limits.", "count/")):
            to_come[name] = -(-amount * missing // minimum)
        else:
            to_come[name] = max(0, amount - job.requested[name.removeprefix("requests.")])
    return to_come
