"""The workload of a recorded history: who arrived when, and how long each ran once it had its place.

The pod that a controller made after an eviction or a lost node is no new demand, since the simulator makes its own.
So a member's run time is that of the last pod in its place.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import median_low

from msgspec.structs import replace

from tephra_daemon.cache.storage import StorageObject
from tephra_daemon.engine import Engine
from tephra_events.errors import InputError
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.objects import AnyObject, Node, Pod, PodGroup
from tephra_events.model.times import HOUR_US
from tephra_events.text import counted
from tephra_replay.moments import Moment
from tephra_replay.seeker import HistorySeeker, close_as_recorded
from tephra_replay.simulate.workload import MOST_PODS, Event, Job, Member, Workload, check_size
from tephra_replay.timeline import fold


@dataclass(eq=False)
class _Place:
    """One member of a job."""

    pod: Pod
    arrived_us: int
    job: "_Job"
    uid: str
    started_us: int | None = None
    seen_running: bool = False
    ended_us: int | None = None
    cut_short: bool = False


@dataclass(eq=False)
class _Job:
    group: PodGroup | None
    places: list[_Place] = field(default_factory=list)
    up: int = 0


def recorded_workload(seeker: HistorySeeker, since: Moment, until: Moment) -> Workload:
    span = seeker.span(since, until)
    engine, since_us = seeker.engine_after(span.first - 1), seeker.absolute(since).time_us
    # Between two sessions nothing changes, so the state after the earlier one is that at any time up to the later.
    is_between = since_us is not None and 0 < engine.position.time_us <= since_us
    reading = _Reading(engine, since_us if since_us and is_between else next(seeker.sessions(span)).closed.time_us)
    for stored in list(engine.store):
        reading.note(None, stored.object)
    for unsettled in engine.checkpoint().unsettled:
        reading.note_decision(unsettled)
    for session in seeker.play(span, "reading the history"):
        reading.now_us = session.closed.time_us - reading.start_us
        # After all of them, since a pod may come before its group, and its loss before its node's.
        happenings = [happening for entry in session.changes for happening in fold(engine, entry)]
        for happening in happenings:
            if happening.old or happening.new:
                reading.note(happening.old, happening.new)
            elif isinstance(happening.settles, Evict):
                reading.spare(happening.settles)
        for decision in close_as_recorded(engine, session):
            reading.note_decision(decision)
    return reading.workload()


class _Reading:
    def __init__(self, engine: Engine, start_us: int) -> None:
        self.start_us, self.now_us, self._engine = start_us, 0, engine
        self._jobs: list[_Job] = []
        self._open_jobs: dict[str, _Job] = {}
        self._places: dict[str, _Place] = {}
        """By the uid of the pod that holds each now."""
        self._vacant: defaultdict[tuple[str, str, str], list[_Place]] = defaultdict(list)
        self._others: set[str] = set()
        self._events: list[Event] = []
        self._counts: Counter[str] = Counter()

    def note(self, old: AnyObject | None, new: AnyObject | None) -> None:
        found = new or old
        if isinstance(found, Pod):
            self._note_pod(found, new is not None, is_new=old is None)
        elif isinstance(found, PodGroup):
            if new is None:
                self._open_jobs.pop(found.key, None)
            else:
                self._job_named(found.key).group = found
        elif found and not isinstance(found, StorageObject):
            self._events.append(Event(self.now_us, found, new is not None))

    def note_decision(self, decision: object) -> None:
        if isinstance(decision, Bind | Evict) and (place := self._places.get(decision.pod_uid)):
            if isinstance(decision, Bind):
                place.started_us = self.now_us  # it stands if nothing ever reports the pod as running
            else:
                self._cut_short(place)

    def spare(self, refused: Evict) -> None:
        if (place := self._places.get(refused.pod_uid)) and place in (vacant := self._vacant[_family(place.pod)]):
            vacant.remove(place)
            place.cut_short, place.ended_us = False, None
            place.job.up += place.seen_running

    def workload(self) -> Workload:
        jobs = [job for job in self._jobs if job.places]
        if not jobs:
            raise InputError("the history has no pods of Tephra's that wait or run")
        check_size(sum(len(job.places) for job in jobs), MOST_PODS, "pods")
        known = [run_us for job in jobs for place in job.places if (run_us := self._run_us(place))]
        usual_us = median_low(known) if known else HOUR_US
        planned = [self._planned(job, usual_us) for job in jobs if job.group or not job.places[0].pod.group]
        self._counts["orphans"] = len(jobs) - len(planned)
        if not planned:
            raise InputError("the history has no job whose PodGroup exists")
        first = {(e.object.kind, e.object.key): e for e in self._events if not e.time_us}
        there = [event.object for event in first.values() if event.present]
        return Workload(
            nodes=[found for found in there if isinstance(found, Node)],
            jobs=planned,
            objects=[found for found in there if not isinstance(found, Node)],
            events=[event for event in self._events if event.time_us],
            notes=self._notes(),
            start_us=self.start_us,
            config=self._engine.config,
        )

    def _job_named(self, key: str) -> _Job:
        if key not in self._open_jobs:
            self._jobs.append(self._open_jobs.setdefault(key, _Job(None)))
        return self._open_jobs[key]

    def _note_pod(self, pod: Pod, present: bool, is_new: bool) -> None:
        ended = not present or pod.phase in ("Succeeded", "Failed")
        names = self._engine.cluster.settings.scheduler_names
        if not (pod.scheduler in names if pod.scheduler else pod.group):
            self._note_foreign(pod, bool(pod.node) and not ended)
            return
        if is_new and not (ended or pod.terminating):
            self._places[pod.uid] = self._place_for(pod)
        place = self._places.get(pod.uid)
        if place is None or place.ended_us is not None:
            return
        if ended or pod.terminating:
            node = self._engine.cluster.nodes.get(pod.node)
            node_lost = pod.node and not (node and node.spec and node.spec.ready and not node.spec.cordoned)
            if pod.phase != "Succeeded" and (node_lost or pod.preempted):
                self._cut_short(place)
            else:
                place.ended_us = self.now_us
        elif pod.node and pod.phase == "Running" and not place.seen_running:
            self._start(place)

    def _note_foreign(self, pod: Pod, holds_room: bool) -> None:
        if holds_room != (pod.uid in self._others):
            (self._others.add if holds_room else self._others.remove)(pod.uid)
            self._events.append(Event(self.now_us, replace(pod, scheduler="another", claims=()), holds_room))
            self._counts["foreign"] += holds_room

    def _place_for(self, pod: Pod) -> _Place:
        vacant = [p for p in self._vacant[_family(pod)] if not pod.group or p.job is self._open_jobs.get(_job_key(pod))]
        if vacant:
            place = next((other for other in vacant if other.pod.name == pod.name), vacant[0])
            self._vacant[_family(pod)].remove(place)
            self._places.pop(place.uid, None)
            place.uid, place.started_us, place.ended_us = pod.uid, None, None
            place.seen_running = place.cut_short = False
            place.pod = replace(place.pod, node="") if not self.now_us else place.pod
            return place
        job = self._job_named(_job_key(pod)) if pod.group else _Job(None)
        if not pod.group:
            self._jobs.append(job)
        job.places.append(_Place(replace(pod, node=pod.node if not self.now_us else ""), self.now_us, job, pod.uid))
        job.places[-1].started_us = self.now_us if pod.node else None
        return job.places[-1]

    def _start(self, place: _Place) -> None:
        """A gang's work begins when it is whole."""
        place.started_us, place.seen_running, job = self.now_us, True, place.job
        job.up += 1
        if job.group and job.up == job.group.min_member:
            for other in job.places:
                if other.seen_running and other.ended_us is None:
                    other.started_us = self.now_us

    def _cut_short(self, place: _Place) -> None:
        if place.ended_us is None:
            place.cut_short, place.ended_us = True, self.now_us
            place.job.up -= place.seen_running
            self._vacant[_family(place.pod)].append(place)

    def _run_us(self, place: _Place) -> int:
        ended_us = self.now_us if place.ended_us is None else place.ended_us
        if place.started_us is None:
            return 0
        # A pod that was seen to end at once has a run time, which 0 would deny.
        return max(ended_us - place.started_us, int(place.seen_running and place.ended_us is not None))

    def _planned(self, job: _Job, usual_us: int) -> Job:
        arrives_us = min(place.arrived_us for place in job.places)
        members, names = [], Counter[str]()
        for place in job.places:
            run_us, pod = self._run_us(place), place.pod
            self._counts["unknown"] += not run_us
            self._counts["cut"] += bool(run_us) and (place.cut_short or place.ended_us is None)
            self._counts["volumes"] += bool(pod.claims or pod.gates)
            names[pod.name] += 1
            name = pod.name if names[pod.name] == 1 else f"{pod.name}.{names[pod.name]}"
            pod = replace(pod, name=name, phase="Pending", nominated_node="", claims=(), gates=(), started_us=None)
            members.append(Member(pod, run_us or usual_us, place.arrived_us - arrives_us))
        members.sort(key=lambda member: not member.pod.node)
        group = job.group
        return Job(group and replace(group, phase="Running" if members[0].pod.node else "Pending"), members, arrives_us)

    def _notes(self) -> list[str]:
        texts = {
            "cut": "the history does not show the end of {}, so each runs only as long as it was seen to",
            "unknown": "the history shows no run time for {}, so each gets the median of the others, or else an hour",
            "volumes": "volume claims and scheduling gates are left out, for {}",
            "foreign": "other schedulers' pods take room as recorded, wherever Tephra's now are: {}",
        }
        notes = [text.format(counted(self._counts[key], "pod")) for key, text in texts.items() if self._counts[key]]
        orphans = self._counts["orphans"]
        return notes + [f"left out, since no PodGroup was ever seen: {counted(orphans, 'job')}"] * bool(orphans)


def _job_key(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.group}"


def _family(pod: Pod) -> tuple[str, str, str]:
    """The pods that can take each other's place."""
    return pod.namespace, pod.group or pod.owner or pod.name, pod.role
