"""In which parts of a history each job and node changed, so that a question about one can skip the rest."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tephra_daemon.cache.cluster import Cluster
from tephra_events.encoding.history import RecordedSession
from tephra_events.model.decisions import Decision, Evict, JobDecision
from tephra_events.model.objects import Node
from tephra_replay.seeker import Span

_EVENTS_PER_PART = 2000


class Mentions:
    """An index from the parts of a history to the hashes of the job and node names that each part mentions.

    A name costs 8 bytes, and a collision costs only a needless read. The index is valid only in processes that share a
    hash seed, as all forks of one fork server do.
    """

    def __init__(self, cluster: Cluster, first_session: int) -> None:
        self._firsts = [first_session]
        self._parts: list[NDArray[np.int64]] = []
        self._open, self._events, self._whole = set[int](), 0, first_session - 1
        self._nodes, self._node_changes = _specs(cluster), cluster.node_changes
        self._seen = cluster.changed_jobs.version

    def add_changes(self, session: RecordedSession, cluster: Cluster) -> None:
        """Index changes that have been applied. A session without changes stays in the previous session's part."""
        if self._events >= _EVENTS_PER_PART and session.changes:
            self._parts.append(np.fromiter(self._open, np.int64))
            self._firsts.append(self._whole + 1)
            self._open, self._events = set(), 0
        self._events += len(session.changes) + len(session.decisions)
        self._open.update(hash(("job", job.key)) for job in cluster.changed_jobs.since(self._seen) or ())
        if cluster.node_changes != self._node_changes:
            before, self._nodes, self._node_changes = self._nodes, _specs(cluster), cluster.node_changes
            changed = (name for name in before | self._nodes if before.get(name) is not self._nodes.get(name))
            self._open.update(hash(("node", name)) for name in changed)

    def add_decisions(self, decisions: Sequence[Decision], cluster: Cluster) -> None:
        self._whole, self._seen = self._whole + 1, cluster.changed_jobs.version
        self._open.update(hash(("job", d.job)) for d in decisions if isinstance(d, JobDecision))
        self._open.update(hash(("job", d.for_job)) for d in decisions if isinstance(d, Evict))

    def narrowed(self, span: Span, kind: str, keys: Iterable[str]) -> Span:
        """The span from the first part that mentions a key to the last. Sessions that are not indexed always count."""
        if span.first < self._firsts[0]:
            return span
        wanted = np.fromiter((hash((kind, key)) for key in keys), np.int64)
        parts, firsts = [*self._parts, np.fromiter(self._open, np.int64)], [*self._firsts, self._whole + 1]
        overlapping = range(bisect_left(firsts, span.first + 1) - 1, bisect_left(firsts, span.last + 1))
        found = [i for i in overlapping if i == len(parts) or np.isin(parts[i], wanted).any()]
        if not found:
            return Span(span.first, span.first - 1)
        end = firsts[found[-1] + 1] - 1 if found[-1] < len(parts) else span.last
        return Span(max(span.first, firsts[found[0]]), min(span.last, end))


def _specs(cluster: Cluster) -> dict[str, Node | None]:
    return {name: node.spec for name, node in cluster.nodes.items()}
