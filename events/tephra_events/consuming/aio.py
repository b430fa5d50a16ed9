"""Reader and Group for asyncio. Whatever blocks runs in a thread of their own, and cancelling loses nothing."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, Unpack, overload

from tephra_events.consuming.cursors import Start
from tephra_events.consuming.feeds import Session
from tephra_events.consuming.filters import Types
from tephra_events.consuming.reader import Reader, ReaderOptions, Wanted
from tephra_events.consuming.sources import Source
from tephra_events.model.decisions import Decision

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from tephra_events.consuming.group import Delivery, Group, GroupOptions
    from tephra_events.consuming.membership import DeadLetter
    from tephra_events.redis_log.streams import Log


class _Consumer(Protocol):
    def close(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...
    def _buffered(self) -> bool: ...
    def _fill(self) -> bool: ...


_Inner = TypeVar("_Inner", bound=_Consumer)
_Result = TypeVar("_Result")


class _Threaded(Generic[_Inner]):
    """The loop's default executor is left alone: a few reads that block would use it up."""

    def __init__(self, make: Callable[[], _Inner]) -> None:
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="tephra")
        self._opening = self._threads.submit(make)
        self._opened: _Inner | None = None
        self._filling: Future[bool] | None = None

    def close(self) -> None:
        """Ends the iteration. A signal handler or another task may call it."""
        self._opening.add_done_callback(lambda opened: opened.exception() or opened.result().close())

    async def __aenter__(self) -> Self:
        """Waits for the connection, so `now` is no later than this."""
        await self._inner()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
        leaving = self._threads.submit(self._leave, self._filling)
        self._threads.shutdown(wait=False)
        await _outcome(leaving)

    def _leave(self, filling: Future[bool] | None) -> None:
        if filling:
            filling.exception()
        self._opening.result().__exit__()

    async def _inner(self) -> _Inner:
        self._opened = self._opened or await _outcome(self._opening)
        return self._opened

    async def _call(self, request: Callable[[], _Result]) -> _Result:
        return await _outcome(self._threads.submit(request))

    async def _next(self, take: Callable[[_Inner], _Result | None]) -> _Result:
        inner = self._opened or await self._inner()
        while True:
            if self._filling is None and inner._buffered() and (found := take(inner)) is not None:
                return found
            if not await self._fill(inner):
                raise StopAsyncIteration

    async def _fill(self, inner: _Inner) -> bool:
        """A read that a cancelled caller leaves behind is picked up by the next."""
        filling = self._filling = self._filling or self._threads.submit(inner._fill)
        try:
            return await _outcome(filling)
        finally:
            if filling.done() and self._filling is filling:
                self._filling = None


async def _outcome(future: Future[_Result]) -> _Result:
    waited = asyncio.wrap_future(future)
    waited.add_done_callback(lambda done: done.cancelled() or done.exception())  # else asyncio logs it as unseen
    return await asyncio.shield(waited)


class AsyncReader(_Threaded[Reader[Wanted]]):
    """A Reader for `async for`, with the same arguments."""

    @overload
    def __init__(self, source: Source, *, types: "TypeForm[Wanted]", **options: Unpack[ReaderOptions]) -> None: ...

    @overload
    def __init__(
        self: "AsyncReader[Decision]", source: Source, *, types: Types | None = None, **options: Unpack[ReaderOptions]
    ) -> None: ...

    def __init__(self, source: Source, *, types: Any = None, **options: Unpack[ReaderOptions]) -> None:
        make: Callable[..., Reader[Wanted]] = Reader
        super().__init__(partial(make, source, types=types, **options))

    @property
    def cursor(self) -> str:
        if not self._opening.done():
            raise RuntimeError("the reader has no cursor until it is open: use `async with`")
        return self._opening.result().cursor

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Wanted:
        return await self._next(Reader._take)

    def sessions(self) -> AsyncIterator[Session]:
        return _Repeated(partial(self._next, Reader._take_session))

    async def seek(self, start: Start) -> None:
        reader = await self._inner()
        if filling := self._filling:
            await self._call(filling.exception)
            self._filling = None
        await self._call(partial(reader.seek, start))


class _Repeated(Generic[_Result]):
    """Unlike an async generator, it can be used again after a timeout or an error."""

    def __init__(self, step: Callable[[], Awaitable[_Result]]) -> None:
        self._step = step

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _Result:
        return await self._step()


class AsyncDelivery(Generic[Wanted]):
    def __init__(self, delivery: "Delivery[Wanted]", group: "AsyncGroup[Any]") -> None:
        self.decision, self.attempt = delivery.decision, delivery.attempt
        self._delivery, self._group = delivery, group

    async def ack(self) -> None:
        await self._group._call(self._delivery.ack)

    async def fail(self, error: object = "the handler failed") -> None:
        await self._group._call(partial(self._delivery.fail, error))


class AsyncGroup(_Threaded["Group[Wanted]"], Generic[Wanted]):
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
        def make() -> "Group[Wanted]":
            from tephra_events.consuming.group import Group

            untyped: Callable[..., Group[Wanted]] = Group
            return untyped(log, name, types=types, **options)

        super().__init__(make)

    async def run(self, handler: Callable[[Wanted], Awaitable[object]]) -> None:
        if not callable(handler):
            raise TypeError(f"the handler must be a function, and not {type(handler).__name__}")
        async for delivery in self:
            try:
                if inspect.isawaitable(result := handler(delivery.decision)):
                    await result
            except asyncio.CancelledError:
                delivery._delivery._put_back()
                raise
            except Exception as error:
                await delivery.fail(error)
            else:
                await delivery.ack()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AsyncDelivery[Wanted]:
        return AsyncDelivery(await self._next(lambda group: group._waiting.popleft()), self)

    async def resume(self) -> None:
        await self._call((await self._inner()).resume)

    async def dead_letters(self) -> "list[DeadLetter]":
        group = await self._inner()
        return await self._call(lambda: list(group.dead_letters()))

    async def forget(self, letter: "DeadLetter") -> None:
        await self._call(partial((await self._inner()).forget, letter))

    async def destroy(self) -> None:
        await self._call((await self._inner()).destroy)
