"""Watching the one device ConfigMap that the scheduler's configuration names."""

import asyncio
from contextlib import suppress

from tephra_daemon.kube.client.api import Api
from tephra_daemon.kube.client.resources import CONFIG_MAP
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.watcher import Watcher
from tephra_events.model.decisions import Bind
from tephra_events.model.devices import cards_among
from tephra_events.model.objects import ConfigMap

_FIRST_LIST_S = 5.0


class DeviceConfigWatch:
    """The watcher of the device ConfigMap. There is one only while vGPU is on."""

    def __init__(self, api: Api, cache: InformerCache, mirror: Mirror, tasks: asyncio.TaskGroup) -> None:
        self._api, self._cache, self._mirror, self._tasks = api, cache, mirror, tasks
        self.watchers: list[Watcher] = []
        self._key = ""
        self._task: asyncio.Task[None] | None = None

    async def follow_settings(self) -> None:
        """Call it before a session's decisions are carried out, so that `is_outdated` can judge them."""
        key = _configured_key(self._mirror)
        if key == self._key:
            return
        if self._task:
            self._task.cancel()
        self._key, self.watchers, self._task = key, [], None
        if not key:
            self._cache.replace(CONFIG_MAP, {})
            self._cache.watch_restored(CONFIG_MAP)
            return
        self._cache.watch_lost(CONFIG_MAP)  # no further session runs without it
        self._cache.replace(CONFIG_MAP, {})
        self.watchers = [Watcher(CONFIG_MAP, self._api, self._cache, only=key)]
        self._task = self._tasks.create_task(self.watchers[0].run())
        with suppress(TimeoutError):  # a later session may name another
            await asyncio.wait_for(self._cache.synced.wait(), _FIRST_LIST_S)


def is_outdated(bind: Bind, cache: InformerCache, mirror: Mirror) -> bool:
    """Whether the pod's GPUs were decided without the current ConfigMap, as in the session that turns vGPU on."""
    cached = cache.get(CONFIG_MAP, _configured_key(mirror))
    if not (cached and isinstance(config := cached.object, ConfigMap)):
        return False
    if config == mirror.engine.store.get(config.kind, config.key):
        return False
    pod = cache.pod(bind.pod, bind.pod_uid)
    names = config.count_resource, config.memory_resource, config.percentage_resource
    return bool(cards_among(bind.devices) or (pod and any(map(pod.requests.get, names))))


def _configured_key(mirror: Mirror) -> str:
    sharing = mirror.cluster.settings.sharing
    return sharing.config_map if sharing and sharing.mode == "vgpu" else ""
