"""What a plugin can be asked. It overrides the questions that it answers, and each has a flag that turns it off."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Protocol

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Mask, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Preemptor, Victim
from tephra_daemon.scheduler.placement.inter_pod import InterPodRule
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass
from tephra_daemon.scheduler.placement.views import NodeRule, Preference, Scoring
from tephra_daemon.scheduler.waits import Wait
from tephra_events.fields import Fields
from tephra_events.model.decisions import Grounds
from tephra_events.model.reasons import Reason

Key = tuple[float | str, ...]
"""A sort key: the smaller goes first."""


class Vote(Enum):
    VETO = auto()
    """Final, whatever any other tier says."""
    DECLINE = auto()
    """Keeps the plugin's own tier from allowing it."""
    ACCEPT = auto()
    ENTITLE = auto()
    """Accepts, because the claimant ranks above the victim in a way that the victim cannot turn round."""


VETO, DECLINE, ACCEPT, ENTITLE = Vote


class EvictionBudget(NamedTuple):
    """Of the victims that name it, only so many can go."""

    name: Hashable
    victims: int


class Subtree(NamedTuple):
    """The queues that share an ancestor's limit. Both totals are live."""

    name: str
    queues: Collection[QueueState]
    total: Resources
    own: Resources
    """The part of the total that is the limited queue's."""


class Limit(NamedTuple):
    """A queue's allocation may not exceed these amounts. A reservation may go past a limit that is not `hard`."""

    reason: Reason
    amounts: Mapping[str, int]
    hard: bool
    owner: Subtree | None = None
    """The ancestor whose limit it is."""

    def counted(self, used: Resources) -> Resources:
        """All that counts against it when the queue itself uses this much."""
        if self.owner is None:
            return used
        counted = self.owner.total.less(self.owner.own)
        counted.add(used.items())
        return counted


class Shuffler(Protocol):
    def landing_places(self, task: Task) -> Mask:
        """The nodes on which a pod like this running one could start, once it has gone."""

    def evict(self, task: Task, grounds: Grounds, *, most: int = 1) -> int:
        """Evict the pod, or else its whole gang if that has at most `most` pods. Returns how many went."""


class Plugin:
    name: ClassVar[str]
    summary: ClassVar[str] = ""
    arguments: ClassVar[tuple[Argument, ...]] = ()
    other_flags: ClassVar[tuple[str, ...]] = ()
    """Flags that it honours, beside those of the questions that it answers."""
    keeps_gangs: ClassVar[bool] = False
    """Whether its flags for ready, pipelined and victims make a job's minimum binding."""
    reads_beyond_job: ClassVar[bool] = False
    """Whether its votes on victims read more than the victim's job."""
    vetoes_in_any_order: ClassVar[bool] = False
    """Whether victims of which it vetoes the last are vetoed in every other order too."""
    ranks_subtrees: ClassVar[bool] = False
    """Whether a placement in one queue can change the order of the others."""
    reads_usage: ClassVar[bool] = False
    cluster: Cluster
    now_us: int
    demand: Demand

    def __init__(self, arguments: Fields) -> None:
        """The names have been checked. Raises InputError for a wrong value."""

    @classmethod
    def answers(cls, question: str) -> bool:
        return getattr(cls, question) is not getattr(Plugin, question)

    def begin(self, cluster: Cluster, now_us: int) -> None:
        """A session starts. Only placement is asked about before `open`."""
        self.cluster, self.now_us = cluster, now_us

    def open(self, demand: Demand) -> None:
        self.demand = demand

    def timers(self, cluster: Cluster, after_us: int) -> Iterable[int]:
        """When its answers change with no change in the cluster. It is asked between sessions."""
        return ()

    # Order

    def queue_order(self, queue: QueueState) -> Key:
        return ()

    def top_of(self, queue: QueueState) -> QueueState | None:
        """If it ranks subtrees: the ancestor outside which the queue's placements change no rank, if there is one."""
        return None

    def job_order(self, job: Job) -> Key:
        return ()

    def task_order(self, task: Task) -> Key:
        return ()

    # Admission and quota

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        """A Wait refuses, True permits and False abstains. Only jobs with minResources are asked about."""
        return False

    def admitted(self, job: Job) -> None:
        """It is told of every admission."""

    def overdue(self, job: Job) -> bool:
        """Whether room is to be kept for the job at once."""
        return False

    def queue_fault(self, queue: QueueState) -> Wait | None:
        """Why the queue can have no jobs."""
        return None

    def overused(self, queue: QueueState) -> bool:
        return False

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        return ()

    def utmost_limits(self, queue: QueueState) -> Sequence[Limit]:
        """Its limits if no other queue held anything."""
        return self.limits(queue)

    # Placement

    def node_rules(self, shape: Shape, table: NodeTable) -> Iterable[NodeRule]:
        return ()

    def peer_rules(self, profile: TaskClass, censuses: PodCountCache) -> Iterable[InterPodRule]:
        return ()

    def broken_rule(self, task: Task) -> str | None:
        """Check a placed task against its node's own objects, with no cache in between."""
        return None

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        return Scoring()

    def peer_preferences(self, profile: TaskClass, censuses: PodCountCache) -> Iterable[Preference]:
        return ()

    def trait(self, task: Task) -> Hashable:
        """All that its rules and scores read of a task beyond the shape, or None. It is good for one session."""
        return None

    def trait_rules(self, trait: Any, table: NodeTable) -> Iterable[NodeRule]:
        return ()

    def trait_scoring(self, trait: Any, shape: Shape, table: NodeTable) -> Iterable[Floats | Preference]:
        return ()

    def domain_scores(self, request: Mapping[str, int]) -> Floats | float:
        """How good each network domain is for pods that request this much together, by its index."""
        return 0.0

    # Eviction

    def protects(self, victim: Victim, taken: AssumedEvictions) -> bool:
        """Whether the victim must stay, whatever it would be evicted for."""
        return False

    def ration(self, victim: Victim) -> EvictionBudget | None:
        """A limit that the victim counts against, beyond which the plugin vetoes."""
        return None

    def shuffle(self, shuffler: Shuffler) -> None:
        """Evict the pods that it wants moved."""

    def starving(self, job: Job) -> bool:
        return False

    def may_reclaim(self, claim: Preemptor) -> Wait | None:
        return None

    def may_lose(self, queue: QueueState) -> bool:
        """False if `reclaimable` would veto every pod of the queue."""
        return True

    def distance(self, claim: Preemptor, queue: QueueState) -> int:
        """Nearer queues lose their pods first."""
        return 0

    def preemptable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        """Judge as if the victims in `taken` were gone. Taking more never turns a refusal into a yes."""
        return ACCEPT

    def reclaimable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        """As `preemptable`."""
        return ACCEPT

    def claim_class(self, claim: Preemptor) -> Hashable:
        """All that its votes read of a claim, unless it reads beyond the job. Claims of one class share a pool."""
        return None

    def grounds(self, claim: Preemptor, victim: Victim, grounds: Grounds) -> Grounds:
        """Add the numbers that its vote rests on."""
        return grounds
