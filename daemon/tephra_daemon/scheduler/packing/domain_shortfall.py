"""The domain that comes nearest to holding a job, and what it lacks."""

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec.structs import replace

from tephra_daemon.cache.capacity import deficit_on, slots_on
from tephra_daemon.cache.model import RESERVED, Job, SubJob, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.packing.domain_capacity import DomainCapacity
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.placement.sub_groups import by_sub_job
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.topology.domains import Domain, DomainSet, Region, network_of, nodes_of
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.reasons import Details
from tephra_events.model.record import MAX_INTEGER

_MOST_LISTED = 3


class Shortfall:
    """The reason why no domain holds a job. `explain` takes a task that failed, and the pods needed and found."""

    def __init__(self, staging: Staging, placer: Placer, explain: Callable[[Task, int, int], Details]) -> None:
        self._staging, self._placer, self._explain = staging, placer, explain
        self._network = network_of(placer.cluster)

    def of(self, tasks: Sequence[Task], pods_needed: int) -> Details | None:
        start = self._staging.mark()
        details = self._stage(by_sub_job(tasks), tasks, pods_needed)
        self._staging.rollback(start)
        return details

    def _stage(self, sub_jobs: dict[SubJob, list[Task]], tasks: Sequence[Task], pods_needed: int) -> Details | None:
        network, job = self._network, next(iter(sub_jobs)).job
        outer = self._most_free(network.open_to(job), tasks, pods_needed)
        of_job = self._about(job, outer, tasks, pods_needed)
        # If the job's domain is too small as a whole, that says more than any one sub-group's does.
        too_small = of_job.tier is not None and not DomainCapacity(self._placer, tasks, now=False).any_holds(
            [outer] if outer else [], pods_needed
        )
        first, found = None, 0
        for sub_job, members in sub_jobs.items():
            size, about = max(sub_job.gap(RESERVED), 1), of_job
            region: Region = (outer.bit if outer else 0,)
            if outer and network.limit(sub_job) is not None and not too_small:
                inner = self._most_free(network.open_to(sub_job) & network.inside(outer), members, size)
                region, about = (*region, inner.bit if inner else 0), self._about(sub_job, inner, members, size)
            with self._placer.confined({sub_job: region}):
                left = [task for task in members if not self._place(task)]
                placed = len(members) - len(left)
                found += placed
                if left and placed < size and about is not of_job:
                    return _joined(self._explain(left[0], size, placed), about)
                first = first or (_joined(self._explain(left[0], pods_needed, 0), about) if left else None)
        return first and replace(first, pods_found=min(found, pods_needed - 1))

    def _place(self, task: Task) -> bool:
        if node := self._placer.fit(task).best(now=False):
            self._staging.move(task, RESERVED, node)
        return node is not None

    def _most_free(self, domains: DomainSet, tasks: Sequence[Task], pods: int) -> Domain | None:
        """Of those that could ever hold the pods, the one with capacity for most, and then the one that lacks least."""
        free, empty = (DomainCapacity(self._placer, tasks, now=now) for now in (False, None))
        request = without_pods(least_request(tasks, min(pods, len(tasks))))

        def rank(domain: Domain) -> tuple[int, int, float]:
            shares = (amount / request[name] for name, amount in self._lacking(domain, request).items())
            return -min(empty.pods_in(domain), pods), -free.pods_in(domain), max(shares, default=0.0)

        return min(self._network.widest(domains), key=rank, default=None)

    def _lacking(self, domain: Domain, request: dict[str, int]) -> dict[str, int]:
        short = {
            name: amount - int(self._network.totals.free(name)[domain.position]) for name, amount in request.items()
        }
        return {name: min(amount, MAX_INTEGER) for name, amount in short.items() if amount > 0}

    def _to_be_freed(self, domain: Domain, tasks: Sequence[Task], pods: int) -> dict[str, int]:
        """If the domain has enough in all, but in pieces: what the nodes that are nearest to taking a pod lack."""
        if lacking := self._lacking(domain, without_pods(least_request(tasks, pods))):
            return lacking
        with self._placer.confined(dict.fromkeys(by_sub_job(tasks), ())):
            view = min((fit.view for fit in self._placer.group(tasks)), key=lambda view: view.total_slots(False))
        shape, large = view.shape, (view.empty_slots() > 0) & view.admitted
        nodes = [view.table.nodes[row] for row in domain.rows[large[domain.rows]]]
        deficits = [deficit_on(node, shape, slots_on(node, shape) + 1) for node in nodes]
        deficits.sort(
            key=lambda short: max((amount / shape.amounts[name] for name, amount in short.items()), default=0)
        )
        total = Resources()
        for short in deficits[: max(0, pods - DomainCapacity(self._placer, tasks, now=False).pods_in(domain))]:
            total.add(short.items())
        return {name: min(amount, MAX_INTEGER) for name, amount in without_pods(total).items()}

    def _about(self, subject: Job | SubJob, domain: Domain | None, tasks: Sequence[Task], pods: int) -> Details:
        limit = self._network.limit(subject)
        if limit is None:
            return Details()
        unusable = ((name, fault) for name, (tier, fault) in self._network.left_out.items() if tier <= limit)
        return Details(
            sub_group=subject.name if isinstance(subject, SubJob) else "",
            tier=limit,
            domain=domain.name if domain else "",
            lacking=self._to_be_freed(domain, tasks, min(pods, len(tasks))) if domain else {},
            placed_on=tuple(sorted({node.name for node in nodes_of(subject)})[:_MOST_LISTED]),
            left_out=dict(islice(unusable, _MOST_LISTED)),
        )


def _joined(nodes: Details, about: Details) -> Details:
    return replace(
        nodes,
        sub_group=about.sub_group,
        tier=about.tier,
        domain=about.domain,
        lacking=about.lacking,
        placed_on=about.placed_on,
        left_out=about.left_out,
    )
