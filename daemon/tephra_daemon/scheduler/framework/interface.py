"""The plugin protocols, one for each question. Filtering and scoring nodes are in `placement/interface.py`.

A plugin subclasses `Plugin` and each protocol that it answers, and overrides some of the hooks.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Protocol

from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cache.table import Floats, Mask
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import Deserved, Entitlement, Limit
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.decisions import Grounds

Key = tuple[float | str, ...]
"""A sort key: the smaller goes first."""


class OrderPlugin(Protocol):
    """A plugin that orders queues, jobs or tasks. Later plugins break the ties of earlier ones."""

    name: ClassVar[str]
    orders_victims: ClassVar[bool] = True
    """Whether its job order reads only the job, so that it can break ties between victims, which are cached by job."""

    def queue_order(self, queue: QueueState) -> Key:
        return ()

    def subtree_root(self, queue: QueueState) -> QueueState | None:
        """The root of the subtree in which a placement in this queue can change the order, or None for all queues.

        Override it only if a placement in one queue can reorder others.
        """
        return None

    def job_order(self, job: Job) -> Key:
        """It must leave like jobs (see `job_classes.py`) in order of age."""
        return ()

    def task_order(self, task: Task) -> Key:
        return ()


class AdmissionPlugin(Protocol):
    """A plugin that decides which Pending jobs become Inqueue."""

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        """A Wait refuses, True permits and False abstains. Only jobs with minResources are asked about."""
        return False

    def gate(self, job: Job) -> Wait | None:
        """Why the job is not admitted, whatever any tier permits. Every job is asked about."""
        return None

    def readmits(self, job: Job, after: Job) -> bool:
        """Whether the gate would admit a running job again, if it were evicted and the waiting one had started."""
        return self.gate(job) is None

    def admitted(self, job: Job) -> None:
        """Called for every job that is admitted, whichever plugin permitted it."""

    def deadline_us(self, job: Job) -> int | None:
        """From when on the job is overdue, and capacity is to be earmarked for it at once."""
        return None

    def queue_fault(self, queue: QueueState) -> Wait | None:
        """Why the queue can have no jobs."""
        return None


class QuotaPlugin(Protocol):
    """A plugin that limits what a queue may be allocated."""

    borrowers_go_last: ClassVar[bool] = False
    """Whether jobs within their queue's deserved go first even where nothing is reclaimed."""

    reclaims_within_deserved: ClassVar[bool] = False
    """Whether `may_reclaim` refuses all that `within_deserved` does."""

    def overused(self, queue: QueueState) -> bool:
        return False

    def capabilities(self, queue: QueueState) -> Sequence[Limit]:
        """The hard ones of `limits`. Their amounts hold for the whole session."""
        return [limit for limit in self.limits(queue) if limit.hard]

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        return ()

    def max_limits(self, queue: QueueState) -> Sequence[Limit]:
        """What `limits` would be if no other queue were allocated anything."""
        return self.limits(queue)

    def preferred_nodes(self, queue: QueueState, request: Mapping[str, int]) -> Mask | None:
        """The nodes that hold the queue's share, if a pod that went elsewhere would take that of another queue."""
        return None

    def within_deserved(self, queue: QueueState, request: Mapping[str, int]) -> bool:
        """Whether the queue could be allocated this much more without borrowing."""
        return True

    def may_reclaim(self, preemptor: Preemptor) -> Wait | None:
        """Why the preemptor's queue may not reclaim for it."""
        return None

    def deserved(self, queue: QueueState) -> Deserved:
        """That part of `entitlement`."""
        return self.entitlement(queue).deserved

    def entitlement(self, queue: QueueState) -> Entitlement:
        """The queue's figures, for reports and metrics."""
        return Entitlement(queue.allocated)


class HyperNodeScorePlugin(Protocol):
    """A plugin that ranks network domains."""

    def domain_scores(self, request: Mapping[str, int]) -> Floats | float:
        """How good each network domain is for pods that request this much together, by its index."""
        return 0.0


