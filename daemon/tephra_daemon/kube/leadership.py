"""One period as the bridge that holds the lease. Nothing outlives it: the next starts from the cluster and the log."""

import asyncio
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import structlog

from tephra_daemon.kube import metrics
from tephra_daemon.kube.act.actuator import Actuator
from tephra_daemon.kube.act.queues import clear_group_counts
from tephra_daemon.kube.checked_lease import LEASE_NAME, CheckedLease
from tephra_daemon.kube.client.api import Api
from tephra_daemon.kube.client.resources import ALL_WATCHED, CONSULTED, LOGGED, POD
from tephra_daemon.kube.other_scheduler import OtherScheduler
from tephra_daemon.kube.reconciler import Reconciler
from tephra_daemon.kube.watch.device_config import DeviceConfigWatch
from tephra_daemon.kube.watch.informer_cache import SOURCE, InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.outbox import Outbox
from tephra_daemon.kube.watch.owned_pods import VOLCANO
from tephra_daemon.kube.watch.watcher import Watcher
from tephra_daemon.service.log.lease import lease_holder
from tephra_daemon.service.log.status import BRIDGE_OBSERVES
from tephra_events.errors import GapError
from tephra_events.model.changes import Change, WatchLost, Withdrawn
from tephra_events.redis_log.streams import Log, latest_change_time_us, time_of_id

ACTING_SINCE = "bridge:acting-since"
"""The key that holds the id of the change from which decisions are carried out. A trial deletes it."""
TICK_S = 1.0
_LOOK_EVERY_S, _OBSERVES_EXPIRY_S = 2.0, 10
_MOST_PODS_LOGGED = 5
_TICKS_BETWEEN_REMINDERS = 10
_TICKS_BEFORE_WARNING, _TICKS_BETWEEN_WARNINGS = 6, 60
_TRIAL_PAUSE_S, _LONGEST_TRIAL_PAUSE_S, _TRIAL_DECISIONS_PER_S = 1.0, 30.0, 20

logger = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    """The settings of `tephra bridge`."""

    act: bool
    requests_per_second: float
    reconcile_every_s: float
    handshake_timeout_s: float
    volcano_namespace: str
    allow_other_scheduler: bool


class ModeChangedError(Exception):
    """Another scheduler has come or gone, so the bridge must switch between acting and observing."""


class _StoppedError(Exception):
    """Ends the other tasks of the `Leadership`."""


