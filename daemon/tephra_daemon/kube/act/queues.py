"""Creating the queues that Volcano's scheduler would, and removing the counts that it would leave stale."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

import structlog

from tephra_daemon.cache.cluster import built_in_queue
from tephra_daemon.kube.act.statuses import PHASE_COUNTS
from tephra_daemon.kube.act.throttled_log import ThrottledLogger
from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import QUEUE
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror

_LOOK_EVERY_S = 2.0

logger = structlog.get_logger()


async def create_missing_queues(api: Api, cache: InformerCache, mirror: Mirror, check: Callable[[], None]) -> NoReturn:
    """Volcano's webhooks deny every job whose queue does not exist. The root comes first, as the other's parent."""
    failures = ThrottledLogger("a queue could not be created, so Volcano's webhooks deny its jobs")
    while True:
        await cache.synced.wait()
        for name in dict.fromkeys(("root", mirror.cluster.settings.default_queue)):
            if QUEUE in cache.absent or cache.get(QUEUE, name):
                continue
            queue = built_in_queue(name)
            manifest = {"apiVersion": QUEUE.api_version, "kind": QUEUE.name, "metadata": {"name": name}}
            spec = {"weight": queue.weight, "reclaimable": queue.reclaimable}
            try:
                await api.post(QUEUE.path(), RequestPriority.PHASE, manifest | {"spec": spec}, check)
                logger.info("created a queue", queue=name)
            except ApiError as error:
                if not error.outdated:
                    failures.warn(error)
        await asyncio.sleep(_LOOK_EVERY_S)


async def clear_group_counts(api: Api, cache: InformerCache, check: Callable[[], None]) -> None:
    """Volcano does not keep a Queue's counts of PodGroups, so they would stay as Tephra left them."""
    failures = ThrottledLogger("a queue's counts of PodGroups could not be removed")

    async def clear(name: str) -> None:
        status = {"status": dict.fromkeys(PHASE_COUNTS)}
        try:
            await api.patch(QUEUE.path(name, "status"), RequestPriority.EFFECT, status, check)
        except ApiError as error:
            if not error.outdated:
                failures.warn(error)

    counted = [name for name, cached in cache.objects[QUEUE].items() if cached.shown.keys() & PHASE_COUNTS]
    await asyncio.gather(*map(clear, counted))
