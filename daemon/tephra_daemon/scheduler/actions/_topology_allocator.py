"""The turns of a job with network terms or sub-groups. After its minimum, each places one more pod or sub-group."""

from collections import Counter, deque
from collections.abc import Iterator

import numpy as np

from tephra_daemon.cache.model import BOUND, PENDING, Job, QueueState, SubJob, Task
from tephra_daemon.scheduler.actions._allocator import Failure, JobAllocator
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.packing.domain_capacity import DomainCapacity, has_free
from tephra_daemon.scheduler.packing.search import all_alike
from tephra_daemon.scheduler.placement.selections import least_request, total_request
from tephra_daemon.scheduler.placement.sub_groups import by_sub_job, lacking_groups
from tephra_daemon.scheduler.session.minimums import capped, stage_minimum, sure_obstacle
from tephra_daemon.scheduler.session.recorder import RolledBack
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.topology.domains import Domain, DomainSet, Region, network_of, nodes_of, terms_of
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

_MOST_SEARCHED = 4  # domains in which a failed first try is followed by a search


def allocator_for(
    session: Session, queue: QueueState, job: Job, action: str, tasks: list[Task], fillers: list[Task]
) -> JobAllocator:
    return (TopologyAllocator if job.sub_jobs else JobAllocator)(session, queue, job, action, tasks, fillers)


