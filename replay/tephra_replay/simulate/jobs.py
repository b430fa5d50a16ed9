"""The state of simulated jobs and pods, and the record that each leaves."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from tephra_events.model.objects import Pod
from tephra_replay.simulate.meter import Holding
from tephra_replay.simulate.workload import Job, Member


class Stage(Enum):
    """Where a replica is in its life cycle."""

    ABSENT = auto()
    PENDING = auto()
    STARTING = auto()
    RUNNING = auto()
    STOPPING = auto()
    DONE = auto()


class JobStage(Enum):
    """Where a job is in its life cycle."""

    ABSENT = auto()
    ACTIVE = auto()
    DOOMED = auto()
    """An essential pod is stopping. The controller acts when it is gone."""
    RESTARTING = auto()
    """Its PodGroup is deleted, and the rest of its pods are stopping."""
    FINISHED = auto()
    FAILED = auto()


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
    max_retry: int
    save_every_us: int
    stage: JobStage = JobStage.ABSENT
    pods: list["Replica"] = field(default_factory=list)
    counts: dict[Stage, int] = field(default_factory=lambda: dict.fromkeys(Stage, 0))
    arrived_us: int | None = None
    started_us: int | None = None
    """When its minimum of pods was first bound."""
    finished_us: int | None = None
    never_fits: bool = False
    """The scheduler says that the cluster is too small for it."""
    admitted: bool = False
    restarts: int = 0
    restart_cause: Loss = Loss.EVICTION
    held_gpu_us: int = 0
    """This and the next two are microseconds times GPUs in ONE_GPU's units."""
    useful_gpu_us: int = 0
    lost_gpu_us: Counter[Loss] = field(default_factory=Counter)

    @property
    def gpus(self) -> int:
        return sum(replica.gpus for replica in self.pods)

    @property
    def has_ended(self) -> bool:
        return self.stage in (JobStage.FINISHED, JobStage.FAILED)

    @property
    def awaits_admission(self) -> bool:
        """Whether its controller creates no pods until the PodGroup is admitted."""
        return self.stage is JobStage.ACTIVE and self.spec.behavior.after_admission and not self.admitted

    @property
    def is_up(self) -> bool:
        """Whether its running pods get work done."""
        if self.stage is not JobStage.ACTIVE or (self.spec.behavior.driver and self.pods[0].stage is not Stage.RUNNING):
            return False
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
    gpus: int
    """What it asks for, in ONE_GPU's units."""
    holding: Holding = field(default_factory=Holding)
    """What its latest pod on a node has or had there."""
    held_since_us: int = 0
    stage: Stage = Stage.ABSENT
    is_due: bool = False
    """Whether it has arrived, so that it has a pod whenever the controller can make one."""
    is_wanted: bool = False
    """It counts in its queue's demand."""
    saved_us: int = 0
    """Work that no restart loses."""
    saved_gpu_us: int = 0
    """The same, times the GPUs with which it was done. A share's size can differ from one GPU to the next."""
    unsaved_us: int = 0
    """Once it is done, the work after its last save, which a restart of its job makes it do again."""
    working_since_us: int | None = None
    generation: int = 0
    """Rises with every change of stage, which voids the actions that were scheduled for it."""

    def enter(self, stage: Stage) -> None:
        self.job.counts[self.stage] -= 1
        self.job.counts[stage] += 1
        self.stage = stage
        self.generation += 1

    def unless_changed(self, step: Callable[["Replica"], None]) -> Callable[[], None]:
        """An action for a timer, which does nothing if the generation has risen by then."""
        generation = self.generation
        return lambda: step(self) if self.generation == generation else None
