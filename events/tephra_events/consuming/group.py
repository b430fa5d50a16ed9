"""Consumer groups: members share the decisions, and each is handled at least once."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Self, Unpack, overload

from tephra_events.consuming.filters import Types
from tephra_events.consuming.member import DeadLetter, GroupMember, GroupOptions, Message
from tephra_events.consuming.reader import Wanted, check_handler
from tephra_events.encoding.codec import Entry
from tephra_events.model.decisions import Decision
from tephra_events.redis_log.streams import Log

if TYPE_CHECKING:
    from typing_extensions import TypeForm


@dataclass(frozen=True)
class Delivery(Generic[Wanted]):
    """A decision that is delivered again, to this member or another, until it is acknowledged."""

    decision: Wanted
    attempt: int
    _entry: Entry = field(repr=False)
    _group: GroupMember[Any] = field(repr=False)

    def ack(self) -> None:
        self._group.ack(self._entry)

    def fail(self, error: object = "the handler failed") -> None:
        """The decision is delivered again after a pause, or becomes a dead letter if this was its last attempt."""
        self._group.fail(self._entry, self.attempt, error)


class Group(Generic[Wanted]):
    """One member of a group, which is created if needed. Call `run`, or iterate over it for deliveries.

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
        self._member = GroupMember[Wanted](log, name, types, options)
        self.name, self.member = name, self._member.name

    def run(self, handler: Callable[[Wanted], object]) -> None:
        """Call the handler with each decision. Returning acknowledges it, and raising an Exception fails it."""
        check_handler(handler)
        for message in self._messages():
            try:
                result = handler(message.decision)
            except KeyboardInterrupt:
                self._member.requeue(message)
                raise
            except Exception as error:
                self._member.fail(message.entry, message.attempt, error)
                continue
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("the handler is a coroutine function, which needs an AsyncGroup")
            self._member.ack(message.entry)

    def __iter__(self) -> Iterator[Delivery[Wanted]]:
        for message in self._messages():
            yield Delivery(*message, self._member)

    def resume(self) -> None:
        """After TrimmedError or NewLogError, accept the loss for the whole group, and continue with what is left."""
        self._member.resume()

    def dead_letters(self) -> Iterator[DeadLetter]:
        """The decisions that the group gave up on, oldest first. They stay until `forget` is called."""
        return self._member.dead_letters()

    def forget(self, letter: DeadLetter) -> None:
        self._member.forget(letter)

    def destroy(self) -> None:
        """Delete the group, with its position and its dead letters."""
        self._member.destroy()

    def close(self) -> None:
        """Ends the iteration after the current delivery. Another thread or a signal handler may call it."""
        self._member.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._member.release()

    def _messages(self) -> Iterator[Message[Wanted]]:
        while self._member.fill():
            if self._member.buffered():
                yield self._member.take()
