"""One member of a consumer group: its requests to Redis, and the decisions that it has fetched."""

import os
import secrets
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple, cast

from tephra_events.consuming import group_scripts as scripts
from tephra_events.consuming.cursors import Origin, origin_of
from tephra_events.consuming.filters import Filter
from tephra_events.consuming.live import session_at
from tephra_events.consuming.reader import CommonOptions, Wanted, check_options, retry_policy
from tephra_events.consuming.sources import as_log
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.errors import (
    InputError,
    LogError,
    MalformedEntryError,
    NewerFormatError,
    NewLogError,
    TrimmedError,
    UnreachableError,
)
from tephra_events.model.decisions import Decision
from tephra_events.redis_log import lookup
from tephra_events.redis_log.client import PAGE_ENTRIES, entry_of, fields_of, id_before, sortable_id
from tephra_events.redis_log.retry import logger
from tephra_events.redis_log.streams import Log, check_name

_BATCH_ENTRIES = 100
_MOST = 10**8
_RENEWALS = 10
"""How often in `take_over_s` the idle time of the entries that are queued in a member is reset."""
_HOW_TO_RESUME = "call resume() on the group to continue"


class GroupOptions(CommonOptions, total=False):
    """A Group's keyword arguments."""

    member: str
    take_over_s: float
    max_attempts: int
    retry_after_s: float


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


class Message(NamedTuple, Generic[Wanted]):
    """An entry that Redis has delivered to this member, and that is pending until it is acknowledged."""

    decision: Wanted
    attempt: int
    entry: Entry


