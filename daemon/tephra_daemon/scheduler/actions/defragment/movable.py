"""The pods that may be moved for one job."""

from collections import Counter
from collections.abc import Sequence

from tephra_daemon.cache.features.moves import Moves
from tephra_daemon.cache.model import BOUND, Job, NodeState, Task
from tephra_daemon.scheduler.actions._protection import protection
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Victim, cheapest_first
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
            if self._protection(victim, assumed):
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
        """The nearest that says either decides."""
        job = task.job
        if not (job and job.group):
            return False
        said = task.pod.movable if task.pod.movable is not None else job.group.movable
        return job.queue in self._session.cluster.queue_tree.movable if said is None else said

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
        # Its replacement must fit the capability, and must not have to wait behind others.
        over = any(used > most for used, most in self._capabilities(victim))
        return NOT_REPLACEABLE if over or queue.spec.fifo else ""

    def _capabilities(self, victim: Victim) -> list[tuple[int, int]]:
        queue = victim.queue
        limits = self._session.policy.limits(queue, hard_only=True)
        return [
            (one.counted(queue.allocated)[n], one.amounts[n])
            for one in limits
            for n in victim.request
            if n in one.amounts
        ]

    def _protection(self, victim: Victim, assumed: AssumedEvictions) -> str:
        keeps_whole = victim.essential or self._session.policy.validates_gangs
        if not victim.whole and keeps_whole and not assumed.can_spare(victim):
            return "minMember"
        return protection(self._session, victim, assumed, self._unevictable)


def _cannot_come_back(task: Task) -> bool:
    """A ResourceClaim that is not made from a template stays where it is allocated."""
    return bool(lasting_blocker(task)) or any(not entry.template for entry in task.pod.resource_claims)
