"""What the log has recorded about a pod or job. It is found by a search of the stored bytes, without applying any."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct

from tephra_daemon.cache.model import Job, Task
from tephra_events.encoding.codec import Entry, decode_decision, readable_change
from tephra_events.errors import LogError
from tephra_events.model.changes import Refused
from tephra_events.model.decisions import Bind, Evict, PodDecision, Reserve
from tephra_events.model.times import MINUTE_US
from tephra_replay.seeker import WITHDRAWN, HistorySeeker, Span
from tephra_replay.subjects import AboutJob, Subject, key_bytes

_CLOCK_SKEW_US = 10 * MINUTE_US
_REFUSED = Refused.__name__.encode()
_Kind = TypeVar("_Kind", bound=PodDecision)


class Refusal(Struct, frozen=True):
    """A Bind or Evict that could not be carried out. The time is that of the report."""

    type: str
    session: int
    pod: str
    time_us: int
    message: str


class Record:
    """The decisions about a pod or job, read back to the job's creation or, if it has gone, its last placement."""

    def __init__(
        self,
        seeker: HistorySeeker,
        subject: Subject,
        last: int,
        job: Job | None,
        task: Task | None,
        enough: Callable[[list[AboutJob]], object] = bool,
    ) -> None:
        """It reads further for as long as the decisions so far are not `enough`."""
        self._subject = subject
        self.job = subject.key if subject.kind == "job" else job.key if job else None
        self.decisions: list[AboutJob] = []
        self.of_job: list[AboutJob] = []
        """All about the job, also if the subject is one of its pods."""
        self._reports: list[Entry] = []
        created_us = job.group.created_us if job and job.group else None
        placed = bool(task.node) if task else job is None or any(member.node for member in job.tasks)
        for stretch in reversed(seeker.stretches(Span(seeker.starts[0].session + 1, last))):
            try:
                found = self._read(seeker, stretch)
            except LogError as error:
                seeker.notes.append(f"decisions up to session {stretch.last} are left out: {error}")
                break
            self.decisions[:0] = filter(self._bears_on_it, found)
            self.of_job[:0] = (decision for decision in found if decision.job == self.job)
            start_us = seeker.start_before(stretch.first).time_us
            whole = not found if created_us is None else start_us + _CLOCK_SKEW_US < created_us
            whole = whole and not self._ran_before(start_us)
            if whole and enough(self.decisions) and (not placed or self.last_placement()):
                break

    def _ran_before(self, start_us: int) -> bool:
        """A job that restarts gets a new PodGroup of the same name, so its earlier runs precede its creation."""
        bound = {d.pod_uid for d in self.of_job if isinstance(d, Bind)}
        evicted = [d for d in self.of_job if isinstance(d, Evict)]
        restarted = bool(evicted) and self.of_job[0].time_us < start_us + _CLOCK_SKEW_US
        return restarted or any(d.pod_uid not in bound for d in evicted)

    def refusals(self, decisions: Sequence[AboutJob]) -> Iterator[Refusal]:
        ours = {d.id: d for d in decisions if isinstance(d, Bind | Evict)}
        for entry in sorted(self._reports, key=lambda entry: entry.time_us):
            report = readable_change(entry)
            if isinstance(report, Refused) and (d := ours.pop((report.log_id, report.session, report.index), None)):
                yield Refusal(type(d).__name__, d.session, d.pod, entry.time_us, report.message)

    def last_eviction(self) -> Evict | None:
        return self._first_of_last([d for d in self._own() if isinstance(d, Evict)])

    def last_placement(self) -> Bind | Reserve | None:
        """If a pod is bound to the node to which it was pipelined, the Reserve decision is what chose the node."""
        placements = [d for d in self._own() if isinstance(d, Bind | Reserve)]
        latest = self._first_of_last(placements)
        if isinstance(latest, Bind):
            earlier = [d for d in placements if (d.pod, d.pod_uid) == (latest.pod, latest.pod_uid) and d.id < latest.id]
            if earlier and isinstance(earlier[-1], Reserve) and earlier[-1].node == latest.node:
                return earlier[-1]
        return latest

    def _own(self) -> list[AboutJob]:
        kind, key = self._subject
        return [d for d in self.decisions if getattr(d, kind, None) == key]

    @staticmethod
    def _first_of_last(decisions: list[_Kind]) -> _Kind | None:
        return next((d for d in decisions if d.session == decisions[-1].session), None)

    def _read(self, seeker: HistorySeeker, stretch: Span) -> list[AboutJob]:
        pod, job = key_bytes(self._subject.key), key_bytes(self.job or self._subject.key)
        found, reports = [], []
        span = seeker.narrowed(stretch, "job", [self._subject.key]) if self._subject.kind == "job" else stretch
        for session in seeker.play(span, f"searching back from session {stretch.last:,}"):
            found += [entry for entry in session.decisions if job in entry.data or pod in entry.data]
            reports += [entry for entry in session.changes if entry.type in (_REFUSED, WITHDRAWN)]
        decisions = [d for d in map(decode_decision, found) if isinstance(d, AboutJob) and self._is_near(d)]
        if decisions and self.job is None:
            self.job = decisions[-1].job
            return self._read(seeker, stretch)
        self._reports += reports
        seeker.note_if_observed(reports if decisions else ())
        return decisions

    def _is_near(self, decision: AboutJob) -> bool:
        return decision.job == self.job or self._bears_on_it(decision)

    def _bears_on_it(self, decision: AboutJob) -> bool:
        if isinstance(decision, Evict) and self.job is not None and decision.for_job == self.job:
            return True
        if isinstance(decision, PodDecision) and self._subject.kind == "pod":
            return decision.pod == self._subject.key
        return decision.job == self.job
