"""The waiting jobs in classes of like jobs, which stand or fall together. Only jobs that change are filed again."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.starvation import Starvation
from tephra_daemon.cache.indexes import discard_from, set_member
from tephra_daemon.cache.jobs import waits
from tephra_daemon.cache.model import PENDING, Job
from tephra_daemon.scheduler.framework.deadlines import Deadlines
from tephra_daemon.scheduler.framework.templates import Standing, Template, template_key
from tephra_events.model.objects import JobPhase

Member = tuple[int, str, Job]
"""A job, after its creation time and name."""
Clock = Callable[[Job], int | None]
"""It gives the time, if any, from which a job is treated differently."""
Judge = Callable[[Template, Job], Standing]


_PLAIN = Standing()


class ClassState(NamedTuple):
    """What the log and the time say of a class's jobs."""

    phase: JobPhase
    reason: str | None
    tried: bool
    """Whether an action other than enqueue has written a Discard."""
    allocate_failed: bool
    passed: tuple[bool, ...]
    """For each clock, whether its time has come."""
    stalled: bool
    """Whether capacity was earmarked for them in vain."""
    namespace: str
    """Only while quotas have a say in their admission."""


class JobClass:
    """Waiting jobs of one template and state, oldest first."""

    def __init__(self, template: Template, state: ClassState, job: Job) -> None:
        self.template, self.state, self.queue = template, state, job.queue
        self.members: list[Member] = []

    @property
    def first(self) -> Job:
        return self.members[0][2]

    def jobs(self) -> Iterator[Job]:
        return (job for _, _, job in self.members)


class _Filed(Struct):
    job_class: JobClass
    member: Member
    edition: Hashable
    """While it stays the same, so does the job's template."""
    times_us: tuple[int | None, ...]


