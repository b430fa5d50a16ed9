"""Evictions stay within PodDisruptionBudgets, across nodes, jobs and sessions."""

from operator import attrgetter

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Task
from tephra_daemon.cache.podsets import PodSelector, PodSet, PodSetIndex
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import EvictionBudget, VictimPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.victim import Victim, is_evicted
from tephra_events.model.objects import PodDisruptionBudget


class Pdb(Plugin, VictimPlugin):
    """Volcano's pdb plugin. It counts evictions across nodes, jobs and sessions.

    The Eviction API enforces budgets whatever is configured, so its refusals always apply. Listing it gives it a vote.
    """

    name = "pdb"
    summary = "Allows only the evictions that PodDisruptionBudgets allow. Budgets are enforced without it too"
    reads_beyond_job = True

    def begin(self, cluster: Cluster, now_us: int) -> None:
        super().begin(cluster, now_us)
        self._index: PodSetIndex | None = None
        self._selecting: dict[PodSet, list[PodDisruptionBudget]] = {}
        self._budgets: dict[Task, list[PodDisruptionBudget]] = {}
        self._members: dict[str, set[Task]] = {}
        self._evicted: dict[str, tuple[int, int]] = {}

    def protects(self, victim: Victim, assumed: AssumedEvictions) -> bool:
        budgets = {budget.key: budget for task in victim.tasks for budget in self._budgets_of(task)}
        if not budgets:
            return False
        if any(len(self._budgets_of(task)) > 1 and not is_evicted(task) for task in victim.tasks):
            return True  # the Eviction API refuses a pod that has more than one
        going = [task for gone in (victim, *assumed.counted()) for task in gone.tasks if not is_evicted(task)]
        return any(
            self._already_evicted(budget) + len(self._members_of(budget).intersection(going)) > budget.allowed
            for budget in budgets.values()
        )

    def eviction_budget(self, victim: Victim) -> EvictionBudget | None:
        going = [task for task in victim.tasks if not is_evicted(task)]
        budgets = {budget.key: budget for task in going for budget in self._budgets_of(task)}
        left = {key: budget.allowed - self._already_evicted(budget) for key, budget in budgets.items()}
        if any(len(self._members_of(budget).intersection(going)) > left[key] for key, budget in budgets.items()):
            return EvictionBudget(victim, 0)
        return min((EvictionBudget(key, left[key]) for key in sorted(left)), key=attrgetter("victims"), default=None)

    def _already_evicted(self, budget: PodDisruptionBudget) -> int:
        """A budget's status lags, so an evicted pod counts against it until it has gone."""
        known = self._evicted.get(budget.key)
        if known is None or known[0] != self.cluster.moves:
            known = self._evicted[budget.key] = self.cluster.moves, sum(map(is_evicted, self._members_of(budget)))
        return known[1]

    def _members_of(self, budget: PodDisruptionBudget) -> set[Task]:
        if budget.key not in self._members:
            members = self.cluster.members(_pods_of(budget))
            self._members[budget.key] = {task for task in members if task.pod.name not in budget.disrupted}
        return self._members[budget.key]

    def _budgets_of(self, task: Task) -> list[PodDisruptionBudget]:
        if self._index is None:
            self._index = PodSetIndex()
            for budget in self.cluster.objects(PodDisruptionBudget).values():
                pods = _pods_of(budget)
                self._index.count(pods, 1)
                self._selecting.setdefault(pods, []).append(budget)
        if task not in self._budgets:
            pod = task.pod
            self._budgets[task] = [
                budget
                for pods in self._index.containing(pod, self.cluster.namespaces)
                for budget in self._selecting[pods]
                if pod.name not in budget.disrupted
            ]
        return self._budgets[task]


def _pods_of(budget: PodDisruptionBudget) -> PodSet:
    return (PodSelector(budget.selector if budget.selector or budget.selects_all else None, (budget.namespace,)),)
