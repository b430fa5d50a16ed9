"""Binding pods with shared GPUs one at a time on each node, since its device plugin must guess which pod it serves."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from tephra_daemon.kube import metrics
from tephra_daemon.kube.act.handshake import annotations
from tephra_daemon.kube.act.handshake.node_lock import NodeLocks
from tephra_daemon.kube.act.handshake.unserved import UnservedPod, UnservedPods
from tephra_daemon.kube.act.pod_client import AlreadyDoneError, PodClient, RefusedError
from tephra_daemon.kube.watch.candidates import LAST_TIME, TIME_KEYS
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_events.model.decisions import Bind
from tephra_events.model.devices import VGPU_NUMBER, Devices, cards_among

_LOOK_EVERY_S = 0.5
"""How often to look for what no candidate's change shows, such as a waiting bind whose pod has gone."""

Finish = Callable[[Bind, Awaitable[None]], Awaitable[bool]]
"""It awaits a bind's effect, reports the outcome, and returns whether the pod was bound."""

logger = structlog.get_logger()


class _Waiting(NamedTuple):
    bind: Bind
    finish: Finish
    since_s: float


@dataclass
class _NodeQueue:
    """The binds that wait for one node."""

    waiting: deque[_Waiting] = field(default_factory=deque)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self) -> None:
        self.changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_EVERY_S):
                await self.changed.wait()


class Handshakes:
    """A queue for each node that has binds with shared GPUs. Each has its own task, so that no other bind waits."""

    def __init__(
        self,
        pods: PodClient,
        locks: NodeLocks,
        cache: InformerCache,
        mirror: Mirror,
        tasks: asyncio.TaskGroup,
        timeout_s: float,
    ) -> None:
        self._pods, self._locks, self._cache, self._mirror, self._tasks = pods, locks, cache, mirror, tasks
        self._timeout_s = timeout_s
        self._queues: dict[str, _NodeQueue] = {}
        self._unserved = UnservedPods(cache, self._wake)
        self.waiting = 0
        metrics.HANDSHAKES_WAITING.set_function(lambda: self.waiting)

    def is_needed(self, bind: Bind) -> bool:
        return bool(self._to_allocate(bind))

    async def bind_without(self, bind: Bind) -> None:
        """Bind a pod that needs no handshake. Any GPUs that it has are still annotated, since they are in use."""
        await self._pods.bind(bind, annotations.for_binding(bind, (), time.time_ns()))

    def queue(self, bind: Bind, finish: Finish) -> None:
        if bind.node not in self._queues:
            self._queues[bind.node] = _NodeQueue()
            self._tasks.create_task(self._serve(bind.node))
        self._queues[bind.node].waiting.append(_Waiting(bind, finish, time.monotonic()))
        self.waiting += 1

    def _wake(self, node: str) -> None:
        if queue := self._queues.get(node):
            queue.changed.set()

    async def _serve(self, node: str) -> None:
        queue = self._queues[node]
        while queue.waiting:
            await self._cache.synced.wait()  # without the watch, a plugin that has answered would seem silent
            awaited, bind = self._awaited_pod(node), queue.waiting[0].bind
            if awaited is None or not self._is_still_valid(bind):
                if await self._finish_first(queue, self._bind(bind)):
                    await self._until_seen_bound(bind, queue)
            elif time.monotonic() < awaited.since_s + self._timeout_s:
                await queue.wait()
            else:
                await self._give_up(awaited, queue)
        del self._queues[node]

    async def _finish_first(self, queue: _NodeQueue, effect: Awaitable[None]) -> bool:
        bind, finish, _ = queue.waiting.popleft()
        self.waiting -= 1
        return await finish(bind, effect)

    async def _bind(self, bind: Bind) -> None:
        self._pods.check_bind(bind)
        kind, sharing = cards_among(bind.devices)[0].kind, self._mirror.cluster.settings.sharing
        async with self._locks.locked(bind.node, kind) if sharing and sharing.locks_nodes else nullcontext():
            written = annotations.for_binding(bind, self._to_allocate(bind), time.time_ns(), self._earliest_rival(bind))
            await self._pods.bind(bind, written)

    def _earliest_rival(self, bind: Bind) -> int:
        """The smallest time among the node's other candidates.

        The plugin guesses right if the pod's time is smaller.
        """
        kind = cards_among(bind.devices)[0].kind
        rivals = (pod for pod in self._unserved.on(bind.node) if pod.candidate.kind == kind and pod.key != bind.pod)
        earliest = min((pod.candidate.time for pod in rivals), default=LAST_TIME)
        if earliest == 0:
            raise RefusedError(f"the device plugin of {bind.node} would serve a pod whose {TIME_KEYS[kind]} is 0")
        return earliest

    async def _until_seen_bound(self, bind: Bind, queue: _NodeQueue) -> None:
        """Until the watch has caught up, the node would seem free."""
        while (pod := self._cache.pod(bind.pod, bind.pod_uid)) and not pod.node:
            await queue.wait()

    async def _give_up(self, awaited: UnservedPod, queue: _NodeQueue) -> None:
        """Stop waiting for a pod.

        The binds that waited for it are refused, or each could block the node as long in turn.
        """
        awaited.given_up, node = True, awaited.candidate.node
        metrics.HANDSHAKE_TIMEOUTS.inc()
        logger.warning("a device plugin has not answered", node=node, pod=awaited.key, timeout_s=self._timeout_s)
        await self._pods.annotate(awaited.key, annotations.for_giving_up(awaited.candidate.kind))
        message = f"the device plugin of {node} has not served an earlier pod within {self._timeout_s:g}s"
        while queue.waiting and queue.waiting[0].since_s < awaited.since_s + self._timeout_s:
            await self._finish_first(queue, self._refuse(queue.waiting[0].bind, message))

    async def _refuse(self, bind: Bind, message: str) -> None:
        self._pods.check_bind(bind)
        raise RefusedError(message)

    def _awaited_pod(self, node: str) -> UnservedPod | None:
        """The pod that the kubelet is still to ask the plugin about."""
        expected = (pod for pod in self._unserved.on(node) if pod.candidate.is_expected and not pod.given_up)
        return next(filter(self._calls_plugin, expected), None)

    def _calls_plugin(self, unserved: UnservedPod) -> bool:
        """Volcano also marks a pod as allocating if it names only memory."""
        pod = self._cache.pod(unserved.key, unserved.uid)
        return unserved.candidate.kind == "gpushare" or bool(pod and pod.requests.get(self._count_resource))

    def _is_still_valid(self, bind: Bind) -> bool:
        try:
            self._pods.check_bind(bind)
        except (RefusedError, AlreadyDoneError):
            return False
        return True

    def _to_allocate(self, bind: Bind) -> Devices:
        pod = self._cache.pod(bind.pod, bind.pod_uid) if bind.devices else None
        return annotations.to_allocate(bind.devices, pod, self._count_resource) if pod else ()

    @property
    def _count_resource(self) -> str:
        sharing = self._mirror.cluster.shapes.sharing
        return sharing.config.count_resource if sharing else VGPU_NUMBER
