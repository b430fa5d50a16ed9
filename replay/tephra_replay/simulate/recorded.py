"""The workload of a recorded history: who arrived when, and how long each ran once it was bound.

The pod that a controller made after an eviction or a lost node is no new demand, since the simulator makes its own.
So a member's run time is that of its last replacement. The same goes for all the pods of a job that restarts whole.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import median_low

from msgspec.structs import replace

from tephra_daemon.cache.jobs import ImpliedGroup
from tephra_daemon.cache.storage import StorageObject
from tephra_daemon.engine import Engine
from tephra_events.errors import InputError
from tephra_events.folding.objects import is_ours, job_key
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.objects import AnyObject, Node, Numatopology, Pod, PodGroup
from tephra_events.model.times import HOUR_US
from tephra_events.text import counted
from tephra_replay.points import HistoryPoint
from tephra_replay.seeker import HistorySeeker, close_as_recorded
from tephra_replay.simulate.claims import DeviceObject, RecordedDevices
from tephra_replay.simulate.limits import MOST_PODS, check_size
from tephra_replay.simulate.workload import Event, Job, Member, Workload
from tephra_replay.timeline import fold

_RESTART_WITHIN_US = HOUR_US
"""A PodGroup that comes back later than this is another job of the same name."""


@dataclass(eq=False)
class _Replica:
    """One member of a job."""

    pod: Pod
    arrived_us: int
    job: "_Job"
    uid: str
    started_us: int | None = None
    seen_running: bool = False
    ended_us: int | None = None
    interrupted: bool = False


@dataclass(eq=False)
class _Job:
    group: PodGroup | None
    replicas: list[_Replica] = field(default_factory=list)
    up: int = 0
    lost_essentials: set[_Replica] = field(default_factory=set)
    """Interrupted, and not yet replaced. While there are any, the job is restarting."""
    deleted_us: int | None = None
    """When its PodGroup was deleted for a restart."""


def recorded_workload(seeker: HistorySeeker, since: HistoryPoint, until: HistoryPoint) -> Workload:
    span = seeker.span(since, until)
    engine, since_us = seeker.engine_after(span.first - 1), seeker.absolute(since).time_us
    # Between two sessions nothing changes, so the state after the earlier one is that at any time up to the later.
    is_between = since_us is not None and 0 < engine.position.time_us <= since_us
    start_us = since_us if since_us and is_between else next(seeker.sessions(span)).closed.time_us
    builder = _WorkloadBuilder(engine, start_us)
    for stored in list(engine.store):
        builder.note(None, stored.object)
    for unsettled in engine.checkpoint().unsettled:
        builder.note_decision(unsettled)
    for session in seeker.play(span, "reading the history"):
        builder.now_us = session.closed.time_us - builder.start_us
        # After all of them, since a pod may come before its group, and its loss before its node's.
        events = [event for entry in session.changes for event in fold(engine, entry)]
        for event in events:
            if event.old or event.new:
                builder.note(event.old, event.new)
            elif isinstance(event.settles, Evict):
                builder.undo_eviction(event.settles)
        for decision in close_as_recorded(engine, session):
            builder.note_decision(decision)
    return builder.workload()


class _WorkloadBuilder:
    def __init__(self, engine: Engine, start_us: int) -> None:
        self.start_us, self.now_us, self._engine = start_us, 0, engine
        self._jobs: list[_Job] = []
        self._open_jobs: dict[str, _Job] = {}
        self._replicas: dict[str, _Replica] = {}
        """The replicas, by the uid of their current pod."""
        self._vacant: defaultdict[tuple[str, str, str], list[_Replica]] = defaultdict(list)
        self._others: set[str] = set()
        self._events: list[Event] = []
        self._counts: Counter[str] = Counter()
        self._devices = RecordedDevices()

    def note(self, old: AnyObject | None, new: AnyObject | None) -> None:
        found = new or old
        if isinstance(found, Pod):
            self._note_pod(self._devices.as_simulated(found, self._engine.cluster), new is not None, is_new=old is None)
        elif isinstance(found, PodGroup):
            self._note_group(found, new is not None)
        elif isinstance(found, DeviceObject):
            if lasting := self._devices.change(found, new is not None):
                self._events.append(Event(self.now_us, lasting))
        elif found and not isinstance(found, StorageObject):
            self._events.append(Event(self.now_us, found, new is not None))

    def note_decision(self, decision: object) -> None:
        if isinstance(decision, Bind | Evict) and (replica := self._replicas.get(decision.pod_uid)):
            if isinstance(decision, Bind):
                replica.started_us = self.now_us  # it stands if nothing ever reports the pod as running
            else:
                self._interrupt(replica)

    def undo_eviction(self, refused: Evict) -> None:
        replica = self._replicas.get(refused.pod_uid)
        if replica and replica in (vacant := self._vacant[_replacement_key(replica.pod)]):
            vacant.remove(replica)
            replica.interrupted, replica.ended_us = False, None
            replica.job.up += replica.seen_running
            replica.job.lost_essentials.discard(replica)

    def workload(self) -> Workload:
        jobs = [job for job in self._jobs if job.replicas]
        if not jobs:
            raise InputError("the history has no pods that are waiting or running under Tephra")
        check_size(sum(len(job.replicas) for job in jobs), MOST_PODS, "pods")
        known = [run_us for job in jobs for replica in job.replicas if (run_us := self._run_us(replica))]
        usual_us = median_low(known) if known else HOUR_US
        planned = [self._planned(job, usual_us) for job in jobs if job.group or not job.replicas[0].pod.group]
        self._counts["orphans"] = len(jobs) - len(planned)
        if not planned:
            raise InputError("the history has no job whose PodGroup exists")
        events = [event for event in self._events if self._devices.is_needed(event.object)]
        first = {(e.object.kind, e.object.key): e for e in events if not e.time_us}
        there = [event.object for event in first.values() if event.present]
        return Workload(
            nodes=[found for found in there if isinstance(found, Node)],
            jobs=planned,
            objects=[found for found in there if not isinstance(found, Node)],
            events=[event for event in events if event.time_us],
            notes=self._notes(),
            start_us=self.start_us,
            config=self._engine.config,
        )

    def _job_named(self, key: str) -> _Job:
        job = self._open_jobs.get(key)
        if job is None or (job.deleted_us is not None and self.now_us - job.deleted_us > _RESTART_WITHIN_US):
            job = self._open_jobs[key] = _Job(None)
            self._jobs.append(job)
        return job

    def _note_group(self, group: PodGroup, present: bool) -> None:
        if present:
            job = self._job_named(group.key)
            job.group, job.deleted_us = group, None
        elif (known := self._open_jobs.get(group.key)) and known.lost_essentials:
            known.deleted_us = self.now_us
        else:
            self._open_jobs.pop(group.key, None)

    def _note_pod(self, pod: Pod, present: bool, is_new: bool) -> None:
        ended = not present or pod.phase in ("Succeeded", "Failed")
        if not is_ours(pod, self._engine.cluster.settings.scheduler_names):
            self._note_foreign(pod, bool(pod.node) and not ended)
            return
        if pod.group_terms and not pod.group:
            pod = self._in_implied_group(pod)
        if is_new and not (ended or pod.terminating):
            self._replicas[pod.uid] = self._replica_for(pod)
        replica = self._replicas.get(pod.uid)
        if replica is None:
            return
        if replica.ended_us is not None:
            if not (present or replica.interrupted) and replica.job.lost_essentials:
                self._vacate(replica)  # a restart runs the pods that had ended again
        elif ended or pod.terminating:
            self._end(replica, pod)
        elif pod.node and pod.phase == "Running" and not replica.seen_running:
            self._start(replica)

    def _in_implied_group(self, pod: Pod) -> Pod:
        """The pods that share an implied group are simulated as one job, with that as its PodGroup."""
        group = ImpliedGroup.of(pod).as_pod_group()
        job = self._job_named(group.key)
        job.group = job.group or group
        return replace(pod, group=group.name, group_terms=None)

    def _end(self, replica: _Replica, pod: Pod) -> None:
        node = self._engine.cluster.nodes.get(pod.node)
        node_lost = pod.node and not (node and node.spec and node.spec.ready and not node.spec.cordoned)
        if pod.phase != "Succeeded" and (node_lost or pod.preempted or replica.job.lost_essentials):
            self._interrupt(replica)
        else:
            replica.ended_us = self.now_us

    def _note_foreign(self, pod: Pod, occupies_node: bool) -> None:
        if occupies_node != (pod.uid in self._others):
            (self._others.add if occupies_node else self._others.remove)(pod.uid)
            self._events.append(Event(self.now_us, replace(pod, scheduler="another", claims=()), occupies_node))
            self._counts["foreign"] += occupies_node

    def _replica_for(self, pod: Pod) -> _Replica:
        vacant = self._vacant[_replacement_key(pod)]
        job = self._job_named(job_key(pod)) if pod.group else _Job(None)
        if candidates := [replica for replica in vacant if not pod.group or replica.job is job]:
            replica = next((other for other in candidates if other.pod.name == pod.name), candidates[0])
            vacant.remove(replica)
            replica.job.lost_essentials.discard(replica)
            self._replicas.pop(replica.uid, None)
            replica.uid, replica.started_us, replica.ended_us = pod.uid, None, None
            replica.seen_running = replica.interrupted = False
            replica.pod = replace(replica.pod, node="", devices=()) if not self.now_us else replica.pod
            return replica
        if not pod.group:
            self._jobs.append(job)
        job.replicas.append(_Replica(self._as_it_arrives(pod), self.now_us, job, pod.uid))
        job.replicas[-1].started_us = self.now_us if pod.node else None
        return job.replicas[-1]

    def _as_it_arrives(self, pod: Pod) -> Pod:
        """Only a pod that is there from the start keeps its node and devices, which its Bind alone may have named."""
        if self.now_us or not pod.node:
            return replace(pod, node="", devices=())
        task = self._engine.cluster.tasks.get(pod.key)
        return replace(pod, devices=pod.devices or (task.devices if task else ()))

    def _start(self, replica: _Replica) -> None:
        """A gang's work begins when it is whole."""
        replica.started_us, replica.seen_running, job = self.now_us, True, replica.job
        job.up += 1
        if job.group and job.up == job.group.min_member:
            for other in job.replicas:
                if other.seen_running and other.ended_us is None:
                    other.started_us = self.now_us

    def _interrupt(self, replica: _Replica) -> None:
        if replica.ended_us is None:
            replica.ended_us = self.now_us
            self._vacate(replica)
            if replica.pod.essential:
                replica.job.lost_essentials.add(replica)

    def _vacate(self, replica: _Replica) -> None:
        replica.interrupted = True
        replica.job.up -= replica.seen_running
        self._vacant[_replacement_key(replica.pod)].append(replica)

    def _run_us(self, replica: _Replica) -> int:
        ended_us = self.now_us if replica.ended_us is None else replica.ended_us
        if replica.started_us is None:
            return 0
        # A pod that was seen to end at once has a run time, which 0 would deny.
        return max(ended_us - replica.started_us, int(replica.seen_running and replica.ended_us is not None))

    def _planned(self, job: _Job, usual_us: int) -> Job:
        arrives_us = min(replica.arrived_us for replica in job.replicas)
        members, names = [], Counter[str]()
        for replica in job.replicas:
            run_us, pod = self._run_us(replica), replica.pod
            self._counts["unknown"] += not run_us
            self._counts["cut"] += bool(run_us) and (replica.interrupted or replica.ended_us is None)
            self._counts["volumes"] += bool(pod.claims or pod.gates)
            self._counts["claims"] += bool(pod.resource_claims)
            self._counts["numa"] += bool(pod.pinned_cpus) and bool(self._engine.cluster.objects(Numatopology))
            names[pod.name] += 1
            name = pod.name if names[pod.name] == 1 else f"{pod.name}.{names[pod.name]}"
            members.append(Member(_as_submitted(pod, name), run_us or usual_us, replica.arrived_us - arrives_us))
        members.sort(key=lambda member: not member.pod.node)
        self._counts["essential"] += sum(member.pod.essential for member in members)
        group = job.group and replace(job.group, phase="Running" if members[0].pod.node else "Pending")
        return Job(group, members, arrives_us)

    def _notes(self) -> list[str]:
        texts = {
            "cut": "the history does not show the end of {}, so each runs only for as long as the history shows",
            "unknown": "the history shows no run time for {}, so each gets the median run time (1h if none is known)",
            "volumes": "the volume claims and scheduling gates of {} are not simulated",
            "claims": "the ResourceClaims of {} are allocated again, and their devices do not count in the GPU figures",
            "numa": "the CPUs of {} are pinned as Tephra chooses; the CPU use that Numatopologies reported is ignored",
            "essential": "the history has no retry limits, so --max-retry applies to {} whose loss restarts a job",
            "foreign": "the recorded placement is kept for {} of other schedulers, even if Tephra's pods use that node",
        }
        notes = [text.format(counted(self._counts[key], "pod")) for key, text in texts.items() if self._counts[key]]
        if orphans := self._counts["orphans"]:
            notes.append(f"the simulation leaves out {counted(orphans, 'job')} whose PodGroup is not in the history")
        return notes


def _as_submitted(pod: Pod, name: str) -> Pod:
    pod = replace(pod, name=name, phase="Pending", nominated_node="", started_us=None, checkpointed_us=None)
    return replace(pod, claims=(), ephemeral_claims=(), gates=())


def _replacement_key(pod: Pod) -> tuple[str, str, str]:
    """The pods that can take each other's place."""
    return pod.namespace, pod.group or pod.owner or pod.name, pod.role
