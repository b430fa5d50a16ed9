"""Each recorded session, decided again under another configuration.

Later changes were made in answer to the recorded decisions, so they make no sense after other ones. Every session
therefore starts from the state that was recorded before it, and what it would have decided is compared and undone.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low
from typing import Any, Literal

from msgspec import Struct

from tephra_daemon.engine import ENGINE_VERSION
from tephra_events.model.decisions import Bind, Decision, Evict, JobDecision, JobStatus, PodDecision
from tephra_replay.seeker import HistorySeeker, Span, close_as_recorded, stamp_of

HELD_FIXED = (
    "Each session starts from the recorded state: the same changes, the same time, and the recorded decisions of all "
    "earlier sessions. Only its own decisions differ, and they are not carried forward."
)
Effect = Literal["added", "dropped", "changed"]
_Key = tuple[str, str, str]


class Change(Struct, frozen=True):
    """The first session in which a pod or job would have had another decision of this type."""

    session: int
    time_us: int
    type: str
    name: str
    effect: Effect
    recorded: JobDecision | None
    alternative: JobDecision | None


class Totals(Struct):
    """Counts for one type of decision. The last three count a pod or job once, however often it differs."""

    recorded: int = 0
    added: int = 0
    dropped: int = 0
    changed: int = 0


class EarlierBinds(Struct, frozen=True):
    """Figures on the pods that would have been bound in a session in which they were not."""

    bound_later: int
    never_bound: int
    median_us: int | None
    most_us: int | None


class Comparison(Struct, frozen=True):
    """The answer of `replay what-if`."""

    held_fixed: str
    first_session: int
    last_session: int
    sessions_changed: int
    other_engine_sessions: int
    totals: dict[str, Totals]
    sooner: EarlierBinds
    changes: list[Change]


class _Tally:
    def __init__(self) -> None:
        self.changes: dict[tuple[_Key, Effect], Change] = {}
        self.recorded: Counter[str] = Counter()
        self.sessions_changed = 0
        self.early_us: dict[_Key, int] = {}
        self.gains_us: list[int] = []

    def compare(self, recorded: Sequence[Decision], alternative: Sequence[Decision]) -> None:
        old, new = _by_subject(recorded), _by_subject(alternative)
        self.recorded.update(key[0] for key in old)
        for key, decision in old.items():
            if key in self.early_us:
                self.gains_us.append(decision.time_us - self.early_us.pop(key))
        found = list(_changes_between(old, new))
        self.sessions_changed += bool(found)
        for key, change in found:
            self.changes.setdefault((key, change.effect), change)
            if isinstance(change.alternative, Bind) and change.effect == "added":
                self.early_us.setdefault(key, change.time_us)

    def totals(self) -> dict[str, Totals]:
        totals = {kind.__name__: Totals() for kind in (Bind, Evict)}
        for kind, count in sorted(self.recorded.items()):
            totals.setdefault(kind, Totals()).recorded = count
        for change in self.changes.values():
            row = totals.setdefault(change.type, Totals())
            setattr(row, change.effect, getattr(row, change.effect) + 1)
        return totals

    def sooner(self) -> EarlierBinds:
        gains = self.gains_us
        median_us = median_low(gains) if gains else None
        return EarlierBinds(len(gains), len(self.early_us), median_us, max(gains, default=None))


def what_if(seeker: HistorySeeker, span: Span, config: Mapping[str, Any]) -> Comparison:
    engine, tally, other_engine = seeker.engine_after(span.first - 1), _Tally(), 0
    engine.override_config(config)
    for session in seeker.play(span, "deciding again"):
        engine.fold_all(session.changes)
        closed = session.closed
        draft = engine.decide(stamp_of(closed))
        draft.undo()
        tally.compare(close_as_recorded(engine, session), draft.decisions)
        other_engine += closed.engine != ENGINE_VERSION
    changes = list(tally.changes.values())
    return Comparison(HELD_FIXED, *span, tally.sessions_changed, other_engine, tally.totals(), tally.sooner(), changes)


def _by_subject(decisions: Sequence[Decision]) -> dict[_Key, JobDecision]:
    """A Discard changes nothing, so it is left out."""
    found: dict[_Key, JobDecision] = {}
    for decision in decisions:
        if isinstance(decision, PodDecision):
            found[type(decision).__name__, decision.pod, decision.pod_uid] = decision
        elif isinstance(decision, JobStatus):
            found[JobStatus.__name__, decision.job, decision.job_uid] = decision
    return found


def _changes_between(old: Mapping[_Key, JobDecision], new: Mapping[_Key, JobDecision]) -> Iterator[tuple[_Key, Change]]:
    for key, either in {**old, **new}.items():
        before, after = old.get(key), new.get(key)
        if before is None or after is None or _compared_fields(before) != _compared_fields(after):
            effect: Effect = "added" if before is None else "dropped" if after is None else "changed"
            yield key, Change(either.session, either.time_us, key[0], key[1], effect, before, after)


def _compared_fields(decision: JobDecision) -> tuple[object, ...]:
    return tuple(getattr(decision, field, None) for field in ("node", "for_job", "phase", "reason"))
