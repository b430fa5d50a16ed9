"""Carrying out a session's decisions concurrently, and reporting those that cannot be."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence

import structlog

from tephra_daemon.cache.model import Task
from tephra_daemon.kube import metrics
from tephra_daemon.kube.act.dra.demands import Demand
from tephra_daemon.kube.act.dra.preparer import ClaimPreparer
from tephra_daemon.kube.act.events import EventRecorder
from tephra_daemon.kube.act.handshake.sequencer import Handshakes
from tephra_daemon.kube.act.pod_client import AlreadyDoneError, PodClient, RefusedError
from tephra_daemon.kube.client.rate_limiter import MAX_IN_FLIGHT, RequestPriority
from tephra_daemon.kube.client.resources import NODE, POD
from tephra_daemon.kube.watch.device_config import is_outdated
from tephra_daemon.kube.watch.informer_cache import SOURCE, InformerCache
from tephra_daemon.kube.watch.mirror import DecisionId, Mirror
from tephra_events.manifests.cards import assignment_text
from tephra_events.model.changes import Change, Refused
from tephra_events.model.decisions import Bind, Decision, Evict
from tephra_events.model.devices import cards_among
from tephra_events.model.objects import Pod
from tephra_events.model.times import MINUTE_US

MAX_INHERITED_AGE_US = 2 * MINUTE_US
"""The oldest inherited decision that is carried out. After longer, another scheduler may have used the capacity."""
BINDERS = 2 * MAX_IN_FLIGHT[RequestPriority.EFFECT]
"""The number of binding tasks.