class JobClasses:
    """The index of all waiting jobs. It is a function of the state and the time, whenever it has caught up."""

    def __init__(
        self, cluster: Cluster, clocks: Sequence[Clock], traits: Callable[[Job], Hashable], *, run_times: bool
    ) -> None:
        self._traits = traits
        self._cluster, self._clocks, self._run_times = cluster, clocks, run_times
        self.all: dict[tuple[Template, ClassState], JobClass] = {}
        self.active: dict[JobClass, None] = {}
        """Those that are not parked. Only these are looked at in every session."""
        self.on_removal: Callable[[JobClass], None] = lambda _: None
        self.on_judged: Callable[[Iterable[JobClass]], object] = lambda _: None
        """It hears of classes whose reason may have changed with their standing."""
        self.excluding: dict[Template, dict[JobClass, None]] = {}
        """The templates with pods that take no share, and their classes."""
        self.deadlines = [Deadlines() for _ in clocks]
        self._no_times, self._none_passed = (None,) * len(clocks), (False,) * len(clocks)
        self._starvation = Starvation.of(cluster)
        self._filed: dict[Job, _Filed] = {}
        self._templates: dict[Hashable, Template] = {}
        self._classes_of: dict[Template, dict[JobClass, None]] = {}
        self._volatile: dict[Template, None] = {}
        self._unjudged: dict[Template, None] = {}
        self._seen: tuple[int | None, int | None] = None, None
        self._namespaces = dict(cluster.namespaces)
        self._now_us = 0
        self._judge: Judge | None = None

    def of(self, job: Job) -> JobClass | None:
        filed = self._filed.get(job)
        return filed.job_class if filed else None

    def standing(self, job: Job) -> Standing:
        filed = self._filed.get(job)
        return filed.job_class.template.standing if filed else _PLAIN

    def open(self, now_us: int, judge: Judge, *, judge_all: bool, nodes_changed: bool) -> None:
        """Call it as a session opens. Until the next, each new template is judged when it appears."""
        self._judge, changes = judge, self._cluster.node_changes
        self._unjudged |= dict.fromkeys(self._classes_of) if judge_all else self._volatile
        if nodes_changed:
            self._unjudged |= {template: None for template in self._classes_of if template.stands_until < changes}
        due = [job for deadlines in self.deadlines for job in deadlines.between(self._now_us, now_us)]
        self._now_us = now_us
        self.file_changes(due)
        self.catch_up()

    def catch_up(self) -> None:
        """Call it within a session, between statements."""
        if self._seen[0] != self._cluster.changed_jobs.version:
            self.file_changes()
        if self._unjudged and self._judge:
            unjudged, self._unjudged = self._unjudged, {}
            for template in unjudged:
                classes = self._classes_of[template]
                before, template.standing = template.standing, self._judge(template, next(iter(classes)).first)
                if before != _PLAIN or template.standing != _PLAIN or not template.shapes:
                    self.on_judged(classes)
                if template.standing.excluded:
                    self.excluding[template] = classes
                else:
                    self.excluding.pop(template, None)

    def file_changes(self, also: Iterable[Job] = ()) -> None:
        """As `catch_up`, but it judges nothing, so it needs no session."""
        cluster, (jobs_seen, sets_seen) = self._cluster, self._seen
        self._seen = cluster.changed_jobs.version, cluster.shapes.changed_pod_sets.version
        changed = cluster.changed_jobs.since(jobs_seen)
        if changed is None:
            changed = list(self._filed | cluster.waiting | cluster.touched)
        for job in self._with_other_memberships(sets_seen):
            if filed := self._filed.get(job):
                filed.edition = None
                changed.append(job)
        # A job that has gone comes before a new one of its name, both in the journal and in `_filed`.
        for job in (*changed, *also):
            self._file(job)

    def _with_other_memberships(self, sets_seen: int | None) -> Iterable[Job]:
        """A pod's kind includes the sets that hold it, among those that any pod's constraints name."""
        cluster = self._cluster
        sets = cluster.shapes.changed_pod_sets.since(sets_seen)
        if self._namespaces != cluster.namespaces:
            self._namespaces, sets = dict(cluster.namespaces), None if cluster.shapes.pod_sets else sets
        if sets is None or not self._filed:
            return list(self._filed)
        return {t.job: None for pods in sets for t in cluster.members(pods) if t.job and t.status is PENDING}

    def _file(self, job: Job) -> None:
        filed = self._filed.get(job)
        if not waits(job, job.phase):
            if filed:
                self._leave(self._filed.pop(job))
                self._set_times(job, filed.times_us, self._no_times)
            return
        edition, times_us = (job.edits, *job.counts), tuple([clock(job) for clock in self._clocks])
        template = filed.job_class.template if filed and filed.edition == edition else self._template_of(job)
        state, member = self._state_of(job, times_us), ((job.group and job.group.created_us) or 0, job.key, job)
        job_class = self.all.get((template, state)) or self._add_class(template, ClassState(*state), job)
        self._filed[job] = _Filed(job_class, member, edition, times_us)
        if not (filed and filed.job_class is job_class and filed.member == member):
            insort(job_class.members, member)
            if filed:
                self._leave(filed)
        if times_us != (old_us := filed.times_us if filed else self._no_times):
            self._set_times(job, old_us, times_us)

    def _state_of(self, job: Job, times_us: tuple[int | None, ...]) -> Any:
        """A ClassState, as a plain tuple, which is equal to it and quicker to make."""
        passed = self._none_passed
        if times_us != self._no_times:
            passed = tuple([time_us is not None and time_us <= self._now_us for time_us in times_us])
        voted_on = job.phase == "Pending" and job.group and job.group.min_resources is not None
        stalled = self._run_times and bool(self._starvation[job].stalled_nodes)
        tried, namespace = (
            len(job.discards) > ("enqueue" in job.discards),
            job.key.partition("/")[0] if voted_on else "",
        )
        return job.phase, job.reason, tried, "allocate" in job.discards, passed, stalled, namespace

    def _template_of(self, job: Job) -> Template:
        key = template_key(self._cluster, job, run_times=self._run_times), self._traits(job)
        template = self._templates.get(key)
        if template is None:
            template = self._templates[key] = Template(key, job)
            self._unjudged[template] = None
            set_member(self._volatile, template, template.is_volatile)
        return template

    def _add_class(self, template: Template, state: ClassState, job: Job) -> JobClass:
        job_class = self.all[template, state] = JobClass(template, state, job)
        self.active[job_class] = self._classes_of.setdefault(template, {})[job_class] = None
        return job_class

    def _leave(self, filed: _Filed) -> None:
        job_class, template = filed.job_class, filed.job_class.template
        del job_class.members[bisect_left(job_class.members, filed.member)]
        if job_class.members:
            return
        del self.all[template, job_class.state]
        self.on_removal(job_class)
        self.active.pop(job_class, None)
        discard_from(self._classes_of, template, job_class)
        if template not in self._classes_of:
            del self._templates[template.key]
            for index_of_templates in (self._volatile, self._unjudged, self.excluding):
                index_of_templates.pop(template, None)

    def _set_times(self, job: Job, old_us: Sequence[int | None], new_us: Sequence[int | None]) -> None:
        for deadlines, old, new in zip(self.deadlines, old_us, new_us, strict=True):
            if old != new:
                deadlines.replace(job, old, new)