class Vote(Enum):
    """A plugin's answer to whether a victim may be evicted."""

    VETO = auto()
    """Final, whatever any other tier says."""
    DECLINE = auto()
    """Keeps the plugin's own tier from allowing it."""
    ACCEPT = auto()
    ENTITLE = auto()
    """Accepts, and the victim could not evict the preemptor in turn. Without this vote, only spare pods can go."""


VETO, DECLINE, ACCEPT, ENTITLE = Vote


class EvictionBudget(NamedTuple):
    """The most victims that can go, of all those with a budget of this name."""

    name: Hashable
    victims: int


class VictimPlugin(Protocol):
    """A plugin that decides who may evict whom.

    It votes if it implements `protects`, `preemptable` or `reclaimable`, and only then are its later hooks called.
    As in Volcano, gangpreempt and gangreclaim ignore the tiers: they ask for `protects`, and the queue plugins.
    """

    name: ClassVar[str]
    keeps_gangs: ClassVar[bool]
    reads_beyond_job: ClassVar[bool] = False
    """Whether its votes read more than the victim's job, so that they cannot be cached by job."""

    def starving(self, job: Job) -> bool:
        """Whether pods may be evicted for the job."""
        return False

    def protects(self, victim: Victim, assumed: AssumedEvictions) -> bool:
        """Whether the victim must stay, whatever it would be evicted for. A plugin with its own votes must call it."""
        return False

    def preemptable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        """Vote as if the assumed victims were gone. Assuming more must never turn a refusal into a yes."""
        return VETO if self.protects(victim, assumed) else ACCEPT

    def preemptable_at(self, preemptor_priority: int, victim_priority: int) -> Vote:
        """The best that `preemptable` can vote between two jobs of these priorities, so that most need not be asked.

        A higher preemptor must never get a worse answer.
        """
        return ENTITLE

    def reclaimable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        """As `preemptable`, for a victim of another queue."""
        return VETO if self.protects(victim, assumed) else ACCEPT

    def eviction_budget(self, victim: Victim) -> EvictionBudget | None:
        """The budget that the victim counts against. It only speeds the search: `protects` must enforce it."""
        return None

    def may_lose(self, queue: QueueState) -> bool:
        """False if `reclaimable` would veto every pod of the queue."""
        return True

    def reclaim_ceiling(self, queue: QueueState, lenders: Sequence[QueueState], resource: str) -> int | None:
        """The most of a resource that `reclaimable` lets a queue hold, if it reclaims for lack of it. None if any."""
        return None

    def protection(self, queue: QueueState, victim: Victim | None, assumed: AssumedEvictions) -> str:
        """The name of the rule behind its veto of a victim, or of the whole queue."""
        return self.name

    def protects_until_us(self, task: Task) -> int | None:
        """When time alone ends its protection of the pod."""
        return None

    def distance(self, preemptor: Preemptor, queue: QueueState) -> int:
        """How far the queue is from the preemptor's. Nearer queues lose their pods first."""
        return 0

    def preemptor_class(self, preemptor: Preemptor) -> Hashable:
        """A cache key: all that its votes read of the preemptor. It is needless with `reads_beyond_job`."""
        return None

    def grounds(self, preemptor: Preemptor, victim: Victim, grounds: Grounds) -> Grounds:
        """The grounds for an Evict, with the numbers that its vote rests on added."""
        return grounds


class Shuffler(Protocol):
    """What the shuffle action lets a plugin do."""

    def target_nodes(self, task: Task) -> Mask:
        """The nodes on which a pod like this running one could start, once it has gone."""

    def evict(self, task: Task, grounds: Grounds, message: Callable[[Victim], str], *, most: int = 1) -> int:
        """Evict the pod, or else its whole gang if that has at most `most` pods. Returns how many went."""


class ShufflePlugin(Protocol):
    """A plugin that evicts pods with no preemptor, so that they start again elsewhere."""

    name: ClassVar[str]

    def shuffle(self, shuffler: Shuffler) -> None:
        """Evict the pods that it wants moved."""
