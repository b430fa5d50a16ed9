"""The server's side of the workers: starting one, asking it, and keeping a few for past sessions."""

import asyncio
import multiprocessing
import pickle
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

from tephra_events.errors import TephraError
from tephra_replay.console import worker
from tephra_replay.console.errors import RefusedError
from tephra_replay.console.mentions import Mentions
from tephra_replay.console.replica import Extent, Start
from tephra_replay.console.source import Source
from tephra_replay.console.worker import Reply, Request

MOST_PAST_WORKERS = 3
IDLE_S = 300

# A fork of the server would inherit its threads' locks and its clients' sockets.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([worker.__name__, "tephra_replay.console.views"])


class WorkerEndedError(TephraError):
    """A worker, or its fork, ended without an answer."""

    def __init__(self) -> None:
        super().__init__("a worker process ended without an answer; it may have run out of memory")


class Worker:
    """A process with a replica. Requests wait until it has loaded."""

    def __init__(self, source: Source, start: Start) -> None:
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        with theirs:
            self._process = _PROCESSES.Process(target=worker.serve, args=(theirs, source, start), daemon=True)
            self._process.start()
        self.has_loaded, self.users, self.used_s = False, 0, time.monotonic()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    async def follow(self) -> Extent:
        extent: Extent = await self._call(worker.FOLLOW, b"")
        self.has_loaded = True
        return extent

    async def mentions(self) -> Mentions | None:
        mentions: Mentions | None = await self._call(worker.MENTIONS, b"")
        return mentions

    async def ask(self, request: Request) -> Reply:
        """Send a request. Cancelling the call kills the fork that is answering it."""
        reply: Reply = await self._call(worker.ASK, pickle.dumps(request))
        return reply

    def retire(self) -> None:
        """Let the worker exit once it has forked for the requests that it has received."""
        self._control.close()

    def kill(self) -> None:
        self.retire()
        self._process.kill()

    async def _call(self, kind: bytes, message: bytes) -> Any:
        ours, theirs = socket.socketpair()
        with ours:
            try:
                with theirs:
                    socket.send_fds(self._control, [kind], [theirs.fileno()])
                answer = pickle.loads(await _exchange(ours, message))
            except (OSError, EOFError, pickle.UnpicklingError):
                raise WorkerEndedError from None
        if isinstance(answer, TephraError):
            raise answer
        return answer


async def _exchange(channel: socket.socket, message: bytes) -> bytes:
    loop, parts = asyncio.get_running_loop(), []
    channel.setblocking(False)
    if message:
        await loop.sock_sendall(channel, message)
    while part := await loop.sock_recv(channel, 2**20):
        parts.append(part)
    return b"".join(parts)


class PastWorkers:
    """The workers of the past sessions that were last asked about."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._workers: dict[int, Worker] = {}

    def has_loaded(self, number: int) -> bool:
        return number in self._workers and self._workers[number].has_loaded

    @asynccontextmanager
    async def at(self, number: int, latest: Worker) -> AsyncIterator[Worker]:
        """A loaded worker for that session. It is not dropped for another while it is in use."""
        mentions = None if number in self._workers else await latest.mentions()
        found = self._workers.get(number) or self._start(number, mentions)
        found.users += 1
        try:
            await self._load(number, found)
            yield found
        finally:
            found.users, found.used_s = found.users - 1, time.monotonic()

    def drop_idle(self) -> None:
        for number, found in list(self._workers.items()):
            if not found.users and time.monotonic() - found.used_s > IDLE_S:
                self._drop(number)

    def drop_all(self) -> None:
        for number in list(self._workers):
            self._drop(number)

    async def _load(self, number: int, found: Worker) -> None:
        try:
            await found.follow()
        except TephraError:
            self._drop(number)
            raise

    def _start(self, number: int, mentions: Mentions | None) -> Worker:
        if len(self._workers) >= MOST_PAST_WORKERS:
            idle = [(found.used_s, other) for other, found in self._workers.items() if not found.users]
            if not idle:
                busy = f"{MOST_PAST_WORKERS} other past moments are being loaded; try again in a few seconds"
                raise RefusedError(busy, HTTPStatus.TOO_MANY_REQUESTS)
            self._drop(min(idle)[1])
        self._workers[number] = Worker(self._source, Start(number, mentions=mentions))
        return self._workers[number]

    def _drop(self, number: int) -> None:
        if found := self._workers.pop(number, None):
            found.kill()
