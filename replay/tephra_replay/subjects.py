"""The pod, job, node or queue that a question is about."""

from collections.abc import Mapping
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, Task
from tephra_events.encoding.codec import Entry, readable_change
from tephra_events.errors import InputError, LogError
from tephra_events.fields import suggestion
from tephra_events.model.changes import Put
from tephra_events.model.decisions import Bind, Discard, Evict, JobStatus, Release, Reserve
from tephra_events.model.times import format_time
from tephra_replay.seeker import HistorySeeker, Span

AboutJob = Bind | Evict | Reserve | Release | Discard | JobStatus
"""Every decision but the end of a session."""

KINDS = {"pod": "Pod", "job": "PodGroup", "node": "Node", "queue": "Queue"}
_BEYOND = "; it may be in the damaged part of the log"
_NAMESPACED = ("pod", "job")
_MOST_COMPARED = 2000  # likeness is slow to judge


class Subject(NamedTuple):
    """A pod, job, node or queue, by its key. `kind` is one of `KINDS`."""

    kind: str
    key: str

    @staticmethod
    def parse(kind: str, name: str) -> "Subject":
        return Subject(kind, f"default/{name}" if kind in _NAMESPACED and "/" not in name else name)

    def exists_in(self, cluster: Cluster) -> bool:
        return self.key in _known(cluster, self.kind)

    def job_and_task(self, cluster: Cluster) -> tuple[Job | None, Task | None]:
        """Of a pod or job. A job has no task, and what has been deleted has neither."""
        if self.kind == "job":
            return cluster.jobs.get(self.key), None
        task = cluster.tasks.get(self.key)
        return task.job if task else None, task

    def not_found(self, seeker: HistorySeeker, cluster: Cluster, last: int, where: str) -> InputError:
        """`last` is the last session that was looked at."""
        hint = self._appearance(seeker, last) or self._hint(cluster)
        return InputError(f"there is no {self.kind} {self.key} {where}{hint}")

    def _appearance(self, seeker: HistorySeeker, last: int) -> str:
        name, wanted = key_bytes(self.key.rpartition("/")[2]), (KINDS[self.kind], self.key)
        try:
            for session in seeker.play(Span(last + 1, seeker.end.session), "searching later sessions"):
                for entry in session.changes:
                    if name in entry.data and _put_by(entry) == wanted:
                        closed = session.closed
                        return f"; it appears in session {closed.session}, at {format_time(closed.time_us)}"
        except LogError:
            return _BEYOND
        return _BEYOND if seeker.is_truncated else ""

    def _hint(self, cluster: Cluster) -> str:
        for kind in _NAMESPACED if self.kind in _NAMESPACED else KINDS:
            if kind != self.kind and self.key in _known(cluster, kind):
                return f"; did you mean --{kind}?"
        known, name = sorted(_known(cluster, self.kind)), self.key.rpartition("/")[2]
        if elsewhere := [key for key in known if key.endswith(f"/{name}")]:
            return f"; did you mean {elsewhere[0]!r}?"
        if longer := [key for key in known if key.startswith(self.key)]:
            return f"; did you mean {longer[0]!r}?"
        alike = sorted(known, key=lambda key: abs(len(key) - len(self.key)) + (key[:3] != self.key[:3]))
        return suggestion(self.key, alike[:_MOST_COMPARED])


def key_bytes(key: str) -> bytes:
    """What an entry that names the key has among its stored bytes."""
    return key.encode(errors="replace")


def _put_by(entry: Entry) -> tuple[str, str] | None:
    change = readable_change(entry)
    return (change.object.kind, change.object.key) if isinstance(change, Put) else None


def _known(cluster: Cluster, kind: str) -> Mapping[str, object]:
    known: dict[str, Mapping[str, object]] = {
        "pod": cluster.tasks,
        "job": cluster.jobs,
        "node": cluster.nodes,
        "queue": cluster.queues,
    }
    return known[kind]
