"""Which levels of victims are within one preemptor's reach, in law 5's order."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from tephra_daemon.cache.model import BOUND, QueueState, Task
from tephra_daemon.scheduler.framework.interface import ENTITLE, VETO
from tephra_daemon.scheduler.victims.bands import Band, EligibleVictims
from tephra_daemon.scheduler.victims.filter import NO_RANK, VictimFilter
from tephra_daemon.scheduler.victims.index import VictimIndex
from tephra_daemon.scheduler.victims.level import VictimLevel
from tephra_daemon.scheduler.victims.units import own_units
from tephra_events.model.quantity import PODS


def _priority_of(band: Band) -> int:
    return band.priority


class Reach:
    """The queues and bands that may lose pods to one preemptor. Make it before anything is staged for that."""

    def __init__(self, index: VictimIndex, victim_filter: VictimFilter) -> None:
        self._index, self._filter, self._terms = index, victim_filter, index.terms()
        self._preemptor, self._scope = victim_filter.preemptor, victim_filter.scope
        self.level_bits = self._terms.costs.level_bits
        self.out_of_reach: dict[QueueState, str] = {}
        """The other queues that may lose nothing, with the rule that protects each."""
        self._queues = self._lenders() if self._scope.reclaim else []
        self._classes = victim_filter.preemptor_classes()
        self._eligible: dict[Band, EligibleVictims] = {}
        self._own: EligibleVictims | None = None
        if self._scope.preempt:
            self._queues.append([self._preemptor.queue])
            self._own = self._own_victims()

    def levels(self) -> Iterator[list[VictimLevel]]:
        """Those that have victims, with the ones that law 5 ranks alike together. Bands are judged as they come."""
        for whole in (False, True):
            for queues in self._queues:
                bands = [b for queue in queues for b in self._index.bands(queue).values() if self._may_have(b, whole)]
                for _, alike in groupby(sorted(bands, key=_priority_of), _priority_of) if bands else ():
                    levels = (seen.levels[whole] for band in alike for seen in self._views(band))
                    if found := [level for level in levels if level.victims]:
                        yield found

    def can_lose_more(self, queue: QueueState) -> bool:
        """In the staged state."""
        if queue is self._preemptor.queue or self._preemptor.left_over is not None:
            return True
        return not self._index.protection(self._scope.reclaim, queue)

    def running_pods(self) -> int:
        """In all the queues that the action concerns."""
        return sum(queue.allocated[PODS] for queues in (*self._queues, self.out_of_reach) for queue in queues)

    def protected(self) -> dict[Task, str]:
        """The pods of the queues within reach that are part of no victim, with what protects each."""
        views = (seen for band in self._bands() for seen in self._views(band))
        return {task: why for seen in views for tasks in seen.protected.values() for task, why in tasks.items()}

    def protected_counts(self) -> Counter[str]:
        """As `protected`, by rule. A band that priorities alone put out of reach is counted without being judged."""
        counts: Counter[str] = Counter()
        for band in self._bands():
            if self._may_have(band, False) or self._may_have(band, True):
                for seen in self._views(band):
                    counts.update(seen.protected_counts)
            else:
                _, plugin = self._terms.policy.best_vote(
                    self._scope.preempt, self._preemptor.job.priority, band.priority
                )
                counts[plugin or NO_RANK] += band.allocated[PODS]
        return counts

    def _bands(self) -> list[Band]:
        return [band for queues in self._queues for queue in queues for band in self._index.bands(queue).values()]

    def _may_have(self, band: Band, whole: bool) -> bool:
        """False if the level is sure to be empty."""
        preemptor = self._preemptor
        if not whole and self._own and preemptor.job in band.jobs:
            return True
        if not (whole or band.elastic) and self._filter.keeps_gangs:
            return False
        if band.queue is not preemptor.queue:
            return True
        vote, _ = self._terms.policy.best_vote(self._scope.preempt, preemptor.job.priority, band.priority)
        return vote is ENTITLE or (vote is not VETO and not whole and preemptor.below_minimum)

    def _views(self, band: Band) -> tuple[EligibleVictims, ...]:
        if band not in self._eligible:
            preemptor_class = self._classes[band.queue is self._preemptor.queue]
            self._eligible[band] = band.eligible(preemptor_class, self._filter, self._terms)
        seen = self._eligible[band]
        return (seen, self._own) if self._own and self._preemptor.job in band.jobs else (seen,)

    def _own_victims(self) -> EligibleVictims | None:
        job, queue, terms = self._preemptor.job, self._preemptor.queue, self._terms
        if not job.counts[BOUND] or self._preemptor.below_minimum:
            return None  # swapping its own pods brings it no nearer to its minimum
        own = EligibleVictims(queue, ())
        own.add(job, own_units(job, queue, terms.policy, terms.costs), self._filter, terms.unevictable)
        return own

    def _lenders(self) -> list[list[QueueState]]:
        """Queues lose pods in the reverse of the order in which they are served. Those that tie are listed together."""
        preemptor, queue_rank, ranked = self._preemptor, self._terms.policy.queue_rank, []
        for queue, rule in self._index.protections(self._scope.reclaim).items():
            if queue is preemptor.queue:
                continue
            if rule or (preemptor.within is not None and queue not in preemptor.within):
                self.out_of_reach[queue] = rule or "another subtree"
            else:
                ranked.append(((-self._filter.distance(queue), queue_rank(queue)), queue.name, queue))
        ranked.sort(reverse=True)
        return [[queue for _, _, queue in alike] for _, alike in groupby(ranked, itemgetter(0))]
