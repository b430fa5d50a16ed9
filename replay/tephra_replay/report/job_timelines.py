"""Every job's timeline, and the evictions, discards and refusals, packed as report.js reads them."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job
from tephra_events.model.decisions import Discard, Evict, JobStatus
from tephra_events.model.times import SECOND_US
from tephra_replay.subject_timeline import SessionEvents, TimelineRow
from tephra_replay.timeline import TimelineEvent

_MOST_LINES = 2000
_LANE_COLORS = {"Evict": (1, 5, 8), "Discard": (3, 0, 6, 7), "Refused": (4,)}


@dataclass
class JobTimeline:
    """One job's latest events, packed as numbers, and its totals."""

    index: int
    queue: str = ""
    lines: deque[tuple[int, ...]] = field(default_factory=lambda: deque(maxlen=_MOST_LINES))
    line_count: int = 0
    evictions: int = 0
    waited_us: int = 0
    waiting_since_us: int | None = None

    def set_waiting(self, waits: bool, now_us: int) -> None:
        if self.waiting_since_us is not None:
            self.waited_us += max(0, now_us - self.waiting_since_us)
        self.waiting_since_us = now_us if waits else None


class JobTimelines:
    """The timelines of all jobs, built up session by session."""

    def __init__(self, cluster: Cluster, start_us: int) -> None:
        self._cluster, self._start_ms = cluster, start_us // 1000
        self.jobs: dict[str, JobTimeline] = {}
        self.counts: Counter[str] = Counter()
        """Decisions by type, and refusals."""
        self._texts: dict[str, int] = {"": 0}
        self._lanes: dict[str, int] = {}
        self._chart_events: list[int] = []
        for key, job in sorted(cluster.jobs.items()):
            self._job(key, job.queue.name if job.queue else "").set_waiting(_is_waiting(job), start_us)

    def add(self, events: SessionEvents, now_us: int) -> None:
        parts: defaultdict[str, SessionEvents] = defaultdict(lambda: events._replace(changes=[], decisions=[]))
        for change in events.changes:
            if change.job:
                self._job(change.job, change.queue)
                parts[change.job].changes.append(change)
        for decision in events.decisions:
            timeline = self._job(decision.job, decision.queue)
            parts[decision.job].decisions.append(decision)
            self.counts[type(decision).__name__] += 1
            if isinstance(decision, JobStatus):
                timeline.set_waiting(_is_waiting(decision), now_us)
            elif isinstance(decision, Evict):
                timeline.evictions += 1
                if decision.for_job and decision.for_job != decision.job:
                    parts[decision.for_job].decisions.append(decision)
        for key, part in parts.items():
            for line in part.rows(partial(_is_of, key)):
                self._add_row(key, line)
            if (job := self._cluster.jobs.get(key)) is None or job.reason is None:
                self._job(key).set_waiting(False, now_us)

    def close(self, end_us: int) -> None:
        for timeline in self.jobs.values():
            timeline.set_waiting(False, end_us)

    def packed(self) -> dict[str, Any]:
        seen: Counter[str] = Counter()
        lanes = []
        for name in self._lanes:
            family = name.partition(":")[0]
            lanes.append((name, _LANE_COLORS[family][seen[family] % len(_LANE_COLORS[family])]))
            seen[family] += 1
        jobs = [self._packed_job(key, timeline) for key, timeline in self.jobs.items()]
        texts = list(self._texts)
        return {"start_ms": self._start_ms, "texts": texts, "lanes": lanes, "events": self._chart_events, "jobs": jobs}

    def _packed_job(self, key: str, timeline: JobTimeline) -> dict[str, Any]:
        job = self._cluster.jobs.get(key)
        return {
            "name": key,
            "queue": timeline.queue,
            "state": (f"waits: {job.reason}" if _is_waiting(job) else job.phase) if job else "deleted",
            "waited_s": timeline.waited_us // SECOND_US,
            "evictions": timeline.evictions,
            "omitted": timeline.line_count - len(timeline.lines),
            "lines": [number for line in timeline.lines for number in line],
        }

    def _job(self, key: str, queue: str = "") -> JobTimeline:
        timeline = self.jobs.get(key) or self.jobs.setdefault(key, JobTimeline(len(self.jobs)))
        timeline.queue = queue or timeline.queue
        return timeline

    def _add_row(self, key: str, line: TimelineRow) -> None:
        timeline, decision, when = self._job(key), line.decision, (line.time_us // 1000 - self._start_ms, line.session)
        timeline.lines.append((*when, *map(self._text, (line.role, line.type, line.name, line.node, line.text))))
        timeline.line_count += 1
        if isinstance(decision, Evict) and decision.job == key:
            preemptor = self._job(decision.for_job).index if decision.for_job else -1
            self._add_to_chart(when, f"Evict: {decision.cause}", timeline, preemptor, decision.pod, _why(decision))
        elif isinstance(decision, Discard):
            self._add_to_chart(when, f"Discard: {decision.action}", timeline, -1, "", line.text.partition(": ")[2])
        elif line.type == "Refused" and line.role == "outcome":
            self.counts["Refused"] += 1
            self._add_to_chart(when, "Refused", timeline, -1, line.name, line.text)

    def _add_to_chart(
        self, when: tuple[int, int], lane: str, timeline: JobTimeline, preemptor: int, pod: str, text: str
    ) -> None:
        number = self._lanes.setdefault(lane, len(self._lanes))
        self._chart_events += (*when, number, timeline.index, preemptor, self._text(pod), self._text(text))

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))


def _is_waiting(status: Job | JobStatus) -> bool:
    """A job that runs does not count as waiting, though it may want more pods."""
    return status.reason is not None and status.phase != "Running"


def _why(evict: Evict) -> str:
    """The reason for an eviction, without the preemptor, which has a column of its own."""
    why = evict.message.partition(f"for {evict.for_job}: ")[2]
    return f"{'its whole job is evicted; ' * evict.whole_gang}{why}" if why else evict.message


def _is_of(job: str, change: TimelineEvent) -> bool:
    return change.job == job
