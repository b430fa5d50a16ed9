"""drf with `enableHierarchy`: dominant resource fairness down a weighted tree, which queues' annotations describe."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import DECLINE, ENTITLE, Key, Vote
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.plugins.queues.drf import Drf

Path = tuple[str, ...]
Changes = Mapping[Job, Resources]
"""What some jobs would be allocated, in place of what they are."""


class _Figures(NamedTuple):
    vector: tuple[float, ...]
    share: float
    saturated: bool
    weight: float = 1.0


class DrfTree(Drf):
    """Volcano's hierarchical drf, which orders queues and votes in reclaim too."""

    hierarchical = True
    reads_beyond_job = True

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._paths: dict[QueueState, Path] = {}
        self._weights: dict[Path, float] = {}
        self._children: dict[Path, list[Path]] = {}
        self._queues_at: dict[Path, list[QueueState]] = {}
        self._waiting: dict[QueueState | None, list[Job]] = {}
        self._known: dict[Path, _Figures] = {}
        self._versions: dict[QueueState, int] = {}
        self._exhausted: frozenset[str] = frozenset()
        for name in sorted(self.cluster.queues):
            self._enter(self.cluster.queues[name])
        for job in self.cluster.waiting:
            self._waiting.setdefault(job.queue, []).append(job)
        self._depth = max(map(len, self._paths.values()))
        self._moves = -1

    def _enter(self, queue: QueueState) -> None:
        """Where queues disagree about a weight, the first by name counts. One with no path hangs from the root."""
        path: Path = ()
        for name, weight in (queue.spec and queue.spec.hierarchy) or ((f"/{queue.name}", 1.0),):
            if (*path, name) not in self._weights:
                self._weights[*path, name] = weight
                self._children.setdefault(path, []).append((*path, name))
            path = (*path, name)
        self._paths[queue] = path
        self._queues_at.setdefault(path, []).append(queue)

    def queue_order(self, queue: QueueState) -> Key:
        self._catch_up()
        return self._key(queue, {}, self._known, self._exhausted, self._depth)

    def subtree_root(self, queue: QueueState) -> None:
        """A placement that exhausts a resource can reorder every queue."""

    def reclaimable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        """The preemptor's queue must still come first, with the preemptor placed and the victim gone."""
        self._catch_up()
        changes = {preemptor.job: preemptor.job_after} | {
            gone.job: assumed.left_to_job(gone.job) for gone in assumed.counted()
        }
        changes[victim.job] = assumed.left_to_job(victim.job).less(victim.request)
        exhausted = self._exhausted_with(changes)
        known = dict(self._known) if exhausted == self._exhausted else {}
        self._forget(known, (job.queue for job in changes if job.queue))
        depth = min(len(self._paths[preemptor.queue]), len(self._paths[victim.queue]))
        ours, theirs = (self._key(queue, changes, known, exhausted, depth) for queue in (preemptor.queue, victim.queue))
        # By shares alone too, or one idle job would keep its queue unsaturated, and so first, whatever that queue took.
        return ENTITLE if ours < theirs and ours[1::2] < theirs[1::2] else DECLINE

    def _key(
        self, queue: QueueState, changes: Changes, known: dict[Path, _Figures], exhausted: frozenset[str], depth: int
    ) -> Key:
        key: Key = ()
        for length in range(1, depth + 1):
            path = self._paths[queue][:length]
            figures = self._figures(path, changes, known, exhausted)
            key += figures.saturated, figures.share / figures.weight
        return key

    def _catch_up(self) -> None:
        if self._moves == self.cluster.moves:
            return
        self._moves, exhausted = self.cluster.moves, self._exhausted_with({})
        if exhausted != self._exhausted:
            self._known, self._exhausted = {}, exhausted
        self._forget(self._known, (queue for queue in self._paths if self._versions.get(queue) != queue.version))
        self._versions = {queue: queue.version for queue in self._paths}

    def _forget(self, known: dict[Path, _Figures], queues: Iterable[QueueState]) -> None:
        for path in (self._paths[queue] for queue in queues):
            for length in range(len(path)):
                known.pop(path[: length + 1], None)

    def _exhausted_with(self, changes: Changes) -> frozenset[str]:
        def used(name: str) -> int:
            moved = sum(after[name] - job.allocated[name] for job, after in changes.items())
            return moved + sum(queue.allocated[name] for queue in self._paths)

        return frozenset(name for name, total in self._total if used(name) >= total)

    def _figures(
        self, path: Path, changes: Changes, known: dict[Path, _Figures], exhausted: frozenset[str]
    ) -> _Figures:
        if path not in known:
            members = [self._figures(child, changes, known, exhausted) for child in self._children.get(path, ())]
            for queue in self._queues_at.get(path, ()):
                members += self._jobs(queue, changes, exhausted)
            known[path] = self._combined(members)._replace(weight=self._weights[path])
        return known[path]

    def _jobs(self, queue: QueueState, changes: Changes, exhausted: frozenset[str]) -> list[_Figures]:
        """Saturated jobs only add up, so they count as one. A job that does not wait is saturated."""
        rest, members, idle = Resources(queue.allocated), [], False
        for job in dict.fromkeys((*self._waiting.get(queue, ()), *(job for job in changes if job.queue is queue))):
            allocated = changes.get(job, job.allocated)
            if not (allocated or job in changes) and idle:
                continue
            used = [name for name, amount in allocated.items() if amount > 0]
            rest.add(job.allocated.items(), -1)
            if any(name in exhausted or allocated[name] >= job.requested[name] for name in used):
                rest.add(allocated.items())
            elif used or not idle:
                members.append(self._leaf(allocated, saturated=False))
                idle = idle or not used
        return [*members, self._leaf(rest, saturated=True)]

    def _leaf(self, allocated: Resources, *, saturated: bool) -> _Figures:
        return _Figures(tuple(float(allocated[name]) for name, _ in self._total), self._share(allocated), saturated)

    def _combined(self, members: list[_Figures]) -> _Figures:
        """Unsaturated children are scaled down to the smallest for its weight. fsum does not depend on order."""
        least = min(
            [1.0, *(member.share / member.weight for member in members if member.share and not member.saturated)]
        )
        scaled = [
            (member.vector, 1.0 if member.saturated else least * member.weight / member.share)
            for member in members
            if member.share
        ]
        vector = tuple(math.fsum(v[i] * factor for v, factor in scaled) for i in range(len(self._total)))
        share = max((amount / total for amount, (_, total) in zip(vector, self._total, strict=True)), default=0.0)
        return _Figures(vector, share, all(member.saturated for member in members))