class Leadership:
    """The tasks that run while this bridge holds the lease."""

    def __init__(self, log: Log, lease: CheckedLease, api: Api, options: Options, other: OtherScheduler | None) -> None:
        self._log, self._lease, self._api, self._options, self._other = log, lease, api, options, other
        self._refuses = bool(other and other.sign)
        self._acts = options.act and not self._refuses
        self._outbox = Outbox(log, observing=not self._acts)
        self._cache = InformerCache(self._outbox.send)
        self._watchers = [Watcher(kind, api, self._cache) for kind in ALL_WATCHED]
        self._actuator: Actuator | None = None
        self._synced = False
        self._epoch, self._sync_request = 0, ""

    @property
    def ready(self) -> bool:
        return self._is_watching and not self._refuses

    @property
    def _is_watching(self) -> bool:
        return self._synced and self._cache.synced.is_set()

    async def serve(self, stopping: asyncio.Event) -> None:
        """Raises FencedError, UnreachableError, LogError or ModeChangedError when the bridge must start again."""
        failure = None
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._work(tasks))
                tasks.create_task(self._check_lease_loop())
                await stopping.wait()
                await self._shut_down()
        except* _StoppedError:
            pass
        except* Exception as errors:
            failure = _first(errors)
        if failure:
            raise failure

    async def _work(self, tasks: asyncio.TaskGroup) -> None:
        options, cache, outbox = self._options, self._cache, self._outbox
        for watcher in self._watchers:
            tasks.create_task(watcher.run())
        mirror = await asyncio.to_thread(Mirror, self._log, with_messages=self._acts)
        # The epoch follows the clock, or the daemon would drop these changes as old after it has repaired a lost log.
        now_us = await asyncio.to_thread(self._log.now_us)
        self._lease.check()
        self._epoch = max(now_us, mirror.last_epoch + 1)
        cache.serve(mirror.cluster.settings.scheduler_names)
        device_config = DeviceConfigWatch(self._api, cache, mirror, tasks)
        await device_config.follow_settings()
        if self._other:
            await cache.synced.wait()
            self._other.attach(cache, mirror)
            await self._look_for(self._other)
            tasks.create_task(self._other_scheduler_loop(self._other))
        if self._acts:
            self._actuator = Actuator(
                self._api, cache, mirror, outbox, tasks, self._check_may_write, options.handshake_timeout_s
            )
            await self._begin_acting(self._actuator, mirror)
        else:
            await self._begin_observing(mirror)
            tasks.create_task(self._say_observing_loop())
        self._synced = True
        counts = Counter[str]()
        for kind in (*LOGGED, *CONSULTED):
            counts += Counter({kind.plural: len(cache.objects[kind])})
        logger.info("acting" if self._acts else "observing: nothing is written to Kubernetes", **counts)
        executor = self._actuator.executor if self._actuator else None
        reconciler = Reconciler(lambda: (*self._watchers, *device_config.watchers), cache, mirror, outbox, executor)
        tasks.create_task(outbox.run(self._actuator.pause if self._actuator else partial(_trial_pause, mirror)))
        tasks.create_task(reconciler.run(options.reconcile_every_s))
        tasks.create_task(self._sync_loop(mirror))
        tasks.create_task(self._check_daemon_loop())
        async for applied in mirror.follow():
            cache.serve(mirror.cluster.settings.scheduler_names)
            await device_config.follow_settings()
            if self._actuator:
                self._actuator.follow(applied)

    async def _begin_acting(self, actuator: Actuator, mirror: Mirror) -> None:
        key = self._log.key(ACTING_SINCE)
        stored = await self._redis("GET", key)
        await self._sync(*(() if stored else [Withdrawn(source=SOURCE)]))
        await self._outbox.flush()
        now_us = await asyncio.to_thread(self._log.now_us)
        if time_of_id(self._outbox.last_id) > latest_change_time_us(now_us, mirror.engine.last_change):
            raise GapError("the sync has an id in the future, which the daemon will replace")
        since = stored.decode() if isinstance(stored, bytes) else self._outbox.last_id
        await self._redis("SET", key, since)
        await self._redis("DEL", self._log.key(BRIDGE_OBSERVES))
        actuator.start(since, self._outbox.last_id, now_us)

    async def _begin_observing(self, mirror: Mirror) -> None:
        has_acted = await self._redis("DEL", self._log.key(ACTING_SINCE))
        await self._sync()
        await self._outbox.flush()
        if self._refuses:
            await clear_group_counts(self._api, self._cache, self._lease.check)
        elif has_acted:
            logger.warning("the last bridge ran with --act and this one does not: Tephra no longer binds pods")
            _warn_of_unserved_pods(self._cache, mirror.cluster.settings.scheduler_names)

    async def _say_observing_loop(self) -> NoReturn:
        """Keep telling `tephra status` why nothing is carried out.

        It would otherwise show a cluster that is being served.
        """
        while True:
            cause = (self._other and self._other.sign) or "this is a trial, without --act"
            await self._redis("SET", self._log.key(BRIDGE_OBSERVES), cause, "EX", str(_OBSERVES_EXPIRY_S))
            await asyncio.sleep(_LOOK_EVERY_S)

    async def _look_for(self, other: OtherScheduler) -> None:
        await other.look()
        self._check_mode()

    async def _other_scheduler_loop(self, other: OtherScheduler) -> NoReturn:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            await self._look_for(other)

    def _check_mode(self) -> None:
        if self._other and self._refuses != (self._other.sign is not None):
            raise ModeChangedError

    def _check_may_write(self) -> None:
        self._lease.check()
        self._check_mode()

    async def _sync(self, *also: Change) -> None:
        """Send a sync. Its end also says that the watches work, so it waits until they do."""
        self._sync_request = await asyncio.to_thread(self._log.sync_request)
        while not self._cache.synced.is_set():
            await self._cache.synced.wait()
        self._outbox.open(self._epoch)
        *start, end = self._cache.sync()
        self._outbox.send_all((*start, *also, end))

    async def _sync_again(self) -> None:
        if self._actuator and not await self._redis("EXISTS", self._log.key(ACTING_SINCE)):
            raise GapError("Redis has lost the record of when the bridge began to act")
        await self._sync(*(self._actuator.executor.refusals.values() if self._actuator else ()))

    async def _sync_loop(self, mirror: Mirror) -> NoReturn:
        pinned, ticks_lost = -1, 0
        while True:
            if (session := mirror.engine.position.session) != pinned:
                await asyncio.to_thread(self._log.pin, LEASE_NAME, session)
                pinned = session
            if await asyncio.to_thread(self._log.sync_request) != self._sync_request and self._is_watching:
                logger.info("the daemon has asked for a sync")
                await self._sync_again()
            ticks_lost = 0 if self._cache.synced.is_set() else ticks_lost + 1
            if ticks_lost and ticks_lost % _TICKS_BETWEEN_REMINDERS == 0:
                self._outbox.send(WatchLost(source=SOURCE))  # or the daemon would take the bridge for dead
            await asyncio.sleep(TICK_S)

    async def _check_daemon_loop(self) -> NoReturn:
        """Warn while no daemon leads, since a mistyped --cluster would otherwise look like a healthy bridge."""
        ticks_unserved = 0
        while True:
            served = await asyncio.to_thread(lease_holder, self._log) is not None
            metrics.DAEMON_UP.set(served)
            ticks_unserved = 0 if served else ticks_unserved + 1
            if ticks_unserved % _TICKS_BETWEEN_WARNINGS == _TICKS_BEFORE_WARNING:
                logger.warning("no daemon serves this cluster, so nothing is decided", cluster=self._log.cluster)
            await asyncio.sleep(TICK_S)

    async def _check_lease_loop(self) -> NoReturn:
        while True:
            self._lease.check()
            await asyncio.sleep(TICK_S)

    async def _shut_down(self) -> NoReturn:
        if self._actuator:
            await self._actuator.drain()
        self._outbox.send(WatchLost(source=SOURCE))
        await self._outbox.flush()
        raise _StoppedError

    async def _redis(self, *words: str) -> object:
        self._lease.check()
        return await asyncio.to_thread(self._log.connection.call, *words)


def _warn_of_unserved_pods(cache: InformerCache, scheduler_names: Collection[str]) -> None:
    """Warn of pods that no scheduler serves.

    Running pods count too, since their controllers will make more like them.
    """
    for name in sorted(set(scheduler_names) - {VOLCANO, "default-scheduler"}):
        pods = filter(None, (cache.pod(key, "") for key in cache.objects[POD]))
        if keys := sorted(pod.key for pod in pods if pod.scheduler == name and pod.phase in ("Pending", "Running")):
            logger.warning(
                f"no scheduler serves schedulerName: {name} now; change it to {VOLCANO} in the workloads of these pods",
                count=len(keys),
                first=keys[:_MOST_PODS_LOGGED],
            )


async def _trial_pause(mirror: Mirror) -> None:
    """Pause between a trial's batches.

    Each batch has the withdrawn decisions made again, so more of them pause longer.
    """
    pause_s = max(_TRIAL_PAUSE_S, len(mirror.cluster.unsettled) / _TRIAL_DECISIONS_PER_S)
    await asyncio.sleep(min(pause_s, _LONGEST_TRIAL_PAUSE_S))


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
