"""The state of simulated jobs and pods, and the record that each leaves."""

from dataclasses import dataclass, field
from enum import Enum, auto

from tephra_events.model.objects import Pod
from tephra_replay.simulate.workload import Job, Member


class Stage(Enum):
    """Where a replica is in its life cycle."""

    ABSENT = auto()
    PENDING = auto()
    STARTING = auto()
    RUNNING = auto()
    STOPPING = auto()
    DONE = auto()


class Loss(Enum):
    """Why unsaved work was lost."""

    EVICTION = auto()
    FAILURE = auto()


@dataclass(eq=False)
class SimulatedJob:
    """A job's state during a run."""

    number: int
    spec: Job
    queue: str
    pods: list["Replica"] = field(default_factory=list)
    counts: dict[Stage, int] = field(default_factory=lambda: dict.fromkeys(Stage, 0))
    arrived_us: int | None = None
    started_us: int | None = None
    """When its minimum of pods was first bound."""
    finished_us: int | None = None
    never_fits: bool = False
    """The scheduler says that the cluster could never hold it."""

    @property
    def is_up(self) -> bool:
        return self.counts[Stage.RUNNING] + self.counts[Stage.DONE] >= self.spec.minimum

    @property
    def is_placed(self) -> bool:
        return sum(self.counts[stage] for stage in (Stage.STARTING, Stage.RUNNING, Stage.DONE)) >= self.spec.minimum


@dataclass(eq=False)
class Replica:
    """One member of a job, through all the pods that take its place."""

    job: SimulatedJob
    spec: Member
    pod: Pod
    stage: Stage = Stage.ABSENT
    saved_us: int = 0
    """Work that no restart loses."""
    working_since_us: int | None = None
    generation: int = 0
    """Rises with every change of stage, which voids the actions that were scheduled for it."""

    def enter(self, stage: Stage) -> None:
        self.job.counts[self.stage] -= 1
        self.job.counts[stage] += 1
        self.stage = stage
        self.generation += 1
