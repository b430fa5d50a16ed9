"""The pods that may be moved for one job."""

from collections import Counter
from collections.abc import Sequence

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.moves import Moves
from tephra_daemon.cache.model import BOUND, Job, NodeState, Task
from tephra_daemon.scheduler.actions._protection import protection
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.quota import exceeded
from tephra_daemon.scheduler.framework.victim import Victim, cheapest_first
from tephra_daemon.scheduler.session.eligibility import lasting_blocker
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.victims.units import units_of
from tephra_daemon.scheduler.victims.weights import Costs

NOT_MOVABLE, JUST_MOVED, NOT_REPLACEABLE = "not movable", "moveInterval", "its replacement could not start"


class MovablePods:
    """As in preempt, a victim is a spare pod, a spare sub-group or a whole job. Ask with nothing staged."""

    def __init__(self, session: Session, job: Job) -> None:
        self._session, self._job = session, job
        self._costs, self._unevictable = Costs(session.cluster, session.now_us), session.victims.unevictable()
        self._by_job: dict[Job, list[Victim]] = {}
        self._by_node: dict[NodeState, list[Victim]] = {}
        self._stay: dict[Task, str] = {}

    def on(self, node: NodeState) -> list[Victim]:
        """The least work first."""
        if node not in self._by_node:
            running = [task for task in node.tasks if task.status is BOUND and task.job is not self._job]
            self._stay |= {task: NOT_MOVABLE for task in running if not self._opts_in(task)}
            jobs = {task.job: None for task in running if task.job and self._stay.get(task) != NOT_MOVABLE}
            victims = (victim for job in jobs for victim in self._of(job) if node in victim.nodes())
            self._by_node[node] = cheapest_first(victims)
        return self._by_node[node]

    def allows(self, victims: Sequence[Victim]) -> bool:
        """Whether they may all go together."""
        assumed, tasks = AssumedEvictions(()), [task for victim in victims for task in victim.tasks]
        for victim in victims:
            if rule := self._protection(victim, assumed):
                self._stay |= dict.fromkeys(victim.tasks, rule)
                return False
            assumed.count(victim, 1)
        return len(set(tasks)) == len(tasks)

    def protected(self) -> dict[str, int]:
        """The pods of the nodes that were looked at which may not be moved, counted by the rule that says so."""
        return dict(sorted(Counter(self._stay.values()).items()))

    def _of(self, job: Job) -> list[Victim]:
        if job not in self._by_job:
            policy, allowed = self._session.policy, self._by_job.setdefault(job, [])
            units = (
                units_of(job, job.queue, policy, self._costs, keeps_gangs=policy.validates_gangs) if job.queue else []
            )
            for victim in units:
                victim.weight = victim.cost
                if rule := self._obstacle(victim) or self._protection(victim, AssumedEvictions(())):
                    self._stay |= {task: rule for task in victim.tasks if task not in self._stay}
                else:
                    allowed.append(victim)
            for task in (task for victim in allowed for task in victim.tasks):
                self._stay.pop(task, None)
        return self._by_job[job]

    def _opts_in(self, task: Task) -> bool:
        return opts_in(self._session.cluster, task)

    def _obstacle(self, victim: Victim) -> str:
        session, queue = self._session, victim.queue
        if not all(map(self._opts_in, victim.tasks)):
            return NOT_MOVABLE
        if victim.job.priority > self._job.priority:
            return "priority"
        if any(Moves.of(session.cluster).movable_from_us(task) > session.now_us for task in victim.tasks):
            return JUST_MOVED
        policy, is_stuck = session.policy, any(map(_cannot_come_back, victim.tasks))
        if is_stuck or not queue.spec or policy.closed(queue) or policy.queue_fault(queue) or victim.job.gap():
            return NOT_REPLACEABLE
        # Its replacement must be admitted, and must not have to wait behind others.
        is_admitted = all(gate.readmits(victim.job, self._job) for gate in policy.gates)
        return "" if is_admitted and self.within_quota([victim]) and not queue.spec.fifo else NOT_REPLACEABLE

    def within_quota(self, victims: Sequence[Victim]) -> bool:
        """Whether their queues would be allowed what these hold, were they to ask for it again in the staged state."""
        limits = self._session.policy.limits
        return not any(
            exceeded(one.queue.name, limits(one.queue), one.queue.allocated.less(one.request), one.request)
            for one in victims
        )

    def _protection(self, victim: Victim, assumed: AssumedEvictions) -> str:
        keeps_whole = victim.essential or self._session.policy.validates_gangs
        if not victim.whole and keeps_whole and not assumed.can_spare(victim):
            return "minMember"
        return protection(self._session, victim, assumed, self._unevictable)


def opts_in(cluster: Cluster, task: Task) -> bool:
    """The nearest that says either decides."""
    job = task.job
    if not (job and job.group):
        return False
    said = task.pod.movable if task.pod.movable is not None else job.group.movable
    return job.queue in cluster.queue_tree.movable if said is None else said


def _cannot_come_back(task: Task) -> bool:
    """A ResourceClaim that is not made from a template stays where it is allocated."""
    return bool(lasting_blocker(task)) or any(not entry.template for entry in task.pod.resource_claims)
