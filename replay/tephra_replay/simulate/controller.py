"""The job controller: it makes PodGroups and pods, replaces those that are lost, and ends jobs.

A pod that is gone comes back as a new one. If it was essential, the job restarts as under Volcano's RestartJob: its
PodGroup and its other pods are deleted, and when the last is gone all are made again, with the same names.
"""

from functools import partial

from msgspec.structs import replace

from tephra_events.manifests.essential import is_on_last_retry
from tephra_events.model.decisions import JobStatus
from tephra_events.model.objects import PodGroup, implied_group_name
from tephra_events.model.quantity import CPU
from tephra_events.model.reasons import Reason
from tephra_replay.simulate.clock import VirtualClock
from tephra_replay.simulate.jobs import JobStage, Replica, SimulatedJob, Stage
from tephra_replay.simulate.kubelets import Kubelets, Report
from tephra_replay.simulate.usage import UsageRecorder


class JobController:
    """The owner of all jobs. It also keeps `usage` up to date on who waits, and for how much."""

    def __init__(
        self,
        clock: VirtualClock,
        start_us: int,
        scheduler: str,
        usage: UsageRecorder,
        kubelets: Kubelets,
        report: Report,
    ) -> None:
        self._clock, self._start_us, self._scheduler = clock, start_us, scheduler
        self._usage, self._kubelets, self._report = usage, kubelets, report
        self.jobs_ended = self.last_progress_us = self._uids = 0
        self.replicas: dict[str, Replica] = {}
        """The replicas, by the key of their pods."""
        self._by_key: dict[str, SimulatedJob] = {}

    def submit(self, job: SimulatedJob) -> None:
        job.arrived_us = self._clock.now_us
        self._activate(job, job.spec.group, job.spec.arrives_us)
        for replica in job.pods:
            if replica.spec.after_us:
                self._clock.after(replica.spec.after_us, partial(self._add, replica))
            else:
                self._add(replica)

    def note_status(self, status: JobStatus) -> None:
        if job := self._by_key.get(status.job):
            job.never_fits, job.admitted = status.reason == Reason.NEVER_FITS, status.phase != "Pending"
            self._reconcile(job)

    def note_exit(self, replica: Replica) -> None:
        job = replica.job
        if replica.stage is Stage.DONE:
            self._note_done(replica)
        elif job.stage is JobStage.DOOMED and replica.pod.essential:
            self._restart(job)
        elif job.stage is JobStage.RESTARTING:
            self._resume_if_empty(job)
        elif self._lacks_pod(replica):
            self._create(replica)
        self.update_waiting(job)

    def update_waiting(self, job: SimulatedJob) -> None:
        awaits_pods = job.awaits_admission and job.counts[Stage.ABSENT]
        waits = (job.counts[Stage.PENDING] or awaits_pods) and not job.never_fits
        (self._usage.waiting.add if waits else self._usage.waiting.discard)(job.number)
        if job.started_us is None and job.is_placed:
            job.started_us = self._clock.now_us

    # Jobs

    def _activate(self, job: SimulatedJob, group: PodGroup | None, created_us: int) -> None:
        job.stage, job.admitted = JobStage.ACTIVE, not group or group.phase != "Pending"
        if group:
            self._report(replace(group, uid="", created_us=self._start_us + created_us))
            self._by_key[group.key] = job

    def _reconcile(self, job: SimulatedJob) -> None:
        for replica in job.pods:
            self._update_demand(replica)
            if self._lacks_pod(replica):
                self._create(replica)
        self.update_waiting(job)

    def _restart(self, job: SimulatedJob) -> None:
        job.restarts += 1
        self._kubelets.work.restart(job)
        if job.restarts >= job.max_retry:
            self._kubelets.work.abandon(job)
            self._end(job, JobStage.FAILED)
        else:
            self._delete_all(job, JobStage.RESTARTING)
            self._resume_if_empty(job)

    def _resume_if_empty(self, job: SimulatedJob) -> None:
        if job.counts[Stage.ABSENT] == len(job.pods):
            self._activate(job, job.spec.group and replace(job.spec.group, phase="Pending"), self._clock.now_us)
            self._reconcile(job)

    def _end(self, job: SimulatedJob, stage: JobStage) -> None:
        self.jobs_ended, self.last_progress_us = self.jobs_ended + 1, self._clock.now_us
        self._delete_all(job, stage)

    def _delete_all(self, job: SimulatedJob, stage: JobStage) -> None:
        """Pods that are on a node take their time to stop."""
        job.stage = stage
        for replica in job.pods:
            if replica.stage in (Stage.STARTING, Stage.RUNNING):
                self._kubelets.terminate(replica, job.restart_cause)
            elif replica.stage in (Stage.PENDING, Stage.DONE):
                replica.enter(Stage.ABSENT)
                self._report(replica.pod, present=False)
            self._update_demand(replica)
        if job.spec.group:
            self._report(job.spec.group, present=False)

    # Pods

    def _add(self, replica: Replica) -> None:
        self.last_progress_us, replica.is_due = self._clock.now_us, True
        self.replicas[replica.pod.key] = replica
        self._update_demand(replica)
        if self._lacks_pod(replica):
            node = replica.spec.pod.node
            self._create(replica, report=not node)
            if node:
                self._kubelets.adopt(replica, node)
        self.update_waiting(replica.job)

    def _lacks_pod(self, replica: Replica) -> bool:
        makes_pods = replica.job.stage is JobStage.ACTIVE and not replica.job.awaits_admission
        return makes_pods and replica.is_due and replica.stage is Stage.ABSENT

    def _create(self, replica: Replica, report: bool = True) -> None:
        self._uids += 1
        replica.pod = pod = replace(
            replica.spec.pod,
            uid=f"sim-{self._uids:08}",
            created_us=self._start_us + self._clock.now_us,
            node="",
            devices=(),
            scheduler=self._scheduler,
            run_time_us=self._kubelets.work.estimate_us(replica),
            last_retry=replica.spec.pod.essential and is_on_last_retry(replica.job.restarts, replica.job.max_retry),
        )
        if not pod.group:
            self._by_key[f"{pod.namespace}/{implied_group_name(pod.uid)}"] = replica.job
        replica.enter(Stage.PENDING)
        if report:
            self._report(pod)

    def _note_done(self, replica: Replica) -> None:
        job, self.last_progress_us = replica.job, self._clock.now_us
        self._update_demand(replica)
        if job.counts[Stage.DONE] == len(job.pods) or self._kubelets.work.is_used_up(job):
            job.finished_us = self._clock.now_us
            self._end(job, JobStage.FINISHED)

    def _update_demand(self, replica: Replica) -> None:
        """Update the queue's demand. A pod that awaits admission or is being replaced still counts."""
        job = replica.job
        wanted = replica.is_due and not (replica.stage is Stage.DONE or job.has_ended or job.never_fits)
        amount = replica.gpus if self._usage.by_gpus else replica.pod.requests.get(CPU, 0)
        self._usage.wanted[job.queue] += (wanted - replica.is_wanted) * amount
        replica.is_wanted = wanted