class GroupMember(Generic[Wanted]):
    """The Redis consumer behind a Group or an AsyncGroup. Each of its requests is harmless to repeat."""

    def __init__(self, log: Log | str, group: str, types: Any, options: GroupOptions) -> None:
        check_options(options, GroupOptions.__optional_keys__)
        self._group = group
        self.name = options.get("member") or f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._filter = Filter(types, options.get("queues"), options.get("namespaces"))
        self._follow, self._cross_logs = options.get("follow", True), options.get("cross_logs", False)
        self._take_over_ms = int(_within("take_over_s", options.get("take_over_s", 30), 0.001) * 1000)
        self._retry_after_ms = int(_within("retry_after_s", options.get("retry_after_s", 1), 0) * 1000)
        self._max_attempts = int(_within("max_attempts", options.get("max_attempts", 5), 1))
        self._retry = retry_policy(options)
        self._log, self._owns_log = as_log(log, options.get("cluster", "default")), isinstance(log, str)
        if not isinstance(self._log, Log):
            raise InputError("a group needs a log in Redis; read an archive with a Reader")
        check_name("group", group)
        self._keys = self._log.key("decisions"), self._log.key(f"group:{group}"), self._log.key(f"dead:{group}")
        self._join(origin_of(options.get("start", "start")))
        self._queue: deque[Message[Wanted]] = deque()
        self._renewed_at = 0.0

    def buffered(self) -> bool:
        return bool(self._queue) and not (self._retry.closed.is_set() or self._renewal_is_due())

    def fill(self) -> bool:
        """The one step that may block. False at the end."""
        if self._retry.closed.is_set():
            self._give_back_queue()
            return False
        if self._queue and not self._renewal_is_due():
            return True
        return self._retry.attempt(self._renew if self._queue else self._read, True)

    def take(self) -> Message[Wanted]:
        return self._queue.popleft()

    def requeue(self, message: Message[Wanted]) -> None:
        """Put a message back without counting an attempt, because the member was told to stop."""
        self._queue.appendleft(message)

    def ack(self, *entries: Entry) -> None:
        words = [word for entry in entries for word in (entry.id, entry.data)]
        self._retry.call(lambda: self._run(scripts.ACK, *words))

    def fail(self, entry: Entry, attempt: int, error: object) -> None:
        cause = f"{type(error).__name__}: {error}" if isinstance(error, Exception) else str(error)
        idle_ms = max(0, self._take_over_ms - (self._retry_after_ms << min(attempt - 1, 32)))
        if self._report_failure(entry, self._max_attempts, idle_ms, cause):
            logger.error("group %s: %s is a dead letter after %d attempts: %r", self._group, entry.id, attempt, cause)
        else:
            logger.warning("group %s: attempt %d at %s failed: %r", self._group, attempt, entry.id, cause)

    def resume(self) -> None:
        if not self._retry.call(partial(self._run, scripts.RESUME)):
            self._retry.call(partial(self._join, Origin()))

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
        self._retry.call(partial(self._log.connection.call, "XDEL", self._keys[2], letter.id))

    def destroy(self) -> None:
        self._queue.clear()
        for command in ("XGROUP", "DESTROY", self._keys[0], self._group), ("DEL", *self._keys[1:]):
            self._retry.call(partial(self._log.connection.call, *command))

    def close(self) -> None:
        self._retry.closed.set()

    def release(self) -> None:
        self._give_back_queue()
        if self._owns_log:
            self._log.close()

    def _join(self, origin: Origin) -> None:
        """Create the group if it is missing. `origin` is looked up only then, since it may have been trimmed."""
        if not self._run(scripts.JOIN, ""):
            if origin.time_us and origin.time_us > self._log.now_us():
                raise InputError("a group cannot start at a time in the future")
            lookup.warn_if_empty(self._log)
            self._run(scripts.JOIN, id_before(session_at(self._log, origin)))

    def _renewal_is_due(self) -> bool:
        return (time.monotonic() - self._renewed_at) * 1000 * _RENEWALS > self._take_over_ms

    def _renew(self) -> bool:
        """Reset the queued entries' idle time, and drop those that another member has claimed."""
        kept = set(self._run(scripts.KEEP, 0, 0, *(message.entry.id for message in self._queue)))
        self._queue = deque(message for message in self._queue if message.entry.id.encode() in kept)
        self._renewed_at = time.monotonic()
        return True

    def _read(self) -> bool:
        """Fetch an entry that is due to be tried again, or else new ones. False at the end."""
        limits = _BATCH_ENTRIES, self._take_over_ms, self._max_attempts, int(self._cross_logs)
        match self._run(scripts.READ, *limits):
            case [b"entries", attempt, items]:
                self._enqueue([entry_of(*item) for item in items], attempt)
            case [b"idle", _, 0] if not self._follow:
                return False
            case [b"idle", after, pending]:
                soon_ms = max(10, min(self._retry_after_ms, self._take_over_ms, lookup.WAIT_MS))
                lookup.wait_for_more(self._log, after.decode(), soon_ms if pending else lookup.WAIT_MS)
            case [outcome, *facts]:
                raise self._gap_error(outcome, [fact.decode(errors="replace") for fact in facts])
        return True

    def _enqueue(self, entries: list[Entry], attempt: int) -> None:
        wanted, unwanted = [], []
        for entry in entries:
            try:
                decision = decode_decision(entry)
            except MalformedEntryError as error:
                self._report_failure(entry, 0, 0, str(error))
                logger.error("group %s: %s; it is now a dead letter", self._group, error)
                continue
            except NewerFormatError:
                self._give_back(entries)
                raise
            if self._filter.passes(decision):
                wanted.append(Message(cast("Wanted", decision), attempt, entry))
            else:
                unwanted.append(entry)
        if unwanted:
            self.ack(*unwanted)
        self._queue, self._renewed_at = deque(wanted), time.monotonic()

    def _report_failure(self, entry: Entry, max_attempts: int, idle_ms: int, cause: str) -> bool:
        """Record a failed attempt. Returns whether the entry became a dead letter."""
        text = cause.encode(errors="replace")[:2000]
        return bool(self._retry.call(partial(self._run, scripts.FAIL, entry.id, max_attempts, idle_ms, text)))

    def _give_back_queue(self) -> None:
        entries, self._queue = [message.entry for message in self._queue], deque()
        if entries:
            with suppress(UnreachableError):  # then they are taken over in the usual time
                self._give_back(entries)

    def _give_back(self, entries: list[Entry]) -> None:
        """Hand entries to the other members at once. Their delivery does not count as an attempt."""
        self._run(scripts.KEEP, self._take_over_ms, 1, *(entry.id for entry in entries))

    def _run(self, script: str, *words: str | bytes | int) -> Any:
        return self._log.connection.call("EVAL", script, 3, *self._keys, self._group, self.name, *words)

    def _gap_error(self, outcome: bytes, facts: list[str]) -> LogError:
        if outcome == b"new log":
            session = sortable_id(facts[0])[0]
            return NewLogError(
                f"Redis lost entries of the log {facts[1]}, and session {session} starts the new log {facts[2]}; the "
                f"group {self._group} may have missed or handled lost decisions; {_HOW_TO_RESUME} from there",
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


def _within(name: str, value: float, least: float) -> float:
    if not least <= value <= _MOST:
        raise InputError(f"{name} must be from {least} to {_MOST:,}, got {value}")
    return value
