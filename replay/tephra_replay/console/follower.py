"""Keeping a worker at the end of the log, through outages of Redis and losses of its data."""

import asyncio
import time
from http import HTTPStatus

import structlog

from tephra_events.errors import TephraError, UnreachableError
from tephra_replay.console.errors import RefusedError
from tephra_replay.console.health import Health, read_health
from tephra_replay.console.replica import Extent, Start
from tephra_replay.console.source import Source
from tephra_replay.console.workers import PastWorkers, Worker

POLL_EVERY_S = 0.25
RETRY_AFTER_S = 1.0
NO_SESSIONS = "the log has no sessions yet; they begin when `tephra run` has read its first changes"

logger = structlog.get_logger()


class Follower:
    """The worker at the end of the log, and what is known of Redis.

    The first worker starts at the last checkpoint, so that it is soon there. A second one reads the whole history
    meanwhile, and takes its place.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._log = source, source.log()
        self.past = PastWorkers(source)
        self.extent: Extent | None = None
        self.health: Health | None = None
        self.problem: str | None = None
        """Why the worker is behind the end of the log, or why there is no worker."""
        self.has_tried = asyncio.Event()
        self.log_generation = 0
        """Rises whenever a session's number may have come to mean another session."""
        self._worker: Worker | None = None
        self._successor: asyncio.Task[Worker] | None = None

    @property
    def worker(self) -> Worker:
        if self._worker is None:
            raise RefusedError(self.problem or "the console is reading the log", HTTPStatus.SERVICE_UNAVAILABLE)
        return self._worker

    @property
    def is_indexing(self) -> bool:
        return self._successor is not None

    async def run(self) -> None:
        try:
            while True:
                began_s = time.monotonic()
                await self._step()
                self.has_tried.set()
                self.past.drop_idle()
                loading_s = 0 if self._worker else time.monotonic() - began_s  # a damaged log must not keep a core busy
                await asyncio.sleep(RETRY_AFTER_S + loading_s if self.problem else POLL_EVERY_S)
        finally:
            self._drop_workers()

    async def _step(self) -> None:
        problem = None
        try:
            await self._keep_up()
        except UnreachableError as error:
            problem, self.health = str(error), None  # the worker goes on answering from what it has
        except TephraError as error:
            problem = str(error)
            self._drop_workers()
        if problem != self.problem:
            if problem:
                logger.warning("not following the log", cause=problem)
            else:
                logger.info("following the log")
        self.problem = problem

    async def _keep_up(self) -> None:
        is_behind = False
        if log := self._log:
            closed = await asyncio.to_thread(log.closing)
            self.health = await asyncio.to_thread(read_health, log, closed)
            if closed is None:
                raise RefusedError(NO_SESSIONS)
            is_behind = self.extent is not None and closed.hash != self.extent.last_hash
        if self._worker is None:
            await self._start()
        elif self._successor and self._successor.done():
            await self._hand_over(self._successor)
        elif is_behind or not self._worker.is_alive:
            self.extent = await self._worker.follow()

    async def _start(self) -> None:
        worker = await _loaded(Worker(self._source, Start()))
        self._worker, self.extent = worker, await worker.follow()
        if self.extent.indexed_from > self.extent.first_session:
            self._start_successor()

    def _start_successor(self) -> None:
        self._successor = asyncio.create_task(_loaded(Worker(self._source, Start(indexes_all=True))))

    async def _hand_over(self, successor: asyncio.Task[Worker]) -> None:
        self._successor = None
        try:
            worker = successor.result()
        except UnreachableError:
            self._start_successor()
        except TephraError as error:
            logger.warning("charts and evictions leave out the older sessions", cause=str(error))
        else:
            self.worker.retire()
            self._worker = worker
            self.extent = await worker.follow()

    def _drop_workers(self) -> None:
        if self._successor and not self._successor.cancel() and not self._successor.exception():
            self._successor.result().kill()
        if self._worker:
            self._worker.kill()
            self.log_generation += 1
        self._worker = self._successor = self.extent = None
        self.past.drop_all()


async def _loaded(worker: Worker) -> Worker:
    try:
        await worker.follow()
    except BaseException:
        worker.kill()
        raise
    return worker
