"""The pod, job, node or queue that a question is about."""

from collections.abc import Mapping
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_events.decisions import Bind, Discard, Evict, JobStatus, Release, Reserve
from tephra_events.errors import InputError
from tephra_events.fields import suggestion

AboutJob = Bind | Evict | Reserve | Release | Discard | JobStatus
"""Every decision but the end of a session."""

KINDS = ("pod", "job", "node", "queue")
_NAMESPACED = ("pod", "job")
_MOST_COMPARED = 2000  # likeness is slow to judge


class Subject(NamedTuple):
    kind: str
    key: str

    @staticmethod
    def parse(kind: str, name: str) -> "Subject":
        return Subject(kind, f"default/{name}" if kind in _NAMESPACED and "/" not in name else name)

    def exists_in(self, cluster: Cluster) -> bool:
        return self.key in _known(cluster, self.kind)

    def not_found(self, cluster: Cluster, where: str) -> InputError:
        return InputError(f"there is no {self.kind} {self.key} {where}{self._hint(cluster)}")

    def _hint(self, cluster: Cluster) -> str:
        for kind in _NAMESPACED if self.kind in _NAMESPACED else KINDS:
            if kind != self.kind and self.key in _known(cluster, kind):
                return f"; did you mean --{kind}?"
        known, name = sorted(_known(cluster, self.kind)), self.key.rpartition("/")[2]
        if elsewhere := [key for key in known if key.endswith(f"/{name}")]:
            return f"; did you mean {elsewhere[0]!r}?"
        # Volcano names a job's PodGroup after the job and its UID.
        if longer := [key for key in known if key.startswith(self.key)]:
            return f"; did you mean {longer[0]!r}?"
        alike = sorted(known, key=lambda key: abs(len(key) - len(self.key)) + (key[:3] != self.key[:3]))
        return suggestion(self.key, alike[:_MOST_COMPARED])


def needle(key: str) -> bytes:
    """What an entry that names the key has among its stored bytes."""
    return key.encode(errors="replace")


def _known(cluster: Cluster, kind: str) -> Mapping[str, object]:
    known: dict[str, Mapping[str, object]] = {
        "pod": cluster.tasks,
        "job": cluster.jobs,
        "node": cluster.nodes,
        "queue": cluster.queues,
    }
    return known[kind]
