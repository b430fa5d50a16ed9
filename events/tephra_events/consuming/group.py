"""Consumer groups: members share the decisions, and each is handled at least once."""

import inspect
import os
import secrets
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, Unpack, cast, overload

from tephra_events.consuming.cursors import origin_of
from tephra_events.consuming.filters import Filter, Types
from tephra_events.consuming.membership import Batch, DeadLetter, Membership
from tephra_events.consuming.reader import CommonOptions, Wanted, check_options, patience_for
from tephra_events.consuming.sources import as_log
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.errors import InputError, MalformedEntryError, NewerFormatError, UnreachableError
from tephra_events.model.decisions import Decision
from tephra_events.redis_log import lookup
from tephra_events.redis_log.retry import logger
from tephra_events.redis_log.streams import Log

if TYPE_CHECKING:
    from typing_extensions import TypeForm

_BATCH_ENTRIES = 100
_MOST = 10**8
_RENEWALS = 10
"""How often in `take_over_s` the entries that wait their turn in a member are marked as still in hand."""


class GroupOptions(CommonOptions, total=False):
    member: str
    take_over_s: float
    max_attempts: int
    retry_after_s: float


@dataclass(frozen=True)
class Delivery(Generic[Wanted]):
    """A decision that comes again, to this member or another, until it is acknowledged."""

    decision: Wanted
    attempt: int
    _entry: Entry = field(repr=False)
    _group: "Group[Any]" = field(repr=False)

    def ack(self) -> None:
        self._group._ack([self._entry])

    def fail(self, error: object = "the handler failed") -> None:
        """It comes again after a pause, or becomes a dead letter if this was its last attempt."""
        self._group._fail(self, f"{type(error).__name__}: {error}" if isinstance(error, Exception) else str(error))

    def _put_back(self) -> None:
        """A member that is told to stop has not failed at it."""
        self._group._waiting.appendleft(self)


