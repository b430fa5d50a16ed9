"""Starting, feeding and stopping the parts that write to Kubernetes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from tephra_daemon.kube.act.dra.claim_client import ClaimClient
from tephra_daemon.kube.act.dra.cleaner import ClaimCleaner
from tephra_daemon.kube.act.dra.ledger import DeviceLedger
from tephra_daemon.kube.act.dra.preparer import ClaimPreparer
from tephra_daemon.kube.act.events import WRITERS, EventRecorder
from tephra_daemon.kube.act.executor import BINDERS, Executor
from tephra_daemon.kube.act.handshake.node_lock import NodeLocks
from tephra_daemon.kube.act.handshake.sequencer import Handshakes
from tephra_daemon.kube.act.pod_client import PodClient
from tephra_daemon.kube.act.queues import clear_group_counts, create_missing_queues
from tephra_daemon.kube.act.status_writer import StatusWriter
from tephra_daemon.kube.act.volumes import VolumeBinder
from tephra_daemon.kube.client.api import Api
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import AppliedSession, Mirror
from tephra_daemon.kube.watch.outbox import Outbox
from tephra_events.model.checkpoint import START_ID

_DRAIN_S, _CLEAR_S = 5.0, 2.0
_BUSY_POLL_S, _MOST_BUSY_POLLS = 0.02, 150


class Actuator:
    """The parts that write: the executor, status writer, volume binder, claim cleaner and event recorder."""

    def __init__(
        self,
        api: Api,
        cache: InformerCache,
        mirror: Mirror,
        outbox: Outbox,
        tasks: asyncio.TaskGroup,
        check_lease: Callable[[], None],
        handshake_timeout_s: float,
    ) -> None:
        self._api, self._cache, self._mirror, self._tasks, self._check_lease = api, cache, mirror, tasks, check_lease
        self._events = EventRecorder(api, cache, check_lease)
        self._volumes = VolumeBinder(api, cache, mirror, check_lease)
        pods = PodClient(api, cache, mirror, check_lease)
        self._statuses = StatusWriter(api, cache, mirror, pods, self._events, check_lease)
        handshakes = Handshakes(pods, NodeLocks(api, cache, check_lease), cache, mirror, tasks, handshake_timeout_s)
        claims, ledger = ClaimClient(api, cache, check_lease), DeviceLedger(cache)
        self._cleaner = ClaimCleaner(claims, pods, ledger, cache, mirror)
        preparer = ClaimPreparer(claims, pods, ledger, cache, mirror)
        self.executor = Executor(pods, handshakes, preparer, cache, mirror, self._events, outbox.send, tasks)
        self._since: str | None = None
        self._synced = START_ID
        self._writers: list[asyncio.Task[None]] = []

    def start(self, since: str, synced: str, now_us: int) -> None:
        """Carry out the sessions from the one that applies the change `since`. Earlier decisions are void."""
        self._since, self._synced = since, synced
        self._cache.listeners.append(self._statuses.on_update)
        self._cleaner.take_over()
        self.executor.started_us = now_us
        if self._mirror.has_applied(since):
            self.executor.resume()

    def follow(self, applied: AppliedSession) -> None:
        if not (self._since and self._mirror.has_applied(self._since)):
            return
        if not self._mirror.has_applied(self._synced):
            self.executor.take_over(applied.decisions)
            return
        self.executor.submit(applied.decisions)
        self._statuses.enqueue(applied.jobs)
        self._cleaner.enqueue(applied.jobs)
        self._volumes.wake()
        if not self._writers:
            self._start_writing()

    def _start_writing(self) -> None:
        """Call it only once a session has seen the sync: until then the state may be a trial's, or days old."""
        statuses = self._statuses
        statuses.enqueue(self._mirror.cluster.jobs)
        writers = (
            *(statuses.write_groups(), statuses.write_pods(), statuses.write_queues(), self._volumes.run()),
            self._cleaner.run(),
            create_missing_queues(self._api, self._cache, self._mirror, self._check_lease),
            *map(self._events.write, range(WRITERS)),
        )
        self._writers = [self._tasks.create_task(writer) for writer in writers]

    async def pause(self) -> None:
        """Pause between batches of changes while binds queue up: a quicker session would only lengthen the queue."""
        for _ in range(_MOST_BUSY_POLLS):
            if self.executor.backlog <= BINDERS:
                return
            await asyncio.sleep(_BUSY_POLL_S)

    async def drain(self) -> None:
        """Give the gangs that are being bound a moment. The next bridge takes up the rest."""
        self._since = None
        if self.executor.in_flight:
            await asyncio.wait(self.executor.in_flight.values(), timeout=_DRAIN_S)
        for writer in self._writers:
            writer.cancel()
        with suppress(TimeoutError):  # Volcano's scheduler may be the next
            await asyncio.wait_for(clear_group_counts(self._api, self._cache, self._check_lease), _CLEAR_S)
