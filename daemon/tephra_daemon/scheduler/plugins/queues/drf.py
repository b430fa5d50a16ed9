"""Dominant resource fairness between jobs."""

from collections.abc import Hashable

from msgspec.structs import replace

from tephra_daemon.cache.model import Job
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import DECLINE, ENTITLE, Key, OrderPlugin, VictimPlugin, Vote
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_events.model.decisions import Grounds
from tephra_events.model.quantity import PODS


class Drf(Plugin, OrderPlugin, VictimPlugin):
    """Volcano's drf plugin: a job's share is its largest fraction of any of the cluster's resources."""

    name = "drf"
    summary = (
        "Serves the job with the smaller dominant share first. With `enableHierarchy`, does so for a tree of queues"
    )

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._total = tuple(demand.total.present().items())

    def job_order(self, job: Job) -> Key:
        return (self._share(job.allocated) if job.allocated.get(PODS) else 0.0,)

    def preemptable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        """The preemptor may not end up with a larger share than the victim's job is left with."""
        if victim.job is preemptor.job:
            return DECLINE  # a swap changes no share, so it could go on for ever
        left = assumed.left_to_job(victim.job)
        left.add(victim.request.items(), -1)
        return ENTITLE if self._preemptor_share(preemptor) <= self._share(left) else DECLINE

    def preemptor_class(self, preemptor: Preemptor) -> Hashable:
        return self._preemptor_share(preemptor)

    def grounds(self, preemptor: Preemptor, victim: Victim, grounds: Grounds) -> Grounds:
        return replace(
            grounds, share=self._share(victim.job.allocated), claimant_share=self._preemptor_share(preemptor)
        )

    def _preemptor_share(self, preemptor: Preemptor) -> float:
        return self._share(preemptor.job_after)

    def _share(self, amounts: Resources) -> float:
        return max([amounts[name] / total for name, total in self._total], default=0.0)
