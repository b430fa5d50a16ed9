"""Reading the decisions in order, each once, with an error at any gap."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack, cast, overload

from tephra_events.consuming.cursors import Origin, Start, origin_of
from tephra_events.consuming.feeds import Feed, Session
from tephra_events.consuming.filters import Filter, Names, Types
from tephra_events.consuming.sources import Source, is_log, open_source
from tephra_events.consuming.stored import StoredFeed
from tephra_events.encoding.assembler import Cursor
from tephra_events.model.decisions import Decision, NumberedDecision
from tephra_events.redis_log.retry import RetryPolicy

if TYPE_CHECKING:
    from typing_extensions import TypeForm

Wanted = TypeVar("Wanted", bound=NumberedDecision, covariant=True)
_RETRY_WITHOUT_FOLLOW_S = 30


class CommonOptions(TypedDict, total=False):
    """The keyword arguments that a Reader and a Group share."""

    cluster: str
    start: Start
    follow: bool
    queues: Names | None
    namespaces: Names | None
    cross_logs: bool
    retry_for_s: float | None


class ReaderOptions(CommonOptions, total=False):
    """A Reader's keyword arguments."""

    after: str | bytes | None
    changes: bool


class Reader(Generic[Wanted]):
    """An iterator over a log's decisions. `sessions()` gives whole sessions instead.

    source:       a Log, Archive or other History; or a Redis URL (with `cluster`), an archive's path or a folder
    start:        "start" (the oldest session there is), "now", a session's number, or a time
    after:        a stored `cursor`, which takes the place of `start`
    follow:       at the end of a log in Redis, wait for more
    types, queues, namespaces:  only decisions that match all that are given
    changes:      give each of `sessions()` the changes that it applied
    cross_logs:   continue into a new log id, unless decisions that this reader has read were lost
    retry_for_s:  how long to retry in an outage. Default: for ever when following, else 30 seconds

    Raises UnreachableError if Redis cannot be reached at first. Reading raises TrimmedError and NewLogError.
    """

    @overload
    def __init__(self, source: Source, *, types: "TypeForm[Wanted]", **options: Unpack[ReaderOptions]) -> None: ...

    @overload
    def __init__(
        self: "Reader[Decision]", source: Source, *, types: Types | None = None, **options: Unpack[ReaderOptions]
    ) -> None: ...

    def __init__(self, source: Source, *, types: Any = None, **options: Unpack[ReaderOptions]) -> None:
        self._buffer = ReadBuffer[Wanted](source, types, options)

    @property
    def cursor(self) -> str:
        """Text to store. Pass it as `after` to continue behind all that has been yielded or filtered out."""
        return self._buffer.cursor

    def __iter__(self) -> Iterator[Wanted]:
        while self._buffer.buffered() or self._buffer.fill():
            while (decision := self._buffer.take()) is not None:
                yield decision

    def sessions(self) -> Iterator[Session]:
        """Whole sessions. With a filter, each has only the decisions that match, and empty sessions are left out."""
        while self._buffer.buffered() or self._buffer.fill():
            while session := self._buffer.take_session():
                yield session

    def poll(self) -> list[Wanted] | None:
        """The decisions that arrive within about half a second, or None at the end. It suits a loop with other work."""
        return list(iter(self._buffer.take, None)) if self._buffer.buffered() or self._buffer.fill() else None

    def seek(self, start: Start) -> None:
        """Continue from another place, such as the `resume_at` of an error."""
        self._buffer.seek(start)

    def close(self) -> None:
        """Ends the iteration. Another thread or a signal handler may call it."""
        self._buffer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._buffer.release()


class ReadBuffer(Generic[Wanted]):
    """The sessions that a Reader or an AsyncReader has fetched and not yet handed out."""

    def __init__(self, source: Source, types: Any, options: ReaderOptions) -> None:
        check_options(options, ReaderOptions.__optional_keys__)
        self._options = options
        self._filter = Filter(types, options.get("queues"), options.get("namespaces"))
        origin = origin_of(options.get("start", "start"), options.get("after"))
        self._retry, self._closed = retry_policy(options), False
        self._history = open_source(source, options.get("cluster", "default"))
        self._log = self._history if is_log(self._history) else None
        self._owns_log = self._history is not source
        self._begin(origin)

    def _begin(self, origin: Origin) -> None:
        changes, cross_logs = self._options.get("changes", False), self._options.get("cross_logs", False)
        if self._log:
            from tephra_events.consuming.live import LiveFeed

            follow = self._options.get("follow", True)
            self._feed: Feed = LiveFeed(self._log, origin, follow=follow, changes=changes, cross_logs=cross_logs)
        else:
            self._feed = StoredFeed(self._history, origin, changes=changes, cross_logs=cross_logs)
        self._sessions: deque[Session] = deque()
        self._index = 0
        """How many decisions of the first session have been handed out."""
        self._last: Decision | None = None

    @property
    def cursor(self) -> str:
        return str(Cursor.of(self._last)) if self._last else self._feed.beginning.as_cursor()

    def seek(self, start: Start) -> None:
        origin = origin_of(start)
        self._retry.call(lambda: self._begin(origin))

    def close(self) -> None:
        self._closed = True
        self._retry.closed.set()

    def release(self) -> None:
        if self._log and self._owns_log:
            self._log.close()

    def buffered(self) -> bool:
        return bool(self._sessions) and not self._closed

    def fill(self) -> bool:
        """The one step that may block. False at the end."""
        if self._closed:
            return False
        sessions = self._retry.attempt(self._feed.next_sessions, otherwise=cast("list[Session]", []))
        self._sessions.extend(sessions or ())
        return sessions is not None

    def take(self) -> Wanted | None:
        while self._sessions and not self._closed:
            closed, decisions, _ = self._sessions[0]
            if self._index < len(decisions):
                self._last = decisions[self._index]
                self._index += 1
            else:
                self._last, self._index = closed, 0
                self._sessions.popleft()
            if not self._filter.narrows or self._filter.passes(self._last):
                return self._last  # type: ignore[return-value]
        return None

    def take_session(self) -> Session | None:
        while self.buffered():
            closed, decisions, changes = self._sessions.popleft()
            wanted = [decision for decision in decisions[self._index :] if self._filter.passes(decision)]
            self._last, self._index = closed, 0
            if wanted or changes or self._filter.passes(closed):
                return Session(closed, wanted, changes)
        return None


def retry_policy(options: CommonOptions) -> RetryPolicy:
    return RetryPolicy(options.get("retry_for_s", None if options.get("follow", True) else _RETRY_WITHOUT_FOLLOW_S))


def check_handler(handler: object) -> None:
    """Otherwise every call would fail, and every decision would become a dead letter."""
    if not callable(handler):
        raise TypeError(f"the handler must be a function, not {type(handler).__name__}")


def check_options(given: Iterable[str], known: frozenset[str]) -> None:
    """A misspelt filter would otherwise let everything through."""
    if unknown := sorted(set(given) - known):
        raise TypeError(f"unknown argument {unknown[0]!r}; the arguments are {', '.join(sorted({*known, 'types'}))}")