It exceeds the requests in flight, so that no status is written while a bind is queued.
"""

logger = structlog.get_logger()


class Executor:
    """The binds and evictions in flight, started gang by gang and preemptor by preemptor."""

    def __init__(
        self,
        pods: PodClient,
        handshakes: Handshakes,
        claims: ClaimPreparer,
        cache: InformerCache,
        mirror: Mirror,
        events: EventRecorder,
        send: Callable[[Change], None],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._pods, self._handshakes, self._cache, self._mirror = pods, handshakes, cache, mirror
        self._claims, self._events, self._send, self._tasks = claims, events, send, tasks
        self.started_us = 0
        self._inherited: list[Evict] = []
        self.refusals: dict[DecisionId, Refused] = {}
        """The refusals that no session has applied yet. A sync repeats them, since Redis may have lost them."""
        self.in_flight: dict[DecisionId, asyncio.Future[None]] = {}
        self._queued_binds: deque[Bind] = deque()
        self._binders = 0
        metrics.IN_FLIGHT.set_function(self.in_flight.__len__)

    @property
    def backlog(self) -> int:
        """The decisions that wait for the API server, and not for a device plugin."""
        return len(self.in_flight) - self._handshakes.waiting

    def resume(self) -> None:
        """Take up what the last bridge left undone."""
        self.take_over(self._mirror.unsettled())

    def take_over(self, decisions: Iterable[Decision]) -> None:
        """Carry out decisions that were made before this bridge's sync, when the cluster may have moved on unseen."""
        binds = []
        for decision in decisions:
            if not isinstance(decision, Bind | Evict):
                continue
            if decision.time_us + MAX_INHERITED_AGE_US < self.started_us:
                if self._is_needed(decision):
                    self.refuse(decision, "stale: the decision waited too long for a bridge")
            elif isinstance(decision, Bind):
                binds.append(decision)
            else:
                self._inherited.append(decision)
        if binds:
            self._start_all(binds, self._changed_nodes({bind.node for bind in binds}), inherited=True)

    def submit(self, decisions: Iterable[Decision]) -> None:
        """Carry out a session that has seen the sync. It also shows which inherited evictions are still of use."""
        cluster = self._mirror.cluster
        self.refusals = {key: self.refusals[key] for key in self.refusals if key in cluster.unsettled}
        inherited, self._inherited, useful = self._inherited, [], []
        for evict in inherited:
            preemptor = cluster.jobs.get(evict.for_job or "")
            if evict.for_job is None or (preemptor and preemptor.reserved):
                useful.append(evict)
            elif self._is_needed(evict):
                self.refuse(evict, "stale: the preemptor no longer has a pipelined pod")
        self._start_all((*useful, *decisions), set(), inherited=False)

    def _start_all(self, decisions: Iterable[Decision], changed_nodes: set[str], *, inherited: bool) -> None:
        gangs: defaultdict[str, list[Bind]] = defaultdict(list)
        victims: defaultdict[str, list[Evict]] = defaultdict(list)
        for decision in decisions:
            if isinstance(decision, Bind):
                gangs[decision.job].append(decision)
            elif isinstance(decision, Evict):
                victims[decision.for_job or f"the pod {decision.pod}"].append(decision)
        for binds in gangs.values():
            self._start_gang(binds, changed_nodes, inherited=inherited)
        for evictions in victims.values():
            self._start_evictions(evictions)

    def _changed_nodes(self, names: set[str]) -> set[str]:
        """The nodes that differ from the log's, or have a pod that the log does not expect."""
        cluster, changed = self._mirror.cluster, set()
        for name in names:
            cached, logged = self._cache.get(NODE, name), cluster.nodes.get(name)
            if cached and cached.object != (logged.spec if logged else None):
                changed.add(name)
        for key, cached in self._cache.objects[POD].items():
            if isinstance(pod := cached.object, Pod) and pod.node in names and pod.phase not in ("Succeeded", "Failed"):
                task = cluster.tasks.get(key)
                if not (task and _is_as_logged(pod, task)):
                    changed.add(pod.node)
        return changed

    def left_undone(self) -> list[Bind | Evict]:
        return [d for d in self._mirror.unsettled() if d.id not in self.in_flight and self._is_needed(d)]

    def refuse_if_still_undone(self, earlier: Iterable[Bind | Evict]) -> None:
        """Refuse the decisions that are still undone.

        A refusal that Redis lost would otherwise block capacity for ever.
        """
        undone = {decision.id for decision in self.left_undone()}
        for decision in earlier:
            if decision.id in undone:
                self.refuse(decision, "stale: the decision was not carried out, and the log has no refusal of it")

    def refuse(self, decision: Bind | Evict, message: str, *, blameless: bool = False) -> None:
        log_id, session, index = decision.id
        refused = Refused(
            source=SOURCE, log_id=log_id, session=session, index=index, message=message, blameless=blameless
        )
        self.refusals[decision.id] = refused
        self._send(refused)
        kind = type(decision).__name__
        metrics.EFFECTS.labels(kind, "refused").inc()
        if not blameless:
            logger.warning("refused", decision=f"{session}-{index}", type=kind, pod=decision.pod, cause=message)
            self._events.refused(decision, message)

    def _start_evictions(self, evictions: list[Evict]) -> None:
        def forget(_: object) -> None:
            for evict in evictions:
                del self.in_flight[evict.id]

        task = self._tasks.create_task(self._evict_victims(evictions))
        self.in_flight.update((evict.id, task) for evict in evictions)
        task.add_done_callback(forget)

    def _start_gang(self, binds: list[Bind], changed_nodes: set[str], *, inherited: bool) -> None:
        """Start a gang's binds.

        A gang that cannot start as decided is decided again, not left below its `minMember`.
        """
        on_changed_nodes = (bind for bind in binds if bind.node in changed_nodes and self._is_needed(bind))
        stale = {bind.id: f"stale: the node {bind.node} has changed" for bind in on_changed_nodes}
        stale |= {bind.id: message for bind in binds if (message := self._stale_reason(bind))}
        demands, unfit = self._claims.demands((bind for bind in binds if bind.id not in stale), inherited=inherited)
        standing = self._without_refused(binds, stale | unfit)
        self.in_flight.update((bind.id, asyncio.get_running_loop().create_future()) for bind in standing)
        if standing and demands:
            self._tasks.create_task(self._queue_when_prepared(standing, demands))
        else:
            self._queue_all(standing)

    async def _queue_when_prepared(self, binds: list[Bind], demands: list[Demand]) -> None:
        """No pod of the gang is bound before the ResourceClaims of all are reserved."""
        failed = await self._claims.prepare(demands)
        futures = {bind.id: self.in_flight.pop(bind.id) for bind in binds}  # they are no sign that it has started
        standing = self._without_refused(binds, failed)
        self.in_flight.update((bind.id, futures.pop(bind.id)) for bind in standing)
        for future in futures.values():
            future.set_result(None)
        self._queue_all(standing)

    def _without_refused(self, binds: list[Bind], failed: dict[DecisionId, str]) -> list[Bind]:
        """Refuse a gang's failed binds, and the other binds too unless the gang has started.

        Returns those that remain.
        """
        if failed and not self._has_started(binds[0].job):
            self._refuse_all(binds, failed, "another pod of its gang cannot be bound")
            return []
        for bind in binds:
            if bind.id in failed:
                self.refuse(bind, failed[bind.id])
        return [bind for bind in binds if bind.id not in failed]

    def _queue_all(self, binds: list[Bind]) -> None:
        for bind in binds:
            self._queue(bind)

    def _queue(self, bind: Bind) -> None:
        """With a task for each of thousands of binds, the first would wait for all the others to be set up."""
        if self._handshakes.is_needed(bind):
            self._handshakes.queue(bind, self._finish_bind)
            return
        self._queued_binds.append(bind)
        if self._binders < BINDERS:
            self._binders += 1
            self._tasks.create_task(self._bind_queued())

    async def _bind_queued(self) -> None:
        while self._queued_binds:
            bind = self._queued_binds.popleft()
            await self._finish_bind(bind, self._handshakes.bind_without(bind))
        self._binders -= 1

    async def _finish_bind(self, bind: Bind, effect: Awaitable[None]) -> bool:
        if is_bound := await self._carry_out(bind, effect):
            self._events.bound(bind)
        self.in_flight.pop(bind.id).set_result(None)
        return is_bound

    async def _evict_victims(self, evictions: list[Evict]) -> None:
        """The preemptor needs all its victims, so none is evicted if a dry run shows that one cannot be."""
        evictions = await self._after_their_binds(evictions)
        if len(evictions) > 1:
            messages = await asyncio.gather(*(_refusal(self._pods.evict(e, dry_run=True)) for e in evictions))
            failed = {evict.id: message for evict, message in zip(evictions, messages, strict=True) if message}
            if any(self._cache.pod(evict.pod, evict.pod_uid) for evict in evictions if evict.id in failed):
                self._refuse_all(evictions, failed, "another victim of the same preemption cannot be evicted")
                return
        await asyncio.gather(*map(self._evict, evictions))

    async def _evict(self, evict: Evict) -> None:
        if await self._carry_out(evict, self._pods.evict(evict)):
            self._events.evicted(evict)
            logger.info("evicted", pod=evict.pod, node=evict.node, cause=evict.cause, for_job=evict.for_job)
            if evict.for_job:
                await self._pods.mark_preempted(evict)

    async def _carry_out(self, decision: Bind | Evict, effect: Awaitable[None]) -> bool:
        try:
            await effect
        except RefusedError as error:
            self.refuse(decision, str(error))
            return False
        except AlreadyDoneError:
            return False
        metrics.EFFECTS.labels(type(decision).__name__, "done").inc()
        return True

    async def _after_their_binds(self, evictions: list[Evict]) -> list[Evict]:
        """The evictions whose pods are bound. Evicting an unbound pod would delete it at once and free no capacity."""
        tasks = (self._mirror.cluster.unsettled.get(evict.id) for evict in evictions)
        binds = [task.bind for task in tasks if task and task.bind]
        if binding := [self.in_flight[bind.id] for bind in binds if bind.id in self.in_flight]:
            await asyncio.wait(binding)
        unbound = {bind.pod for bind in binds if not await self._pods.is_bound(bind)}
        for evict in evictions:
            if evict.pod in unbound:
                self.refuse(evict, "stale: the pod was never bound", blameless=True)
        return [evict for evict in evictions if evict.pod not in unbound]

    def _refuse_all(self, decisions: Sequence[Bind | Evict], failed: dict[DecisionId, str], otherwise: str) -> None:
        for decision in decisions:
            if decision.id in failed:
                self.refuse(decision, failed[decision.id])
            elif self._is_needed(decision):
                self.refuse(decision, otherwise, blameless=True)

    def _stale_reason(self, bind: Bind) -> str | None:
        try:
            self._pods.check_bind(bind)
        except RefusedError as error:
            return str(error)
        except AlreadyDoneError:
            return None
        return "stale: the device ConfigMap has changed" if is_outdated(bind, self._cache, self._mirror) else None

    def _is_needed(self, decision: Bind | Evict) -> bool:
        pod = self._cache.pod(decision.pod, decision.pod_uid)
        return pod is not None and not (pod.node if isinstance(decision, Bind) else pod.terminating)

    def _has_started(self, key: str) -> bool:
        job = self._mirror.cluster.jobs.get(key)
        return job is not None and any(
            (task.bind and task.bind.id in self.in_flight) or ((pod := self._cache.pod(task.key, "")) and pod.node)
            for task in job.tasks
        )


def _is_as_logged(pod: Pod, task: Task) -> bool:
    """GPUs are compared as their annotation has them. A pod without the annotation keeps the GPUs in the log."""
    if not task.node or (task.node.name, task.pod.requests) != (pod.node, pod.requests):
        return False
    logged = cards_among(task.bind.devices if task.bind else task.pod.devices)
    return not pod.devices or (bool(logged) and assignment_text(logged) == assignment_text(pod.devices))


async def _refusal(effect: Awaitable[None]) -> str | None:
    try:
        await effect
    except RefusedError as error:
        return str(error)
    except AlreadyDoneError:
        pass
    return None
