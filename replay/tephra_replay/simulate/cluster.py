"""The simulated cluster: its nodes, kubelets and controller carry decisions out, and report what happens as changes."""

from collections import Counter
from functools import partial

from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.session.session import DEFRAGMENT, EVICTING_ACTIONS
from tephra_events.model.changes import Change, Delete, Put
from tephra_events.model.decisions import Bind, Decision, Evict, JobStatus
from tephra_events.model.objects import AnyObject, Node
from tephra_replay.simulate.cards import CardReader
from tephra_replay.simulate.clock import VirtualClock
from tephra_replay.simulate.controller import JobController
from tephra_replay.simulate.jobs import Loss, Replica, SimulatedJob, Stage
from tephra_replay.simulate.just_bound import JustBoundVictims
from tephra_replay.simulate.kubelets import Kubelets
from tephra_replay.simulate.meter import GpuMeter
from tephra_replay.simulate.moves import MoveTracker
from tephra_replay.simulate.nodes import NodeController
from tephra_replay.simulate.usage import UsageRecorder
from tephra_replay.simulate.workload import Conditions, Job, Workload

SOURCE = "simulator"


class SimulatedCluster:
    """The scheduler's counterpart in a run: it takes decisions, and gives `changes`."""

    def __init__(self, workload: Workload, conditions: Conditions, config: Config) -> None:
        start_us, settings = workload.start_us, config.settings
        scheduler = settings.scheduler_names[0] if settings.scheduler_names else ""
        if not any(action in (*EVICTING_ACTIONS, DEFRAGMENT) for action in config.actions):
            conditions = conditions._replace(hide_saves=True)  # nothing would read them
        self.clock = VirtualClock(conditions.tick_us)
        meter = GpuMeter(CardReader(workload, settings.sharing), workload.gpu)
        self.jobs = [_simulated(n, j, settings.default_queue, conditions, meter) for n, j in enumerate(workload.jobs)]
        self.usage = UsageRecorder(meter, by_gpus=any(job.gpus for job in self.jobs))
        self.nodes = NodeController(self.clock, conditions, self._report_node)
        self.kubelets = Kubelets(self.clock, conditions, start_us, self.usage, self._report, self._note_exit)
        self.controller = JobController(self.clock, start_us, scheduler, self.usage, self.kubelets, self._report)
        self.changes: list[Change] = []
        """The changes that the scheduler has not been given yet."""
        self.evictions: Counter[str] = Counter()
        self.just_bound, self.moves = JustBoundVictims(), MoveTracker()
        self._load(workload)

    @property
    def jobs_left(self) -> int:
        """The number of jobs that have neither finished nor failed."""
        return len(self.jobs) - self.controller.jobs_ended

    def take_changes(self) -> list[Change]:
        """The changes for a session that is about to run."""
        if self.usage.waiting:
            self.kubelets.saves.catch_up()
        changes, self.changes = self.changes, []
        return changes

    def carry_out(self, decision: Decision) -> None:
        self.just_bound.note(decision)
        if isinstance(decision, JobStatus):
            self.controller.note_status(decision)
        elif isinstance(decision, Bind | Evict) and (replica := self.controller.replicas.get(decision.pod)):
            if isinstance(decision, Bind):
                self.kubelets.bind(replica, decision.node, decision.devices + decision.numa)
                self.controller.update_waiting(replica.job)
                self.moves.note_bind(replica, decision)
            elif replica.stage is not Stage.STOPPING:
                self.evictions[decision.cause] += 1
                self.moves.note_eviction(replica, decision)
                self.kubelets.terminate(replica, Loss.EVICTION)

    def close(self) -> None:
        self.kubelets.close()

    def _load(self, workload: Workload) -> None:
        for found in (*workload.nodes, *workload.objects):
            self._apply_event(found, True)
        for time_us, found, present in workload.events:
            self.clock.at(time_us, partial(self._apply_event, found, present))
        for job in self.jobs:
            self.clock.at(job.spec.arrives_us, partial(self.controller.submit, job))
        self.nodes.plan_failures(workload)

    def _apply_event(self, found: AnyObject, present: bool) -> None:
        """Apply an event that does not depend on the scheduler, such as a node that joins."""
        if isinstance(found, Node):
            self.nodes.set_node(found, present)
        else:
            self._report(found, present)

    def _note_exit(self, replica: Replica) -> None:
        self.controller.note_exit(replica)

    def _report_node(self, node: Node, present: bool) -> None:
        self._report(node, present)
        self.usage.set_node(node, present)
        if not (present and node.ready):
            self.kubelets.lose_pods_on(node.name)

    def _report(self, found: AnyObject, present: bool = True) -> None:
        change = Put(source=SOURCE, object=found) if present else Delete(source=SOURCE, kind=found.kind, key=found.key)
        self.changes.append(change)


def _simulated(number: int, spec: Job, default_queue: str, conditions: Conditions, meter: GpuMeter) -> SimulatedJob:
    own = spec.behavior
    save_every_us = conditions.save_every_us if own.save_every_us is None else own.save_every_us
    job = SimulatedJob(number, spec, spec.queue or default_queue, own.max_retry or conditions.max_retry, save_every_us)
    job.pods = [Replica(job, member, member.pod, meter.size(member)) for member in spec.members]
    job.counts[Stage.ABSENT] = len(job.pods)
    return job
