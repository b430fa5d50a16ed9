"""Each recorded session, decided again under another configuration.

Later changes were made in answer to the recorded decisions, so they make no sense after other ones. Every session
therefore starts from the state that was recorded before it, and what it would have decided is compared and undone.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from statistics import median_low
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT, parse_config
from tephra_daemon.scheduler.session.session import DEFRAGMENT
from tephra_events.encoding.codec import decode_decision
from tephra_events.encoding.history import RecordedSession
from tephra_events.model.decisions import Bind, Decision, Evict, JobDecision, JobStatus, Release, Reserve
from tephra_events.model.record import MAX_TIME_US
from tephra_events.text import counted
from tephra_replay.coming_moves import coming_moves
from tephra_replay.delegation import ask, note_missing, parts_by_release, scratch_folder
from tephra_replay.other_plugins import OtherPlugin, note_other_plugins, other_plugins
from tephra_replay.releases import Maker
from tephra_replay.seeker import HistorySeeker, Span, close_as_recorded, stamp_of
from tephra_replay.subjects import AboutJob

HELD_FIXED = (
    "Each session was run again from its recorded state, with the new configuration. "
    "A different decision in one session does not carry over to the next."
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
    recorded: AboutJob | None
    alternative: AboutJob | None
    between_sessions: bool = False
    """Whether a timer of `defragment` would have started a session of its own for it, just before `session`."""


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
    other_plugins: list[OtherPlugin] = []
    """The Python plugins of the configuration that were not in the recorded sessions as they are here."""


class _Tally:
    def __init__(self) -> None:
        self.changes: dict[tuple[_Key, Effect], Change] = {}
        self.recorded: Counter[str] = Counter()
        self.sessions_changed = 0
        self.missing: Counter[Maker] = Counter()
        self.other_plugins: dict[OtherPlugin, None] = {}
        self.early_us: dict[_Key, int] = {}
        self.gains_us: list[int] = []

    def add(self, recorded: Mapping[_Key, AboutJob], changes: Iterable[Change]) -> None:
        """Of one session."""
        self.recorded.update(key[0] for key in recorded)
        for key, decision in recorded.items():
            if key in self.early_us:
                self.gains_us.append(decision.time_us - self.early_us.pop(key))
        for change in changes:
            [key] = _by_subject([d for d in (change.recorded, change.alternative) if d])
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
    tally = _Tally()
    for part in parts_by_release(seeker, span):
        if not (part.maker and _delegate(seeker, part.span, part.maker, config, tally)):
            _decide_again(seeker, part.span, config, tally)
    for maker, count in tally.missing.items():
        note_missing(seeker, maker, counted(count, "session"), "this release's scheduler was used instead")
    changes, missing = list(tally.changes.values()), tally.missing.total()
    others = list(tally.other_plugins)
    note_other_plugins(seeker, others, "some differences may come from the plugin and not from the configuration")
    return Comparison(
        HELD_FIXED, *span, tally.sessions_changed, missing, tally.totals(), tally.sooner(), changes, others
    )


def _decide_again(seeker: HistorySeeker, span: Span, config: Mapping[str, Any], tally: _Tally) -> None:
    engine = seeker.engine_after(span.first - 1)
    engine.override_config(config)
    moves_pods = DEFRAGMENT in parse_config(config).actions
    for session in seeker.play(span, "deciding again"):
        if moves_pods and session.closed.session > span.first:
            tally.add({}, _moves_before(engine, session))
        engine.fold_all(session.changes)
        closed = session.closed
        draft = engine.decide(stamp_of(closed))
        draft.undo()
        recorded = _by_subject(close_as_recorded(engine, session))
        changes = list(_changes_between(recorded, _by_subject(draft.decisions)))
        tally.add(recorded, changes)
        tally.sessions_changed += bool(changes)
        tally.other_plugins |= dict.fromkeys(other_plugins(engine, closed))
        if not (maker := Maker.of(closed)).has_this_engine:
            tally.missing[maker] += 1
    if moves_pods:
        is_last = span.last == seeker.end.session
        following = None if is_last else next(seeker.sessions(Span(span.last + 1, span.last + 1)))
        tally.add({}, _moves_before(engine, following))


def _moves_before(engine: Engine, following: RecordedSession | None) -> Iterator[Change]:
    """Those that a timer would bring first. A recorded session starts a little after its timer, and may have them."""
    before_us = following.closed.time_us if following else MAX_TIME_US
    for moves in coming_moves(engine, before_us):
        recorded = _by_subject(list(map(decode_decision, following.decisions if following else ())))
        for key, move in _by_subject(moves).items():
            if key not in recorded:
                yield Change(move.session, move.time_us, key[0], key[1], "added", None, move, between_sessions=True)


def _delegate(seeker: HistorySeeker, span: Span, maker: Maker, config: Mapping[str, Any], tally: _Tally) -> bool:
    """An older release refuses the settings that came after it, so those at their defaults are left out."""
    defaults = parse_config(HELM_DEFAULT).document["tephra"]
    settings = {name: value for name, value in config.get("tephra", {}).items() if value != defaults.get(name)}
    with scratch_folder() as scratch:
        (path := scratch / "config.json").write_bytes(msgspec.json.encode({**config, "tephra": settings}))
        words = "what-if", f"--config={path}", f"--since={span.first}", f"--until={span.last}"
        theirs = ask(seeker, maker, span, words, Comparison)
    if theirs is None:
        return False
    by_session = {number: list(changes) for number, changes in groupby(theirs.changes, lambda change: change.session)}
    for number, session in enumerate(seeker.play(span, "counting"), span.first):
        tally.add(_by_subject(list(map(decode_decision, session.decisions))), by_session.get(number, ()))
    tally.add({}, by_session.get(span.last + 1, ()))
    tally.sessions_changed += theirs.sessions_changed
    tally.other_plugins |= dict.fromkeys(theirs.other_plugins)
    return True


def _by_subject(decisions: Sequence[Decision]) -> dict[_Key, AboutJob]:
    """A Discard changes nothing, so it is left out."""
    found: dict[_Key, AboutJob] = {}
    for decision in decisions:
        if isinstance(decision, Bind | Evict | Reserve | Release):
            found[type(decision).__name__, decision.pod, decision.pod_uid] = decision
        elif isinstance(decision, JobStatus):
            found[JobStatus.__name__, decision.job, decision.job_uid] = decision
    return found


def _changes_between(old: Mapping[_Key, AboutJob], new: Mapping[_Key, AboutJob]) -> Iterator[Change]:
    for key, either in {**old, **new}.items():
        before, after = old.get(key), new.get(key)
        if before is None or after is None or _compared_fields(before) != _compared_fields(after):
            effect: Effect = "added" if before is None else "dropped" if after is None else "changed"
            yield Change(either.session, either.time_us, key[0], key[1], effect, before, after)


def _compared_fields(decision: JobDecision) -> tuple[object, ...]:
    fields = "node", "devices", "for_job", "destination", "phase", "reason"
    return tuple(getattr(decision, field, None) for field in fields)
