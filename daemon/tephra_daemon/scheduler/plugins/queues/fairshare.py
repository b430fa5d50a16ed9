"""Fairness over time between the namespaces of a queue. `shifts.py` has that between queues."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.past_use import SHIFT_PERIOD_US, PastUses, Tenant
from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.settings import FairShareSettings
from tephra_daemon.scheduler.framework.arguments import Argument, unneeded
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import AdmissionPlugin, Key, OrderPlugin
from tephra_daemon.scheduler.framework.job_classes import JobClass
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.quota import loggable
from tephra_daemon.scheduler.plugins.queues.water_fill import Amount, QueueDemand, water_fill
from tephra_daemon.scheduler.waits import Wait
from tephra_events.fields import Fields
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.times import MINUTE_US

_RESOURCE, _GPU = "fairshare.resourceKey", "nvidia.com/gpu"
_HALF_LIFE, _MOST_MINUTES = "fairshare.halfLifeMinutes", 10 * 366 * 24 * 60
_OUT_OF_RANGE = f"expected a number from 1 to {_MOST_MINUTES}"


class FairShare(Plugin, OrderPlugin, AdmissionPlugin):
    """The fairshare plugin of Volcano 1.16. The use comes from the log, so nothing is forgotten on a restart."""

    name = "fairshare"
    summary = "Serves the namespace that has used least first, and can shift the queues' shares by what they have used"
    arguments = (
        Argument("fairshare.targetQueues", "", "The queues whose jobs it orders, separated by commas. Empty means all"),
        Argument(_RESOURCE, _GPU, "The resource whose use counts"),
        Argument(f"{_RESOURCE}.NAME", "", "The same, for the namespaces of one queue"),
        Argument(_HALF_LIFE, "240", "The minutes after which past use counts half"),
        Argument(
            "fairshare.enableEnqueueGate",
            "false",
            "Whether a namespace that uses its max-min share has no more jobs admitted",
        ),
        Argument(
            "fairshare.queueShift", "0", "How strongly past use shifts the shares of sibling queues. Not in Volcano"
        ),
        *unneeded(
            "The use is in the log",
            *("fairshare.persistState", "fairshare.flushIntervalSeconds"),
            *("fairshare.stateNamespace", "fairshare.stateConfigMap"),
        ),
    )
    orders_victims = False

    def __init__(self, arguments: Fields) -> None:
        self._queues = arguments.comma_list("fairshare.targetQueues")
        self.has_gate = arguments.flag("fairshare.enableEnqueueGate")
        keys = sorted(name for name in arguments.names() if name.startswith(f"{_RESOURCE}."))
        self.fair_share = self._settings = FairShareSettings(
            _half_life_us(arguments),
            arguments.text(_RESOURCE, _GPU),
            tuple((key.removeprefix(f"{_RESOURCE}."), arguments.required_text(key)) for key in keys),
            arguments.number("fairshare.queueShift", 0, least=0, most=100),
        )

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._uses = PastUses.of(self.cluster)
        self._allocated = self._uses.allocated()
        self._seconds: dict[Tenant, int] = {}
        self._shares: dict[QueueState, dict[str, Amount]] = {}

    def job_traits(self, job: Job) -> Hashable:
        return job.group and job.group.namespace

    def tenant_of(self, job: Job) -> Tenant | None:
        """None for a job that it does not order."""
        is_target = job.queue and job.group and (not self._queues or job.queue.name in self._queues)
        return (job.queue.name, job.group.namespace) if is_target and job.queue and job.group else None

    def job_order(self, job: Job) -> Key:
        """At equal use, the namespace goes first that will hold less when the job's turn comes."""
        if (tenant := self.tenant_of(job)) is None:
            return 0, 0
        if tenant not in self._seconds:
            self._seconds[tenant] = int(self._uses.seconds(tenant, self.now_us))
        resource, alike, ahead = self._settings.resource_in(tenant[0]), self.demand.classes.of(job), 0
        if alike and len(alike.members) > 1:
            older = bisect_left(alike.members, ((job.group and job.group.created_us) or 0, job.key))
            ahead = older * _request(alike, resource)
        return self._seconds[tenant], self._allocated.get(tenant, 0) + ahead + job.allocated[resource]

    def gate(self, job: Job) -> Wait | None:
        if not (job.queue and (tenant := self.tenant_of(job)) and (alike := self.demand.classes.of(job))):
            return None
        if alike.template.standing.never_fits:  # it is charged to nothing, and must be told what it lacks (law 9)
            return None
        resource, used = self._settings.resource_in(tenant[0]), self._allocated.get(tenant, 0)
        share = self._shares_in(job.queue).get(tenant[1], 0)
        if used < share or not (used and _request(alike, resource)):
            return None
        details = Details(subject=tenant[1], used={resource: loggable(used)}, limit={resource: loggable(int(share))})
        return Wait(Reason.FAIR_SHARE, details)

    def readmits(self, job: Job, after: Job) -> bool:
        if not (job.queue and (tenant := self.tenant_of(job))):
            return True
        resource, alike = self._settings.resource_in(tenant[0]), self.demand.classes.of(after)
        others = self._allocated.get(tenant, 0) - job.allocated[resource]
        others += _request(alike, resource) if alike and self.tenant_of(after) == tenant else 0
        return others < self._shares_in(job.queue).get(tenant[1], 0) or not (others and job.allocated[resource])

    def _shares_in(self, queue: QueueState) -> dict[str, Amount]:
        """Max-min fair, of the cluster or the queue's capability. Only demand that could run counts."""
        if queue not in self._shares:
            resource = self._settings.resource_in(queue.name)
            wanted = Counter({namespace: n for (name, namespace), n in self._allocated.items() if name == queue.name})
            del wanted[""]
            for alike in self.demand.classes.all.values():
                if alike.queue is queue and alike.first.group and not alike.template.standing.stuck:
                    wanted[alike.first.group.namespace] += len(alike.members) * _request(alike, resource)
            total = self.demand.total[resource]
            total = min(total, queue.spec.capability.get(resource, total)) if queue.spec else total
            shares = water_fill(total, [QueueDemand(1, 0, amount) for amount in wanted.values()])
            self._shares[queue] = dict(zip(wanted, shares, strict=True))
        return self._shares[queue]

    def timers(self, cluster: Cluster, after_us: int) -> Iterator[int]:
        if self._settings.queue_shift and cluster.waiting and PastUses.of(cluster).uses:
            yield after_us - after_us % SHIFT_PERIOD_US + SHIFT_PERIOD_US


def _half_life_us(arguments: Fields) -> int:
    """Volcano reads this argument as text, so its configurations have the number in quotes."""
    if isinstance(text := arguments.raw.get(_HALF_LIFE), str) and text.isdecimal() and len(text) < 10:
        return int(text) * MINUTE_US if 0 < int(text) <= _MOST_MINUTES else arguments.fail(_HALF_LIFE, _OUT_OF_RANGE)
    return int(arguments.number(_HALF_LIFE, 240, least=0.1, most=_MOST_MINUTES) * MINUTE_US)


def _request(alike: JobClass, resource: str) -> int:
    """What one of its jobs waits for."""
    group = alike.first.group
    if not alike.template.shapes:
        return (group.min_resources or {}).get(resource, 0) if group and not alike.first.tasks else 0
    return sum([shape.amounts[resource] * pods for shape, pods in alike.template.shapes.items()])
