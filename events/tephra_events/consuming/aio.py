"""Reader and Group for asyncio. Blocking calls run in threads of their own, and cancelling loses nothing."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, Unpack, overload

from tephra_events.consuming.cursors import Start
from tephra_events.consuming.feeds import Session
from tephra_events.consuming.filters import Types
from tephra_events.consuming.reader import ReadBuffer, ReaderOptions, Wanted, check_handler
from tephra_events.consuming.sources import Source
from tephra_events.model.decisions import Decision

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from tephra_events.consuming.group import Delivery
    from tephra_events.consuming.member import DeadLetter, GroupMember, GroupOptions
    from tephra_events.redis_log.streams import Log


class _Consumer(Protocol):
    def close(self) -> None: ...
    def release(self) -> None: ...
    def buffered(self) -> bool: ...
    def fill(self) -> bool: ...


_Inner = TypeVar("_Inner", bound=_Consumer)
_Result = TypeVar("_Result")


class _Threaded(Generic[_Inner]):
    """A consumer that runs in its own threads: a few reads that block would use up the loop's default executor."""

    def __init__(self, make: Callable[[], _Inner]) -> None:
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="tephra")
        self._opening = self._threads.submit(make)
        self._opened: _Inner | None = None
        self._filling: Future[bool] | None = None

    def close(self) -> None:
        """Ends the iteration. A signal handler or another task may call it."""
        self._opening.add_done_callback(lambda opened: opened.exception() or opened.result().close())

    async def __aenter__(self) -> Self:
        """Waits for the connection, so that `start="now"` is no later than this call."""
        await self._inner()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
        leaving = self._threads.submit(self._release, self._filling)
        self._threads.shutdown(wait=False)
        await _outcome(leaving)

    def _release(self, filling: Future[bool] | None) -> None:
        if filling:
            filling.exception()
        self._opening.result().release()

    async def _inner(self) -> _Inner:
        self._opened = self._opened or await _outcome(self._opening)
        return self._opened

    async def _in_thread(self, request: Callable[[], _Result]) -> _Result:
        return await _outcome(self._threads.submit(request))

    async def _next(self, take: Callable[[_Inner], _Result | None]) -> _Result:
        inner = self._opened or await self._inner()
        while True:
            if self._filling is None and inner.buffered() and (found := take(inner)) is not None:
                return found
            if not await self._fill(inner):
                raise StopAsyncIteration

    async def _fill(self, inner: _Inner) -> bool:
        """Fetch more. If a cancelled caller left a read running, this call takes its result."""
        filling = self._filling = self._filling or self._threads.submit(inner.fill)
        try:
            return await _outcome(filling)
        finally:
            if filling.done() and self._filling is filling:
                self._filling = None


async def _outcome(future: Future[_Result]) -> _Result:
    waited = asyncio.wrap_future(future)
    waited.add_done_callback(lambda done: done.cancelled() or done.exception())  # else asyncio logs it as unseen
    return await asyncio.shield(waited)


class AsyncReader(_Threaded[ReadBuffer[Wanted]]):
    """A Reader for `async for`, with the same arguments."""

    @overload
    def __init__(self, source: Source, *, types: "TypeForm[Wanted]", **options: Unpack[ReaderOptions]) -> None: ...

    @overload
    def __init__(
        self: "AsyncReader[Decision]", source: Source, *, types: Types | None = None, **options: Unpack[ReaderOptions]
    ) -> None: ...

    def __init__(self, source: Source, *, types: Any = None, **options: Unpack[ReaderOptions]) -> None:
        super().__init__(partial(ReadBuffer, source, types, options))

    @property
    def cursor(self) -> str:
        if not self._opening.done():
            raise RuntimeError("the reader has no cursor until it is open: use `async with`")
        return self._opening.result().cursor

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Wanted:
        return await self._next(ReadBuffer.take)

    def sessions(self) -> AsyncIterator[Session]:
        return _Repeated(partial(self._next, ReadBuffer.take_session))

    async def seek(self, start: Start) -> None:
        reader = await self._inner()
        if filling := self._filling:
            await self._in_thread(filling.exception)
            self._filling = None
        await self._in_thread(partial(reader.seek, start))


class _Repeated(Generic[_Result]):
    """An async iterator that, unlike an async generator, can be used again after a timeout or an error."""

    def __init__(self, step: Callable[[], Awaitable[_Result]]) -> None:
        self._step = step

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _Result:
        return await self._step()


class AsyncDelivery(Generic[Wanted]):
    """A Delivery for asyncio."""

    def __init__(self, delivery: "Delivery[Wanted]", group: "AsyncGroup[Any]") -> None:
        self.decision, self.attempt = delivery.decision, delivery.attempt
        self._delivery, self._in_thread = delivery, group._in_thread  # noqa: SLF001 (the signature is public)

    async def ack(self) -> None:
        await self._in_thread(self._delivery.ack)

    async def fail(self, error: object = "the handler failed") -> None:
        await self._in_thread(partial(self._delivery.fail, error))


class AsyncGroup(_Threaded["GroupMember[Wanted]"], Generic[Wanted]):
    """A Group for asyncio, with the same arguments."""

    @overload
    def __init__(
        self,
        log: "Log | str",
        name: str,
        *,
        types: "TypeForm[Wanted]",
        **options: Unpack["GroupOptions"],
    ) -> None: ...

    @overload
    def __init__(
        self: "AsyncGroup[Decision]",
        log: "Log | str",
        name: str,
        *,
        types: Types | None = None,
        **options: Unpack["GroupOptions"],
    ) -> None: ...

    def __init__(self, log: "Log | str", name: str, *, types: Any = None, **options: Unpack["GroupOptions"]) -> None:
        def make() -> "GroupMember[Wanted]":
            from tephra_events.consuming.member import GroupMember

            return GroupMember(log, name, types, options)

        super().__init__(make)

    async def run(self, handler: Callable[[Wanted], Awaitable[object]]) -> None:
        check_handler(handler)
        member = await self._inner()
        async for message in _Repeated(partial(self._next, lambda _: member.take())):
            try:
                if inspect.isawaitable(result := handler(message.decision)):
                    await result
            except asyncio.CancelledError:
                member.requeue(message)
                raise
            except Exception as error:
                await self._in_thread(partial(member.fail, message.entry, message.attempt, error))
            else:
                await self._in_thread(partial(member.ack, message.entry))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AsyncDelivery[Wanted]:
        from tephra_events.consuming.group import Delivery

        return AsyncDelivery(await self._next(lambda member: Delivery(*member.take(), member)), self)

    async def resume(self) -> None:
        await self._in_thread((await self._inner()).resume)

    async def dead_letters(self) -> "list[DeadLetter]":
        return await self._in_thread(partial(list, (await self._inner()).dead_letters()))

    async def forget(self, letter: "DeadLetter") -> None:
        await self._in_thread(partial((await self._inner()).forget, letter))

    async def destroy(self) -> None:
        await self._in_thread((await self._inner()).destroy)
