"""The latest evictions with their outcomes, and the latest attempts that were undone."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_events.encoding.codec import Entry, readable_change
from tephra_events.model.changes import Refused
from tephra_events.model.decisions import Bind, Decision, Discard, Evict, Release, Reserve
from tephra_replay.explain.outcomes import EvictionOutcome, Following

MOST_KEPT = 20_000
MOST_STEPS = 200
_REFUSED = Refused.__name__.encode()


class EvictionRow(Struct, frozen=True, kw_only=True):
    """One session's evictions from one job, for one other job or for none."""

    job: str
    queue: str
    nodes: list[str]
    requests: dict[str, int]
    """The total requests of the evicted pods."""
    whole_gang: bool
    message: str
    eviction: EvictionOutcome
    refused: list[str] = []
    """The pods whose eviction Kubernetes refused."""
    bound_again: int = 0
    """How many replacement pods have been bound. A bind counts toward the job's oldest eviction."""
    bound_again_us: int | None = None
    """When the last replacement was bound."""


class DiscardRow(Struct, frozen=True):
    """A Discard that rolled something back. Its lists of steps are truncated, but the counts are complete."""

    discard: Discard
    binds: int
    evictions: int


class _Tracked:
    """An EvictionRow as it stood after each session that changed it."""

    def __init__(self, evicts: Sequence[Evict], cluster: Cluster) -> None:
        self.evicts, self.following, first = evicts, Following(evicts), evicts[0]
        requests: dict[str, int] = {}
        for task in filter(None, (cluster.tasks.get(evict.pod) for evict in evicts)):
            requests |= {name: requests.get(name, 0) + amount for name, amount in task.shape.request}
        row = EvictionRow(
            job=first.job,
            queue=first.queue,
            nodes=list(dict.fromkeys(evict.node for evict in evicts)),
            requests=requests,
            whole_gang=any(evict.whole_gang for evict in evicts),
            message=first.message,
            eviction=self.following.outcome,
        )
        self.versions = [(first.session, row)]

    @property
    def row(self) -> EvictionRow:
        return self.versions[-1][1]

    def update(self, session: int, **fields: object) -> None:
        row = replace(self.row, **fields)
        self.versions = [*(version for version in self.versions if version[0] < session), (session, row)]

    def after(self, session: int) -> EvictionRow | None:
        return next((row for number, row in reversed(self.versions) if number <= session), None)


class EvictionLog:
    """The recent evictions and discards. It can give the state of each eviction after any session."""

    def __init__(self) -> None:
        self._tracked: deque[_Tracked] = deque()
        self._discards: deque[DiscardRow] = deque(maxlen=MOST_KEPT)
        self._by_preemptor: dict[str, list[_Tracked]] = {}
        """The evictions whose preemptor has not started yet."""
        self._by_victim: dict[str, dict[_Tracked, None]] = {}
        """The evictions whose pods have not all been replaced yet, oldest first."""
        self._by_decision: dict[tuple[str, int, int], tuple[_Tracked, str]] = {}

    def add(self, changes: Sequence[Entry], decisions: Sequence[Decision], cluster: Cluster) -> None:
        """`cluster` is the state after the session."""
        session = decisions[-1].session
        self._note_refusals(changes, session)
        for bind in (d for d in decisions if isinstance(d, Bind) and d.job in self._by_victim):
            tracked = next(iter(self._by_victim[bind.job]))
            tracked.update(session, bound_again=tracked.row.bound_again + 1, bound_again_us=bind.time_us)
            self._drop_if_replaced(tracked)
        evicts = sorted((d for d in decisions if isinstance(d, Evict)), key=_victim_and_preemptor)
        for _, together in groupby(evicts, _victim_and_preemptor):
            self._track(_Tracked(list(together), cluster))
        self._follow(decisions, cluster)
        self._discards += (_row_of(d) for d in decisions if isinstance(d, Discard) and (d.binds or d.evictions))

    def evictions(self, session: int) -> Iterator[EvictionRow]:
        """The evictions up to that session, as they stood after it, newest first."""
        return filter(None, (tracked.after(session) for tracked in reversed(self._tracked)))

    def discards(self, session: int) -> Iterator[DiscardRow]:
        return (row for row in reversed(self._discards) if row.discard.session <= session)

    @property
    def is_full(self) -> bool:
        return MOST_KEPT in (len(self._tracked), len(self._discards))

    def _note_refusals(self, changes: Sequence[Entry], session: int) -> None:
        for report in (readable_change(entry) for entry in changes if entry.type == _REFUSED):
            decision = (report.log_id, report.session, report.index) if isinstance(report, Refused) else None
            if decision and decision in self._by_decision:
                tracked, pod = self._by_decision.pop(decision)
                tracked.update(session, refused=[*tracked.row.refused, pod])
                self._drop_if_replaced(tracked)

    def _track(self, tracked: _Tracked) -> None:
        first = tracked.evicts[0]
        self._tracked.append(tracked)
        self._by_decision |= {evict.id: (tracked, evict.pod) for evict in tracked.evicts}
        self._by_victim.setdefault(first.job, {})[tracked] = None
        if first.for_job:
            self._by_preemptor.setdefault(first.for_job, []).append(tracked)
        if len(self._tracked) > MOST_KEPT:
            self._forget(self._tracked.popleft())

    def _forget(self, tracked: _Tracked) -> None:
        for evict in tracked.evicts:
            self._by_decision.pop(evict.id, None)
        self._drop_from_victim(tracked)

    def _drop_if_replaced(self, tracked: _Tracked) -> None:
        if tracked.row.bound_again + len(tracked.row.refused) >= len(tracked.evicts):
            self._drop_from_victim(tracked)

    def _drop_from_victim(self, tracked: _Tracked) -> None:
        of_job = self._by_victim.get(tracked.evicts[0].job, {})
        of_job.pop(tracked, None)
        if not of_job:
            self._by_victim.pop(tracked.evicts[0].job, None)

    def _follow(self, decisions: Sequence[Decision], cluster: Cluster) -> None:
        for decision in (d for d in decisions if isinstance(d, Bind | Reserve | Release)):
            for tracked in self._by_preemptor.get(decision.job, ()):
                tracked.following.see(decision)
        for job, waiting in list(self._by_preemptor.items()):
            for tracked in waiting:
                tracked.following.close_if_deleted(cluster)
                if tracked.following.outcome is not tracked.row.eviction:
                    tracked.update(decisions[-1].session, eviction=tracked.following.outcome)
            waiting[:] = (tracked for tracked in waiting if tracked.following.is_open)
            if not waiting:
                del self._by_preemptor[job]


def _victim_and_preemptor(evict: Evict) -> tuple[str, str]:
    return evict.job, evict.for_job or ""


def _row_of(discard: Discard) -> DiscardRow:
    cut = replace(discard, binds=discard.binds[:MOST_STEPS], evictions=discard.evictions[:MOST_STEPS])
    return DiscardRow(cut, len(discard.binds), len(discard.evictions))
