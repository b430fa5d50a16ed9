"""The kubelets and controllers: they carry decisions out, and report what happens as changes.

A job's pods get work done only while its minimum of them is up. A pod that is evicted or loses its node comes back as
a new pod, without its unsaved work. If that takes the job below its minimum, the other pods lose theirs too, and hold
their capacity idle until it is whole again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from tephra_daemon.cache.settings import Settings
from tephra_events.model.changes import Change, Delete, Put
from tephra_events.model.decisions import Bind, Decision, Evict, JobStatus
from tephra_events.model.objects import AnyObject, Node
from tephra_events.model.quantity import CPU
from tephra_events.model.reasons import Reason
from tephra_events.model.times import SECOND_US
from tephra_replay.simulate.clock import VirtualClock
from tephra_replay.simulate.jobs import Loss, Replica, SimulatedJob, Stage
from tephra_replay.simulate.nodes import NodeController
from tephra_replay.simulate.usage import UsageRecorder
from tephra_replay.simulate.workload import Conditions, Workload

SOURCE = "simulator"


class SimulatedCluster:
    """The scheduler's counterpart in a run: it takes decisions, and gives `changes`."""

    def __init__(self, workload: Workload, conditions: Conditions, settings: Settings) -> None:
        self.clock = VirtualClock(conditions.tick_us)
        self._gpu, self._conditions, self._start_us = workload.gpu, conditions, workload.start_us
        has_gpus = any(job.request(self._gpu) for job in workload.jobs)
        self.usage = UsageRecorder(self._gpu, self._gpu if has_gpus else CPU)
        self.nodes = NodeController(self.clock, conditions, self._report_node)
        self.changes: list[Change] = []
        """Not yet given to the scheduler."""
        self.jobs = [SimulatedJob(n, job, job.queue or settings.default_queue) for n, job in enumerate(workload.jobs)]
        self.jobs_left, self.last_progress_us = len(self.jobs), 0
        self.evictions: Counter[str] = Counter()
        self.lost_gpu_us: Counter[Loss] = Counter()
        self.useful_gpu_us = self._uids = 0
        self._scheduler = settings.scheduler_names[0] if settings.scheduler_names else ""
        self._pods: dict[str, Replica] = {}
        self._by_key: dict[str, SimulatedJob] = {}
        self._on_node: defaultdict[str, dict[Replica, None]] = defaultdict(dict)
        self._load(workload)

    def carry_out(self, decision: Decision) -> None:
        if isinstance(decision, Bind | Evict) and (replica := self._pods.get(decision.pod)):
            if isinstance(decision, Bind):
                self._bind(replica, decision.node)
                self._schedule(replica, self._conditions.start_delay_us, self._start)
            elif replica.stage is not Stage.STOPPING:
                self._evict(replica, decision)
        elif isinstance(decision, JobStatus) and (job := self._by_key.get(decision.job)):
            self._count_demand(job, -1)
            job.never_fits = decision.reason == Reason.NEVER_FITS
            self._count_demand(job, 1)
            self._update_status(job)

    def close(self) -> None:
        """Work in progress has not been lost."""
        for replica in self._pods.values():
            if replica.working_since_us is not None:
                self.useful_gpu_us += self._gpus(replica) * (self.clock.now_us - replica.working_since_us)

    def _load(self, workload: Workload) -> None:
        for found in (*workload.nodes, *workload.objects):
            self._apply_event(found, True)
        for time_us, found, present in workload.events:
            self.clock.at(time_us, partial(self._apply_event, found, present))
        for job in self.jobs:
            job.pods = [Replica(job, member, member.pod) for member in job.spec.members]
            job.counts[Stage.ABSENT] = len(job.pods)
            self.clock.at(job.spec.arrives_us, partial(self._arrive, job))
        self.nodes.plan_failures(workload)

    def _apply_event(self, found: AnyObject, present: bool) -> None:
        """What the scheduler has no say in."""
        if isinstance(found, Node):
            self.nodes.set_node(found, present)
        else:
            self._report(found, present)

    def _report_node(self, node: Node, present: bool) -> None:
        self._report(node, present)
        self.usage.set_node(node, present)
        if not (present and node.ready):
            self._lose_pods_on(node.name)

    def _report(self, found: AnyObject, present: bool = True) -> None:
        change = Put(source=SOURCE, object=found) if present else Delete(source=SOURCE, kind=found.kind, key=found.key)
        self.changes.append(change)

    def _schedule(self, replica: Replica, span_us: int, step: Callable[[Replica], None]) -> None:
        generation = replica.generation
        self.clock.after(span_us, lambda: step(replica) if replica.generation == generation else None)

    def _gpus(self, replica: Replica) -> int:
        return replica.pod.requests.get(self._gpu, 0)

    # Jobs

    def _arrive(self, job: SimulatedJob) -> None:
        job.arrived_us = self.clock.now_us
        if group := job.spec.group:
            self._report(replace(group, uid="", created_us=self._start_us + job.spec.arrives_us))
            self._by_key[group.key] = job
        for replica in job.pods:
            if replica.spec.after_us:
                self.clock.after(replica.spec.after_us, partial(self._admit, replica))
            else:
                self._admit(replica)

    def _admit(self, replica: Replica) -> None:
        self.last_progress_us = self.clock.now_us
        self._pods[replica.pod.key] = replica
        self._add_demand(replica, 1)
        node = replica.spec.pod.node
        self._create(replica, report=not node)
        if node:
            self._bind(replica, node)
            self._start(replica)

    def _count_demand(self, job: SimulatedJob, step: int) -> None:
        for replica in job.pods:
            if replica.stage not in (Stage.ABSENT, Stage.DONE):
                self._add_demand(replica, step)

    def _add_demand(self, replica: Replica, step: int) -> None:
        if not replica.job.never_fits:
            self.usage.wanted[replica.job.queue] += step * replica.pod.requests.get(self.usage.shared, 0)

    def _update_status(self, job: SimulatedJob) -> None:
        waits = job.counts[Stage.PENDING] and not job.never_fits
        (self.usage.waiting.add if waits else self.usage.waiting.discard)(job.number)
        if job.started_us is None and job.is_placed:
            job.started_us = self.clock.now_us

    def _end(self, job: SimulatedJob) -> None:
        job.finished_us = self.clock.now_us
        self.jobs_left -= 1
        for replica in job.pods:
            self._report(self._pods.pop(replica.pod.key).pod, present=False)
        if job.spec.group:
            self._report(job.spec.group, present=False)

    # Pods

    def _create(self, replica: Replica, report: bool = True) -> None:
        self._uids += 1
        pod = replica.spec.pod
        estimate_us = pod.run_time_us and max(pod.run_time_us - replica.saved_us, SECOND_US)
        uid, created_us = f"sim-{self._uids:08}", self._start_us + self.clock.now_us
        replica.pod = replace(
            pod, uid=uid, created_us=created_us, node="", scheduler=self._scheduler, run_time_us=estimate_us
        )
        if not pod.group:
            self._by_key[f"{pod.namespace}/podgroup-{uid}"] = replica.job
        replica.enter(Stage.PENDING)
        self._update_status(replica.job)
        if report:
            self._report(replica.pod)

    def _bind(self, replica: Replica, node: str) -> None:
        replica.pod = replace(replica.pod, node=node)
        replica.enter(Stage.STARTING)
        self._on_node[node][replica] = None
        self.usage.hold(node, replica.job.queue, replica.pod.requests, 1)
        self._update_status(replica.job)

    def _unbind(self, replica: Replica) -> None:
        del self._on_node[replica.pod.node][replica]
        self.usage.hold(replica.pod.node, replica.job.queue, replica.pod.requests, -1)

    def _start(self, replica: Replica) -> None:
        was_up = replica.job.is_up
        replica.pod = replace(replica.pod, phase="Running", started_us=self._start_us + self.clock.now_us)
        replica.enter(Stage.RUNNING)
        self._report(replica.pod)
        for worker in [replica] if was_up else replica.job.pods if replica.job.is_up else []:
            if worker.stage is Stage.RUNNING:
                worker.working_since_us = self.clock.now_us
                self._schedule(worker, worker.spec.run_us - worker.saved_us, self._finish)

    def _finish(self, replica: Replica) -> None:
        self.last_progress_us = self.clock.now_us
        self.useful_gpu_us += self._gpus(replica) * (replica.spec.run_us - replica.saved_us)
        replica.pod, replica.working_since_us = replace(replica.pod, phase="Succeeded"), None
        replica.enter(Stage.DONE)
        self._add_demand(replica, -1)
        self._unbind(replica)
        self._report(replica.pod)
        if replica.job.counts[Stage.DONE] == len(replica.job.pods):
            self._end(replica.job)

    def _evict(self, replica: Replica, evict: Evict) -> None:
        self.evictions[evict.cause] += 1
        self._interrupt(replica, Loss.EVICTION)
        replica.pod = replace(replica.pod, terminating=True)
        self._report(replica.pod)
        self._schedule(replica, self._conditions.stop_delay_us, self._recreate)

    def _interrupt(self, replica: Replica, loss: Loss) -> None:
        was_up = replica.job.is_up
        replica.enter(Stage.STOPPING)
        for worker in replica.job.pods if was_up and not replica.job.is_up else [replica]:
            if worker.working_since_us is not None:
                done_us, every_us = self.clock.now_us - worker.working_since_us, self._conditions.save_every_us
                done_us = min(done_us, worker.spec.run_us - worker.saved_us)
                kept_us = done_us - done_us % every_us if every_us else 0
                self.useful_gpu_us += self._gpus(worker) * kept_us
                self.lost_gpu_us[loss] += self._gpus(worker) * (done_us - kept_us)
                worker.saved_us, worker.working_since_us = worker.saved_us + kept_us, None
                worker.generation += 1

    def _recreate(self, replica: Replica) -> None:
        self._unbind(replica)
        self._report(replica.pod, present=False)
        self._create(replica)

    def _lose_pods_on(self, node: str) -> None:
        for replica in list(self._on_node[node]):
            self._interrupt(replica, Loss.FAILURE)
            self._recreate(replica)
