"""The kubelets and controllers: they carry decisions out, and report what happens as changes.

A job's pods get work done only while its minimum of them is up. A pod that is evicted or loses its node comes back as
a new pod, without its unsaved work. If that takes the job below its minimum, the other pods lose theirs too, and hold
their room idle until it is whole again.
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
from tephra_replay.simulate.agenda import Agenda
from tephra_replay.simulate.fleet import Fleet
from tephra_replay.simulate.lives import JobLife, Loss, PodLife, Stage
from tephra_replay.simulate.meter import Meter
from tephra_replay.simulate.workload import Conditions, Workload

SOURCE = "simulator"


class World:
    def __init__(self, workload: Workload, conditions: Conditions, settings: Settings) -> None:
        self.agenda = Agenda(conditions.tick_us)
        self._gpu, self._conditions, self._start_us = workload.gpu, conditions, workload.start_us
        has_gpus = any(job.request(self._gpu) for job in workload.jobs)
        self.meter = Meter(self._gpu, self._gpu if has_gpus else CPU)
        self.fleet = Fleet(self.agenda, conditions, self._report_node)
        self.changes: list[Change] = []
        """Not yet given to the scheduler."""
        self.jobs = [JobLife(n, job, job.queue or settings.default_queue) for n, job in enumerate(workload.jobs)]
        self.jobs_left, self.last_advance_us = len(self.jobs), 0
        self.evictions: Counter[str] = Counter()
        self.lost_gpu_us: Counter[Loss] = Counter()
        self.useful_gpu_us = self._uids = 0
        self._scheduler = settings.scheduler_names[0] if settings.scheduler_names else ""
        self._pods: dict[str, PodLife] = {}
        self._by_key: dict[str, JobLife] = {}
        self._on_node: defaultdict[str, dict[PodLife, None]] = defaultdict(dict)
        self._plan(workload)

    def carry_out(self, decision: Decision) -> None:
        if isinstance(decision, Bind | Evict) and (life := self._pods.get(decision.pod)):
            if isinstance(decision, Bind):
                self._place(life, decision.node)
                self._later(life, self._conditions.start_delay_us, self._start)
            elif life.stage is not Stage.STOPPING:
                self._evict(life, decision)
        elif isinstance(decision, JobStatus) and (job := self._by_key.get(decision.job)):
            self._count_demand(job, -1)
            job.hopeless = decision.reason == Reason.NEVER_FITS
            self._count_demand(job, 1)
            self._review(job)

    def close(self) -> None:
        """Work in progress has not been lost."""
        for life in self._pods.values():
            if life.working_since_us is not None:
                self.useful_gpu_us += self._gpus(life) * (self.agenda.now_us - life.working_since_us)

    def _plan(self, workload: Workload) -> None:
        for found in (*workload.nodes, *workload.objects):
            self._happen(found, True)
        for time_us, found, present in workload.events:
            self.agenda.at(time_us, partial(self._happen, found, present))
        for job in self.jobs:
            job.pods = [PodLife(job, member, member.pod) for member in job.plan.members]
            job.counts[Stage.ABSENT] = len(job.pods)
            self.agenda.at(job.plan.arrives_us, partial(self._arrive, job))
        self.fleet.plan_failures(workload)

    def _happen(self, found: AnyObject, present: bool) -> None:
        """What the scheduler has no say in."""
        if isinstance(found, Node):
            self.fleet.set_node(found, present)
        else:
            (self._put if present else self._delete)(found)

    def _report_node(self, node: Node, present: bool) -> None:
        (self._put if present else self._delete)(node)
        self.meter.set_node(node, present)
        if not (present and node.ready):
            self._lose_pods_on(node.name)

    def _put(self, found: AnyObject) -> None:
        self.changes.append(Put(source=SOURCE, object=found))

    def _delete(self, found: AnyObject) -> None:
        self.changes.append(Delete(source=SOURCE, kind=found.kind, key=found.key))

    def _later(self, life: PodLife, span_us: int, step: Callable[[PodLife], None]) -> None:
        turn = life.turn
        self.agenda.after(span_us, lambda: step(life) if life.turn == turn else None)

    def _gpus(self, life: PodLife) -> int:
        return life.pod.requests.get(self._gpu, 0)

    # Jobs

    def _arrive(self, job: JobLife) -> None:
        job.arrived_us = self.agenda.now_us
        if group := job.plan.group:
            self._put(replace(group, uid="", created_us=self._start_us + job.plan.arrives_us))
            self._by_key[group.key] = job
        for life in job.pods:
            if life.plan.after_us:
                self.agenda.after(life.plan.after_us, partial(self._admit, life))
            else:
                self._admit(life)

    def _admit(self, life: PodLife) -> None:
        self.last_advance_us = self.agenda.now_us
        self._pods[life.pod.key] = life
        self._add_demand(life, 1)
        node = life.plan.pod.node
        self._create(life, report=not node)
        if node:
            self._place(life, node)
            self._start(life)

    def _count_demand(self, job: JobLife, step: int) -> None:
        for life in job.pods:
            if life.stage not in (Stage.ABSENT, Stage.DONE):
                self._add_demand(life, step)

    def _add_demand(self, life: PodLife, step: int) -> None:
        if not life.job.hopeless:
            self.meter.wanted[life.job.queue] += step * life.pod.requests.get(self.meter.shared, 0)

    def _review(self, job: JobLife) -> None:
        waits = job.counts[Stage.PENDING] and not job.hopeless
        (self.meter.waiting.add if waits else self.meter.waiting.discard)(job.number)
        if job.started_us is None and job.is_placed:
            job.started_us = self.agenda.now_us

    def _end(self, job: JobLife) -> None:
        job.finished_us = self.agenda.now_us
        self.jobs_left -= 1
        for life in job.pods:
            self._delete(self._pods.pop(life.pod.key).pod)
        if job.plan.group:
            self._delete(job.plan.group)

    # Pods

    def _create(self, life: PodLife, report: bool = True) -> None:
        self._uids += 1
        pod = life.plan.pod
        estimate_us = pod.run_time_us and max(pod.run_time_us - life.saved_us, SECOND_US)
        uid, created_us = f"sim-{self._uids:08}", self._start_us + self.agenda.now_us
        life.pod = replace(
            pod, uid=uid, created_us=created_us, node="", scheduler=self._scheduler, run_time_us=estimate_us
        )
        if not pod.group:
            self._by_key[f"{pod.namespace}/podgroup-{uid}"] = life.job
        life.enter(Stage.PENDING)
        self._review(life.job)
        if report:
            self._put(life.pod)

    def _place(self, life: PodLife, node: str) -> None:
        life.pod = replace(life.pod, node=node)
        life.enter(Stage.STARTING)
        self._on_node[node][life] = None
        self.meter.hold(node, life.job.queue, life.pod.requests, 1)
        self._review(life.job)

    def _vacate(self, life: PodLife) -> None:
        del self._on_node[life.pod.node][life]
        self.meter.hold(life.pod.node, life.job.queue, life.pod.requests, -1)

    def _start(self, life: PodLife) -> None:
        was_up = life.job.is_up
        life.pod = replace(life.pod, phase="Running", started_us=self._start_us + self.agenda.now_us)
        life.enter(Stage.RUNNING)
        self._put(life.pod)
        for worker in [life] if was_up else life.job.pods if life.job.is_up else []:
            if worker.stage is Stage.RUNNING:
                worker.working_since_us = self.agenda.now_us
                self._later(worker, worker.plan.run_us - worker.saved_us, self._finish)

    def _finish(self, life: PodLife) -> None:
        self.last_advance_us = self.agenda.now_us
        self.useful_gpu_us += self._gpus(life) * (life.plan.run_us - life.saved_us)
        life.pod, life.working_since_us = replace(life.pod, phase="Succeeded"), None
        life.enter(Stage.DONE)
        self._add_demand(life, -1)
        self._vacate(life)
        self._put(life.pod)
        if life.job.counts[Stage.DONE] == len(life.job.pods):
            self._end(life.job)

    def _evict(self, life: PodLife, evict: Evict) -> None:
        self.evictions[evict.cause] += 1
        self._interrupt(life, Loss.EVICTION)
        life.pod = replace(life.pod, terminating=True)
        self._put(life.pod)
        self._later(life, self._conditions.stop_delay_us, self._come_back)

    def _interrupt(self, life: PodLife, loss: Loss) -> None:
        was_up = life.job.is_up
        life.enter(Stage.STOPPING)
        for worker in life.job.pods if was_up and not life.job.is_up else [life]:
            if worker.working_since_us is not None:
                done_us, every_us = self.agenda.now_us - worker.working_since_us, self._conditions.save_every_us
                done_us = min(done_us, worker.plan.run_us - worker.saved_us)
                kept_us = done_us - done_us % every_us if every_us else 0
                self.useful_gpu_us += self._gpus(worker) * kept_us
                self.lost_gpu_us[loss] += self._gpus(worker) * (done_us - kept_us)
                worker.saved_us, worker.working_since_us, worker.turn = worker.saved_us + kept_us, None, worker.turn + 1

    def _come_back(self, life: PodLife) -> None:
        self._vacate(life)
        self._delete(life.pod)
        self._create(life)

    def _lose_pods_on(self, node: str) -> None:
        for life in list(self._on_node[node]):
            self._interrupt(life, Loss.FAILURE)
            self._come_back(life)
