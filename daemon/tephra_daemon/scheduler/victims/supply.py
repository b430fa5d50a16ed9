"""Whether evicting could possibly help a job, from totals alone. It spares most waiting jobs a search."""

from collections.abc import Iterable, Mapping

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.interface import ENTITLE, VETO
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.preemptor import LeastRequest, Scope
from tephra_daemon.scheduler.framework.quota import excess
from tephra_daemon.scheduler.victims.bands import Band
from tephra_daemon.scheduler.victims.index import VictimIndex


class VictimSupply:
    """What is free and what could be evicted, in one state of a session. Use it with nothing staged."""

    def __init__(self, policy: Policy, index: VictimIndex) -> None:
        self._policy, self._index = policy, index
        self._columns = FreeColumns(policy.cluster.table)
        self._free: dict[tuple[str, int], int] = {}
        self._own: dict[tuple[QueueState, int, bool], tuple[Resources, bool]] = {}
        self._lenders: dict[str, dict[QueueState, None]] = {}
        self._lent: dict[tuple[str, str], int] = {}
        self._ceilings: dict[tuple[str, QueueState, str], int | None] = {}

    def might_help(self, queue: QueueState, least: LeastRequest, scope: Scope | None = None) -> bool:
        """False only if no victims, in this scope or in any, and no outranked reservations would let the job start.

        A smaller request or a higher priority never turns True into False.
        """
        if least.swaps_own_pods:
            return True
        own, outranks = self._own_supply(queue, least.priority, least.below_minimum)
        if outranks:  # that also lowers what its queue holds, and so what the queue may reclaim
            return self._is_enough(queue, least, own, reclaims=True)
        for preempt, reclaim in (scope,) if scope else self._policy.scopes:
            if not preempt:
                helps = self._might_reclaim(reclaim, queue, least)
            else:
                helps = bool(own) and self._is_enough(queue, least, own, reclaims=bool(reclaim))
                helps = helps and (not reclaim or self._ends_within_deserved(queue, least, own))
            if helps:
                return True
        return False

    def _is_enough(self, queue: QueueState, least: LeastRequest, own: Resources, *, reclaims: bool) -> bool:
        return all(
            amount <= own[name] + self._free_in(name) + (self._lent_by_any(queue, name) if reclaims else 0)
            for name, amount in least.amounts.items()
            if amount > own[name]
        )

    def _ends_within_deserved(self, queue: QueueState, least: LeastRequest, own: Resources) -> bool:
        deserved = self._policy.deserved(queue)
        after = ((name, queue.allocated[name] + amount - own[name]) for name, amount in least.amounts.items())
        return all(amount <= deserved[name] for name, amount in after if name in deserved)

    def _might_reclaim(self, action: str, queue: QueueState, least: LeastRequest) -> bool:
        policy, request = self._policy, least.amounts
        if not policy.might_reclaim(queue, request) or not self._lenders_in(action).keys() - (queue,):
            return False
        if excess(
            (limit for limit in policy.limits(queue, hard_only=True) if not limit.owner), queue.allocated, request
        ):
            return False
        return all(
            amount <= self._free_in(name, least.units.get(name, 1)) or self._might_supply(action, queue, name, amount)
            for name, amount in request.items()
        )

    def _might_supply(self, action: str, queue: QueueState, resource: str, amount: int) -> bool:
        """The nodes lack the resource, so some victim has to hold it."""
        lent = self._lent_to(action, queue, resource)
        if not lent or amount > lent + self._free_in(resource):
            return False
        if (key := (action, queue, resource)) not in self._ceilings:
            lenders = [other for other in self._lenders_in(action) if other is not queue and other.allocated[resource]]
            self._ceilings[key] = self._policy.reclaim_ceiling(action, queue, lenders, resource)
        ceiling = self._ceilings[key]
        return ceiling is None or queue.allocated[resource] + amount <= ceiling

    def _own_supply(self, queue: QueueState, priority: int, below_minimum: bool) -> tuple[Resources, bool]:
        """What the queue's own jobs could give up, and whether some of it is reservations that are outranked."""
        key, policy = (queue, priority, below_minimum), self._policy
        if key not in self._own:
            own, outranks = Resources(), False
            for band in self._bands(queue):
                vote = policy.best_preempt_vote(priority, band.priority)
                if vote is ENTITLE or (vote is not VETO and below_minimum and band.elastic):
                    own.add((band.allocated if vote is ENTITLE else band.elastic_allocated).items())
            for job in queue.reserving:  # they are outranked now, or are victims once they run
                is_outranked = policy.outranks and job.priority < priority
                vote = ENTITLE if is_outranked else policy.best_preempt_vote(priority, job.priority)
                if vote is ENTITLE or (vote is not VETO and below_minimum and _will_have_spare_pods(job)):
                    own.add(job.allocated.items())
                outranks = outranks or is_outranked
            self._own[key] = own, outranks
        return self._own[key]

    def _lenders_in(self, action: str) -> Mapping[QueueState, None]:
        if action not in self._lenders:
            self._lenders[action] = {queue: None for queue, rule in self._index.protections(action).items() if not rule}
        return self._lenders[action]

    def _lent_by_any(self, queue: QueueState, resource: str) -> int:
        return sum(self._lent_to(action, queue, resource) for action in self._policy.reclaiming)

    def _lent_to(self, action: str, queue: QueueState, resource: str) -> int:
        """All that the other queues which may lose pods hold, since a large victim can take one far below its share."""
        lenders = self._lenders_in(action)
        if (action, resource) not in self._lent:
            self._lent[action, resource] = sum([lender.allocated[resource] for lender in lenders])
        return self._lent[action, resource] - (queue.allocated[resource] if queue in lenders else 0)

    def _free_in(self, resource: str, unit: int = 1) -> int:
        if (resource, unit) not in self._free:
            self._free[resource, unit] = self._columns.total(resource, unit=unit)
        return self._free[resource, unit]

    def _bands(self, queue: QueueState) -> Iterable[Band]:
        if not self._policy.preempting:
            return ()
        self._index.catch_up()
        return self._index.bands(queue).values()


def _will_have_spare_pods(job: Job) -> bool:
    return job.ready_count + len(job.reserved) > job.min_member
