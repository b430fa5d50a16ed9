"""The kubelets: a pod's life from its bind until it is done or gone.

A job's pods get work done only while it is up. A pod that is evicted or loses its node loses its unsaved work. If that
takes the job below its minimum, or the pod is essential, the other pods lose theirs too, and their resources stay idle.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from tephra_events.model.devices import Devices
from tephra_events.model.objects import AnyObject
from tephra_replay.simulate.clock import VirtualClock
from tephra_replay.simulate.jobs import JobStage, Loss, Replica, Stage
from tephra_replay.simulate.saves import SaveReporter
from tephra_replay.simulate.usage import UsageRecorder
from tephra_replay.simulate.work import WorkLedger
from tephra_replay.simulate.workload import Conditions


class Report(Protocol):
    """A way to tell the scheduler that an object was put or deleted."""

    def __call__(self, found: AnyObject, present: bool = True) -> None: ...


class Kubelets:
    """The pods on all nodes. `on_exit` is given each that has left its node, as done or as absent."""

    def __init__(
        self,
        clock: VirtualClock,
        conditions: Conditions,
        start_us: int,
        usage: UsageRecorder,
        report: Report,
        on_exit: Callable[[Replica], None],
    ) -> None:
        self._clock, self._conditions, self._start_us = clock, conditions, start_us
        self._usage, self._report, self._on_exit = usage, report, on_exit
        self.work = WorkLedger(clock, self._finish)
        self.saves = SaveReporter(clock, start_us, report, enabled=not conditions.hide_saves)
        self._on_node: defaultdict[str, dict[Replica, None]] = defaultdict(dict)

    def bind(self, replica: Replica, node: str, devices: Devices) -> None:
        self._occupy(replica, node, devices)
        self._clock.after(self._conditions.start_delay_us, replica.unless_changed(self._start))

    def adopt(self, replica: Replica, node: str) -> None:
        """Start a pod that was already running when the workload began."""
        self._occupy(replica, node, replica.spec.pod.devices)
        self._start(replica)

    def terminate(self, replica: Replica, loss: Loss) -> None:
        self._interrupt(replica, loss)
        replica.pod = replace(replica.pod, terminating=True)
        self._report(replica.pod)
        self._clock.after(self._conditions.stop_delay_us, replica.unless_changed(self._remove))

    def lose_pods_on(self, node: str) -> None:
        for replica in list(self._on_node[node]):
            self._interrupt(replica, Loss.FAILURE)
            self._remove(replica)

    def close(self) -> None:
        """Count the pods that are still on a node when the run ends."""
        for replica in (replica for replicas in self._on_node.values() for replica in replicas):
            self.work.close(replica)
            self._count_held(replica)

    def _count_held(self, replica: Replica) -> None:
        replica.job.held_gpu_us += replica.holding.gpus * (self._clock.now_us - replica.held_since_us)

    def _occupy(self, replica: Replica, node: str, devices: Devices) -> None:
        replica.pod = replace(replica.pod, node=node, devices=devices)
        replica.holding = self._usage.meter.holding(replica.spec, replica.pod)
        replica.held_since_us = self._clock.now_us
        replica.enter(Stage.STARTING)
        self._on_node[node][replica] = None
        self._usage.hold(node, replica.job.queue, replica.holding, 1)

    def _start(self, replica: Replica) -> None:
        was_up = replica.job.is_up
        replica.pod = replace(replica.pod, phase="Running", started_us=self._start_us + self._clock.now_us)
        replica.enter(Stage.RUNNING)
        self._report(replica.pod)
        for worker in [replica] if was_up else replica.job.pods if replica.job.is_up else []:
            if worker.stage is Stage.RUNNING:
                self.work.begin(worker)
                self.saves.watch(worker)

    def _interrupt(self, replica: Replica, loss: Loss) -> None:
        job, was_up = replica.job, replica.job.is_up
        replica.enter(Stage.STOPPING)
        if replica.pod.essential and job.stage is JobStage.ACTIVE:
            job.stage, job.restart_cause = JobStage.DOOMED, loss
        for worker in job.pods if was_up and not job.is_up else [replica]:
            if worker is not replica:
                self.saves.send(worker)  # it stays, and may yet be weighed as a victim
            self.work.interrupt(worker, loss)

    def _finish(self, replica: Replica) -> None:
        replica.pod = replace(replica.pod, phase="Succeeded")
        self._exit(replica, Stage.DONE)

    def _remove(self, replica: Replica) -> None:
        self._exit(replica, Stage.ABSENT)

    def _exit(self, replica: Replica, stage: Stage) -> None:
        replica.enter(stage)
        self._count_held(replica)
        del self._on_node[replica.pod.node][replica]
        self._usage.hold(replica.pod.node, replica.job.queue, replica.holding, -1)
        self._report(replica.pod, present=stage is Stage.DONE)
        self._on_exit(replica)
