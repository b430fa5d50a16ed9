"""One member's requests to Redis. Each is harmless to repeat, and none is repeated here."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tephra_events.consuming import group_scripts as scripts
from tephra_events.consuming.cursors import Origin
from tephra_events.consuming.live import session_at
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.errors import InputError, LogError, NewLogError, TrimmedError
from tephra_events.model.decisions import Decision
from tephra_events.redis_log import lookup
from tephra_events.redis_log.client import PAGE_ENTRIES, entry_of, fields_of, id_before, sortable_id
from tephra_events.redis_log.streams import Log, check_name

_HOW_TO_RESUME = "call resume() on the group to go on"


class DeadLetter(NamedTuple):
    """An entry that a group gave up on. `id` is its place among the dead letters."""

    id: str
    entry: Entry
    attempts: int
    member: str
    error: str

    @property
    def decision(self) -> Decision | None:
        """None if the entry is malformed, or was trimmed before it could be copied."""
        try:
            return decode_decision(self.entry)
        except LogError:
            return None


class Batch(NamedTuple):
    attempt: int
    entries: list[Entry]


class Idle(NamedTuple):
    """Nothing is due. `pending` entries of the group are not yet acknowledged."""

    after: str
    pending: int


class Membership:
    def __init__(self, log: Log, group: str, member: str) -> None:
        check_name("group", group)
        self._log, self._group, self._member = log, group, member
        self._keys = log.key("decisions"), log.key(f"group:{group}"), log.key(f"dead:{group}")

    def join(self, origin: Origin) -> None:
        """`origin` is looked up only for a new group, since it may have been trimmed long ago."""
        if not self._run(scripts.JOIN, ""):
            if origin.time_us and origin.time_us > self._log.now_us():
                raise InputError("a group cannot start at a time that is still to come")
            lookup.warn_if_empty(self._log)
            self._run(scripts.JOIN, id_before(session_at(self._log, origin)))

    def read(self, count: int, idle_ms: int, most_attempts: int, cross_logs: bool) -> Batch | Idle:
        """An entry that is due to be tried again, or else new ones."""
        outcome, *facts = self._run(scripts.READ, count, idle_ms, most_attempts, int(cross_logs))
        if outcome == b"entries":
            attempt, items = facts
            return Batch(attempt, [entry_of(name, flat) for name, flat in items])
        if outcome == b"idle":
            return Idle(facts[0].decode(), facts[1])
        raise self._obstacle(outcome, [fact.decode(errors="replace") for fact in facts])

    def ack(self, entries: Sequence[Entry]) -> None:
        self._run(scripts.ACK, *(word for entry in entries for word in (entry.id, entry.data)))

    def fail(self, entry: Entry, most_attempts: int, idle_ms: int, cause: str) -> bool:
        """Whether it became a dead letter."""
        return bool(self._run(scripts.FAIL, entry.id, most_attempts, idle_ms, cause.encode(errors="replace")[:2000]))

    def keep(self, ids: Sequence[str]) -> set[str]:
        """Restart the entries' idle time. Returns those that no other member has taken."""
        return {kept.decode() for kept in self._run(scripts.KEEP, 0, 0, *ids)}

    def give_back(self, ids: Sequence[str], idle_ms: int) -> None:
        """Their delivery does not count as an attempt."""
        self._run(scripts.KEEP, idle_ms, 1, *ids)

    def resume(self) -> None:
        if not self._run(scripts.RESUME):
            self.join(Origin())

    def dead_letters(self) -> Iterator[DeadLetter]:
        first = "-"
        while page := lookup.xrange(self._log, f"dead:{self._group}", first, "+", PAGE_ENTRIES):
            for letter_id, flat in page:
                fields = fields_of(flat)
                member, error = (fields.get(name, b"").decode(errors="replace") for name in (b"member", b"error"))
                entry = entry_of(fields.get(b"id", b""), flat)
                yield DeadLetter(letter_id.decode(), entry, int(fields.get(b"attempts", 0)), member, error)
            first = f"({page[-1][0].decode()}"

    def forget(self, letter: DeadLetter) -> None:
        self._log.connection.call("XDEL", self._keys[2], letter.id)

    def destroy(self) -> None:
        self._log.connection.call("XGROUP", "DESTROY", self._keys[0], self._group)
        self._log.connection.call("DEL", *self._keys[1:])

    def _run(self, script: str, *words: str | bytes | int) -> Any:
        return self._log.connection.call("EVAL", script, 3, *self._keys, self._group, self._member, *words)

    def _obstacle(self, outcome: bytes, facts: list[str]) -> LogError:
        if outcome == b"new log":
            session = sortable_id(facts[0])[0]
            return NewLogError(
                f"session {session} starts the log {facts[2]}, so the group {self._group} may have missed or handled "
                f"decisions of the log {facts[1]} that are lost; {_HOW_TO_RESUME} from there",
                session,
            )
        oldest = lookup.oldest_whole_session(self._log)
        if outcome == b"trimmed":
            return TrimmedError(
                f"the decision {facts[0]} is missing, and the group {self._group} has not handled it: the log now "
                f"begins with session {oldest}; read what came before from an archive, and {_HOW_TO_RESUME}",
                oldest,
                sortable_id(facts[0])[0],
            )
        return NewLogError(
            f"the group {self._group} was deleted, or Redis lost it; {_HOW_TO_RESUME} from session {oldest}",
            oldest,
            lost=True,
        )
