"""What a plugin can be asked. It overrides the questions that it answers, and each has a flag that turns it off."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.demand import Demand
from tephra_daemon.scheduler.placement.census import Censuses, Profile
from tephra_daemon.scheduler.placement.peers import PeerRule
from tephra_daemon.scheduler.placement.views import NodeRule, Preference, Scoring
from tephra_daemon.scheduler.victims.claim import Claim, Taken, Victim
from tephra_daemon.scheduler.waits import Wait
from tephra_events.decisions import Grounds
from tephra_events.fields import Fields
from tephra_events.reasons import Reason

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


class Limit(NamedTuple):
    """A queue's allocation may not exceed these amounts. A reservation may go past a limit that is not `hard`."""

    reason: Reason
    amounts: Mapping[str, int]
    hard: bool


class Plugin:
    name: ClassVar[str]
    keeps_gangs: ClassVar[bool] = False
    """Whether its flags for ready, pipelined and victims make a job's minimum binding."""
    judges_queues: ClassVar[bool] = False
    """Whether its votes on victims read more than the victim's job."""
    demand: Demand

    def __init__(self, arguments: Fields) -> None:
        """Raises InputError for an unknown or wrong argument."""
        arguments.refuse_unknown((), f"argument of {self.name}")

    def open(self, demand: Demand) -> None:
        """A session starts."""
        self.demand = demand

    @property
    def cluster(self) -> Cluster:
        return self.demand.cluster

    # Order

    def queue_order(self, queue: QueueState) -> Key:
        return ()

    def job_order(self, job: Job) -> Key:
        return ()

    def task_order(self, task: Task) -> Key:
        return ()

    # Admission and quota

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        """A Wait refuses, True permits and False abstains. Only jobs with minResources are asked about."""
        return False

    def overused(self, queue: QueueState) -> bool:
        return False

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        return ()

    # Placement

    def node_rules(self, shape: Shape, table: NodeTable) -> Iterable[NodeRule]:
        return ()

    def peer_rules(self, profile: Profile, censuses: Censuses) -> Iterable[PeerRule]:
        return ()

    def broken_rule(self, task: Task) -> str | None:
        """Check a placed task against its node's own objects, with no cache in between."""
        return None

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        return Scoring()

    def peer_preferences(self, profile: Profile, censuses: Censuses) -> Iterable[Preference]:
        return ()

    # Eviction

    def starving(self, job: Job) -> bool:
        return False

    def may_reclaim(self, claim: Claim) -> Wait | None:
        return None

    def may_lose(self, queue: QueueState) -> bool:
        """False if `reclaimable` would veto every pod of the queue."""
        return True

    def preemptable(self, claim: Claim, victim: Victim, taken: Taken) -> Vote:
        """Judge as if the victims in `taken` were gone. Taking more never turns a refusal into a yes."""
        return Vote.ACCEPT

    def reclaimable(self, claim: Claim, victim: Victim, taken: Taken) -> Vote:
        """As `preemptable`."""
        return Vote.ACCEPT

    def claim_class(self, claim: Claim) -> Hashable:
        """All that its votes read of a claim, unless it judges queues. Claims of one class share their candidates."""
        return None

    def grounds(self, claim: Claim, victim: Victim, grounds: Grounds) -> Grounds:
        """Add the numbers that its vote rests on."""
        return grounds
