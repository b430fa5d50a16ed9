"""Jobs are admitted while their minimums add up to little more than the cluster has free."""

from collections.abc import Callable
from fractions import Fraction

from tephra_daemon.cache.model import Job
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import AdmissionPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.quota import Limit, exceeded
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.fields import Fields, describe
from tephra_events.model.reasons import Reason

_FACTOR = "overcommit-factor"
_DEFAULT_FACTOR = Fraction(6, 5)


class Overcommit(Plugin, AdmissionPlugin):
    """Volcano's overcommit plugin: it bounds the minResources of all admitted jobs together."""

    name = "overcommit"
    summary = "Admits jobs until their `minResources` add up to a multiple of the cluster's capacity"
    arguments = (Argument(_FACTOR, "1.2", "The multiple. A value below 1 selects the default"),)

    def __init__(self, arguments: Fields) -> None:
        given = arguments.raw[_FACTOR] if arguments.has(_FACTOR) else 0
        if isinstance(given, bool) or not isinstance(given, int | float) or not abs(given) < 2**31:
            arguments.fail(_FACTOR, f"expected a number, got {describe(given)}")
        self._factor = Fraction(str(given)) if given >= 1 else _DEFAULT_FACTOR

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._used = Resources()

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        """A backlog for other nodes is no reason to refuse a job that could start now (law 9)."""
        wanted = without_pods((job.group and job.group.min_resources) or {})
        inqueue = Resources({name: self._used_on_nodes(name) for name in wanted})
        inqueue.add(self.demand.admitted.min_unused(None, job, could_start).items())
        times, parts = self._factor.as_integer_ratio()
        allowed = {name: self.demand.total[name] * times // parts for name in wanted}
        refusal = exceeded("", [Limit(Reason.OVERCOMMITTED, allowed, hard=False)], inqueue, wanted)
        return refusal if refusal and not could_start() else True

    def _used_on_nodes(self, name: str) -> int:
        if name not in self._used:
            self._used[name] = sum([node.used.get(name, 0) for node in self.cluster.nodes.values()])
        return self._used[name]