class TopologyAllocator(JobAllocator):
    """A JobAllocator that first chooses network domains for the job and its sub-jobs."""

    def _has_more(self) -> bool:
        return any(task.status is PENDING for task in self._tasks)

    def _pending(self) -> list[Task]:
        """Without the sub-groups that have too few pods to start."""
        sub_jobs = self._waiting_sub_jobs()
        return [task for sub_job, members in sub_jobs.items() if sub_job.gap() <= len(members) for task in members]

    def _waiting_sub_jobs(self) -> dict[SubJob, list[Task]]:
        gap = self._session.policy.bind_gap(self._job)
        fillers = (task for task in self._fillers if gap or (task.sub_job and task.sub_job.gap()))
        return by_sub_job(task for task in (*self._tasks, *fillers) if task.status is PENDING)

    def _lacks_pods(self) -> Wait | None:
        if len(self._pending()) < max(self._session.policy.bind_gap(self._job), 1):
            for sub_job, members in self._waiting_sub_jobs().items():
                if sub_job.policy and sub_job.gap() > len(members):
                    size = sub_job.policy.size
                    details = Details(
                        sub_group=sub_job.name, pods_needed=size, pods_found=size - sub_job.gap() + len(members)
                    )
                    return Wait(Reason.NOT_ENOUGH_PODS, details)
        return None

    def _stage(self, statement: Statement) -> Failure | None:
        session, job, tasks = self._session, self._job, self._pending()
        if lack := self._lacks_pods():
            return Failure(lack, RolledBack())
        self._obstacle = None
        stop = None if self._tasks[0].shape.best_effort else capped(session, self._queue)
        sure = sure_obstacle(session, self._queue, job, tasks)
        if not (sure or stop):
            found = self._search(tasks)
            if found:
                return None
            stop = self._obstacle
            if found is None:
                stop = Wait(
                    Reason.SEARCH_BUDGET_SPENT, self._explained(None, None, session.policy.bind_gap(job)).details
                )
        return Failure(self._explained(sure, stop, session.policy.bind_gap(job)), RolledBack())

    def _search(self, tasks: list[Task]) -> bool | None:
        """A start now in any domain is better than reserved capacity in the best. None if a budget ran out."""
        session, job, placer = self._session, self._job, self._session.placer
        gap, sub_jobs = session.policy.bind_gap(job), by_sub_job(tasks)
        budget = SearchBudget(session.cluster.settings.search_budget + 4 * len(tasks))
        has_sub_groups = bool(job.group and job.group.sub_groups)
        for tried, domain in enumerate(self._ranked(job, network_of(session.cluster).open_to(job), tasks, gap or 1)):
            start = session.staging.mark()
            if self._place_sub_jobs(sub_jobs, domain, budget):
                return True
            session.staging.rollback(start)
            with placer.confined(dict.fromkeys(sub_jobs, (domain.bit,))):
                unlike = not has_sub_groups and (job.role_minimums or not all_alike(placer.group(tasks)))
                if (
                    unlike
                    and tried < _MOST_SEARCHED
                    and not session.searches.is_spent
                    and stage_minimum(session, job, tasks, now=True)
                ):
                    return True
            if budget.spent:
                break
        if not session.searches.may_begin():
            return False
        found = stage_minimum(session, job, tasks, now=True)
        return found or (session.cluster.in_transit > 0 and stage_minimum(session, job, tasks, now=False)) or found

    def _ranked(self, subject: Job | SubJob, domains: DomainSet, tasks: list[Task], pods: int) -> Iterator[Domain]:
        """Those that might hold the pods. A job that starts prefers one that takes all its pods, then a low tier."""
        session, network = self._session, network_of(self._session.cluster)
        asks = terms_of(subject) or (isinstance(subject, Job) and any(map(terms_of, subject.sub_jobs.values())))
        listed = list(network.listed(domains)) if asks and session.policy.prefers_low_tiers else network.widest(domains)
        enough = has_free(network, least_request(tasks, pods)).tolist()
        listed = [domain for domain in listed if enough[domain.position]]
        if not listed:
            return iter(())
        capacity, scores = DomainCapacity(session.placer, tasks, now=True), np.zeros(len(enough))
        for plugin in session.policy.domain_scorers if len(listed) > 1 else ():
            scores += plugin.domain_scores(total_request(tasks))
        may_grow = len(tasks) > pods and not nodes_of(subject)

        def rank(domain: Domain) -> tuple[bool, int, int, float]:
            left_over = len(tasks) - capacity.pods_in(domain) if may_grow else 0
            return left_over > 0, domain.tier, left_over, -float(scores[domain.position])

        return (domain for domain in sorted(listed, key=rank) if capacity.pods_in(domain) >= pods)

    def _place_sub_jobs(self, sub_jobs: dict[SubJob, list[Task]], outer: Domain, budget: SearchBudget) -> bool:
        """The sub-groups that the policies need first, until the job may bind. One that fails is left out."""
        policy, job = self._session.policy, self._job
        lacking, required = Counter(lacking_groups(job)), {}
        for sub_job in sub_jobs:
            required[sub_job] = sub_job.gap() > 0 and lacking[sub_job.key[0]] > 0
            lacking[sub_job.key[0]] -= required[sub_job]
        line = deque(sorted(sub_jobs, key=lambda sub_job: not required[sub_job]))
        while line and budget.spend():
            sub_job = line.popleft()
            tasks = [task for task in sub_jobs[sub_job] if task.status is PENDING]
            if tasks and self._place_sub_job(sub_job, tasks, outer, budget):
                if not policy.bind_gap(job):
                    return True
                line.append(sub_job)
        return False

    def _place_sub_job(self, sub_job: SubJob, tasks: list[Task], outer: Domain, budget: SearchBudget) -> bool:
        if terms_of(sub_job) is None:
            return self._place_within(sub_job, tasks, (outer.bit,))
        network = network_of(self._session.cluster)
        for domain in self._ranked(
            sub_job, network.open_to(sub_job) & network.inside(outer), tasks, sub_job.gap() or 1
        ):
            if self._place_within(sub_job, tasks, (domain.bit,)):
                return True
            if not budget.spend(len(tasks)):
                break
        return False

    def _place_within(self, sub_job: SubJob, tasks: list[Task], region: Region) -> bool:
        """Each task on its best node, until the sub-group has its size, or the job its minimum if it has none."""
        session, job = self._session, self._job
        start, alone = session.staging.mark(), len(job.sub_jobs) == 1 and sub_job.policy is None
        with session.placer.confined({sub_job: region}):
            for task in tasks:
                if refusal := session.policy.quota_refusal(self._queue, task.shape.amounts):
                    self._obstacle = self._obstacle or refusal
                    continue
                fit, nominated = session.placer.fit(task), session.cluster.nodes.get(task.pod.nominated_node)
                if node := nominated if nominated and fit.admits(nominated, now=True) else fit.best(now=True):
                    session.staging.move(task, BOUND, node)
                    if not (session.policy.bind_gap(job) if alone else sub_job.gap()):
                        return True
        session.staging.rollback(start)
        return False