class Group(Generic[Wanted]):
    """One member of a group, which is made if it does not exist. Call `run`, or iterate over it for deliveries.

    member:         a name for `tephra status` and dead letters. Default: one that is unique
    start:          where a new group begins
    follow:         if false, stop when the whole group has nothing left to do
    take_over_s:    an entry that is not acknowledged for this long (30) goes to another member
    max_attempts:   after this many (5) it becomes a dead letter
    retry_after_s:  the pause (1) after a first failure. It doubles, up to `take_over_s`

    The other arguments are Reader's. Every member of a group must have the same filters and limits.
    """

    @overload
    def __init__(
        self,
        log: Log | str,
        name: str,
        *,
        types: "TypeForm[Wanted]",
        **options: Unpack[GroupOptions],
    ) -> None: ...

    @overload
    def __init__(
        self: "Group[Decision]",
        log: Log | str,
        name: str,
        *,
        types: Types | None = None,
        **options: Unpack[GroupOptions],
    ) -> None: ...

    def __init__(self, log: Log | str, name: str, *, types: Any = None, **options: Unpack[GroupOptions]) -> None:
        check_options(options, GroupOptions.__optional_keys__)
        self.name = name
        self.member = options.get("member") or f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._filter = Filter(types, options.get("queues"), options.get("namespaces"))
        self._follow, self._cross_logs = options.get("follow", True), options.get("cross_logs", False)
        self._take_over_ms = int(_within("take_over_s", options.get("take_over_s", 30), 0.001) * 1000)
        self._retry_after_ms = int(_within("retry_after_s", options.get("retry_after_s", 1), 0) * 1000)
        self._max_attempts = int(_within("max_attempts", options.get("max_attempts", 5), 1))
        self._patience = patience_for(options)
        self._log, self._owns_log = as_log(log, options.get("cluster", "default")), isinstance(log, str)
        if not isinstance(self._log, Log):
            raise InputError("a group needs a log in Redis; read an archive with a Reader")
        self._redis = Membership(self._log, name, self.member)
        self._redis.join(origin_of(options.get("start", "start")))
        self._waiting: deque[Delivery[Wanted]] = deque()
        self._renewed_at = 0.0

    def run(self, handler: Callable[[Wanted], object]) -> None:
        """Call the handler with each decision. Returning acknowledges it, and raising an Exception fails it."""
        if not callable(handler):
            raise TypeError(f"the handler must be a function, and not {type(handler).__name__}")
        for delivery in self:
            try:
                result = handler(delivery.decision)
            except KeyboardInterrupt:
                delivery._put_back()
                raise
            except Exception as error:
                delivery.fail(error)
                continue
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("the handler is a coroutine function, which needs an AsyncGroup")
            delivery.ack()

    def __iter__(self) -> Iterator[Delivery[Wanted]]:
        while self._fill():
            if self._buffered():
                yield self._waiting.popleft()

    def resume(self) -> None:
        """After TrimmedError or NewLogError, accept the loss for the whole group, and go on with what is there."""
        self._patience.insist(self._redis.resume)

    def dead_letters(self) -> Iterator[DeadLetter]:
        """Oldest first. They stay until `forget` is called."""
        return self._redis.dead_letters()

    def forget(self, letter: DeadLetter) -> None:
        self._patience.insist(lambda: self._redis.forget(letter))

    def destroy(self) -> None:
        """Delete the group, with its place and its dead letters."""
        self._waiting.clear()
        self._patience.insist(self._redis.destroy)

    def close(self) -> None:
        """Ends the iteration after the delivery in hand. Another thread or a signal handler may call it."""
        self._patience.closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._give_back()
        if self._owns_log:
            self._log.close()

    def _buffered(self) -> bool:
        return bool(self._waiting) and not (self._patience.closed.is_set() or self._renewal_is_due())

    def _renewal_is_due(self) -> bool:
        return (time.monotonic() - self._renewed_at) * 1000 * _RENEWALS > self._take_over_ms

    def _fill(self) -> bool:
        """The one step that may block. False at the end."""
        if self._patience.closed.is_set():
            self._give_back()
            return False
        if self._waiting and not self._renewal_is_due():
            return True
        return self._patience.once(self._renew if self._waiting else self._read, True)

    def _renew(self) -> bool:
        kept = self._redis.keep([delivery._entry.id for delivery in self._waiting])
        self._waiting = deque(delivery for delivery in self._waiting if delivery._entry.id in kept)
        self._renewed_at = time.monotonic()
        return True

    def _read(self) -> bool:
        found = self._redis.read(_BATCH_ENTRIES, self._take_over_ms, self._max_attempts, self._cross_logs)
        if isinstance(found, Batch):
            self._sort(found)
        elif self._follow or found.pending:
            soon_ms = max(10, min(self._retry_after_ms, self._take_over_ms, lookup.WAIT_MS))
            lookup.wait_for_more(self._log, found.after, soon_ms if found.pending else lookup.WAIT_MS)
        else:
            return False
        return True

    def _sort(self, batch: Batch) -> None:
        wanted, unwanted = [], []
        for entry in batch.entries:
            try:
                decision = decode_decision(entry)
            except MalformedEntryError as error:
                self._patience.insist(partial(self._redis.fail, entry, 0, 0, str(error)))
                logger.error("group %s: %s; it is now a dead letter", self.name, error)
                continue
            except NewerFormatError:
                self._redis.give_back([entry.id for entry in batch.entries], self._take_over_ms)
                raise
            if self._filter.passes(decision):
                wanted.append(Delivery(cast("Wanted", decision), batch.attempt, entry, self))
            else:
                unwanted.append(entry)
        if unwanted:
            self._ack(unwanted)
        self._waiting, self._renewed_at = deque(wanted), time.monotonic()

    def _ack(self, entries: list[Entry]) -> None:
        self._patience.insist(lambda: self._redis.ack(entries))

    def _fail(self, delivery: Delivery[Wanted], cause: str) -> None:
        entry, attempt = delivery._entry, delivery.attempt
        idle_ms = max(0, self._take_over_ms - (self._retry_after_ms << min(attempt - 1, 32)))
        if self._patience.insist(lambda: self._redis.fail(entry, self._max_attempts, idle_ms, cause)):
            logger.error("group %s: %s is a dead letter after %d attempts: %r", self.name, entry.id, attempt, cause)
        else:
            logger.warning("group %s: attempt %d at %s failed: %r", self.name, attempt, entry.id, cause)

    def _give_back(self) -> None:
        ids, self._waiting = [delivery._entry.id for delivery in self._waiting], deque()
        if ids:
            with suppress(UnreachableError):  # then they are taken over in the usual time
                self._redis.give_back(ids, self._take_over_ms)


def _within(name: str, value: float, least: float) -> float:
    if not least <= value <= _MOST:
        raise InputError(f"{name} must be from {least} to {_MOST:,}, and not {value}")
    return value
