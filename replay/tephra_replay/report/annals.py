"""Every job's story, and every setback, packed as report.js reads them."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job
from tephra_events.model.decisions import Discard, Evict, JobStatus
from tephra_events.model.times import SECOND_US
from tephra_replay.story import Chapter, Line
from tephra_replay.timeline import TimelineEvent

_MOST_LINES = 2000
_LANE_COLORS = {"Evict": (1, 5, 8), "Discard": (3, 0, 6, 7), "Refused": (4,)}


@dataclass
class JobAnnal:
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


class Annals:
    def __init__(self, cluster: Cluster, start_us: int) -> None:
        self._cluster, self._start_ms = cluster, start_us // 1000
        self.jobs: dict[str, JobAnnal] = {}
        self.made: Counter[str] = Counter()
        """Decisions by type, and refusals."""
        self._texts: dict[str, int] = {"": 0}
        self._lanes: dict[str, int] = {}
        self._setbacks: list[int] = []
        for key, job in sorted(cluster.jobs.items()):
            self._job(key, job.queue.name if job.queue else "").set_waiting(_is_held_up(job), start_us)

    def add(self, chapter: Chapter, now_us: int) -> None:
        parts: defaultdict[str, Chapter] = defaultdict(lambda: chapter._replace(changes=[], decisions=[]))
        for change in chapter.changes:
            if change.job:
                self._job(change.job, change.queue)
                parts[change.job].changes.append(change)
        for decision in chapter.decisions:
            annal = self._job(decision.job, decision.queue)
            parts[decision.job].decisions.append(decision)
            self.made[type(decision).__name__] += 1
            if isinstance(decision, JobStatus):
                annal.set_waiting(_is_held_up(decision), now_us)
            elif isinstance(decision, Evict):
                annal.evictions += 1
                if decision.for_job not in (None, decision.job):
                    parts[decision.for_job or ""].decisions.append(decision)
        for key, part in parts.items():
            for line in part.lines(partial(_is_of, key)):
                self._note(key, line)
            if (job := self._cluster.jobs.get(key)) is None or job.reason is None:
                self._job(key).set_waiting(False, now_us)

    def close(self, end_us: int) -> None:
        for annal in self.jobs.values():
            annal.set_waiting(False, end_us)

    def packed(self) -> dict[str, Any]:
        seen: Counter[str] = Counter()
        lanes = []
        for name in self._lanes:
            family = name.partition(":")[0]
            lanes.append((name, _LANE_COLORS[family][seen[family] % len(_LANE_COLORS[family])]))
            seen[family] += 1
        jobs = [self._packed_job(key, annal) for key, annal in self.jobs.items()]
        texts = list(self._texts)
        return {"start_ms": self._start_ms, "texts": texts, "lanes": lanes, "events": self._setbacks, "jobs": jobs}

    def _packed_job(self, key: str, annal: JobAnnal) -> dict[str, Any]:
        job = self._cluster.jobs.get(key)
        return {
            "name": key,
            "queue": annal.queue,
            "state": (f"waits: {job.reason}" if _is_held_up(job) else job.phase) if job else "deleted",
            "waited_s": annal.waited_us // SECOND_US,
            "evictions": annal.evictions,
            "omitted": annal.line_count - len(annal.lines),
            "lines": [number for line in annal.lines for number in line],
        }

    def _job(self, key: str, queue: str = "") -> JobAnnal:
        annal = self.jobs.get(key) or self.jobs.setdefault(key, JobAnnal(len(self.jobs)))
        annal.queue = queue or annal.queue
        return annal

    def _note(self, key: str, line: Line) -> None:
        annal, decision, when = self._job(key), line.decision, (line.time_us // 1000 - self._start_ms, line.session)
        annal.lines.append((*when, *map(self._text, (line.role, line.type, line.name, line.node, line.text))))
        annal.line_count += 1
        if isinstance(decision, Evict) and decision.job == key:
            claimant = self._job(decision.for_job).index if decision.for_job else -1
            self._setback(when, f"Evict: {decision.cause}", annal, claimant, decision.pod, _why(decision))
        elif isinstance(decision, Discard):
            self._setback(when, f"Discard: {decision.action}", annal, -1, "", line.text.partition(": ")[2])
        elif line.type == "Refused" and line.role == "outcome":
            self.made["Refused"] += 1
            self._setback(when, "Refused", annal, -1, line.name, line.text)

    def _setback(self, when: tuple[int, int], lane: str, annal: JobAnnal, claimant: int, pod: str, text: str) -> None:
        number = self._lanes.setdefault(lane, len(self._lanes))
        self._setbacks += (*when, number, annal.index, claimant, self._text(pod), self._text(text))

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))


def _is_held_up(status: Job | JobStatus) -> bool:
    """A job that runs does not count as waiting, though it may want more pods."""
    return status.reason is not None and status.phase != "Running"


def _why(evict: Evict) -> str:
    """Without the claimant, which has a column of its own."""
    why = evict.message.partition(f"for {evict.for_job}: ")[2]
    return f"{'its whole job goes; ' * evict.whole_gang}{why}" if why else evict.message


def _is_of(job: str, change: TimelineEvent) -> bool:
    return change.job == job
