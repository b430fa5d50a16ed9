"""The cluster as the watches show it, and the changes that keep the log in step with that."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from tephra_daemon.kube.client.api import Json
from tephra_daemon.kube.client.resources import ALL_WATCHED, NAMESPACE, POD, QUEUE, WATCHED
from tephra_daemon.kube.watch.job_members import JobMembers
from tephra_daemon.kube.watch.reading import CachedObject, Reading, key_of, read, reads_the_same
from tephra_events.manifests.essential import JobPolicies
from tephra_events.model import changes
from tephra_events.model.kinds import VOLCANO_JOB, Kind
from tephra_events.model.objects import Pod

SOURCE = "kubernetes"
GROUP_WAIT_S = 5.0

Listener = Callable[[Kind, str], None]


class InformerCache:
    """The informer cache: the watched objects by kind and key. Each update that Tephra reads is sent as a change."""

    def __init__(self, send: Callable[[changes.Change], None]) -> None:
        self.objects: dict[Kind, dict[str, CachedObject]] = {kind: {} for kind in ALL_WATCHED}
        self.synced = asyncio.Event()
        """Set while every kind has been listed and is being watched."""
        self.namespaces: set[str] = set()
        """Also those that have been deleted, which a message may still name."""
        self._send = send
        self._lost = set(ALL_WATCHED)
        self._members = JobMembers(self.objects[VOLCANO_JOB])
        self._in_batch = False
        self.listeners: list[Listener] = []
        self.awaiting_group: dict[str, asyncio.TimerHandle] = {}

    def get(self, kind: Kind, key: str, uid: str = "") -> CachedObject | None:
        cached = self.objects[kind].get(key)
        return cached if cached and uid in ("", cached.object.uid) else None

    def pod(self, key: str, uid: str) -> Pod | None:
        cached = self.get(POD, key, uid)
        return cached.object if cached and isinstance(cached.object, Pod) else None

    @contextmanager
    def with_listener(self, listener: Listener) -> Iterator[None]:
        """The listener is called for every update, also of those that change nothing which Tephra reads."""
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    def read(self, kind: Kind, manifest: Json) -> CachedObject | None:
        """What the cache would hold for this manifest. It changes nothing."""
        cached = read(kind, manifest, self.objects[kind].get(key_of(manifest)))
        return cached and self._members.joined(cached)

    def put(self, kind: Kind, manifest: Json) -> None:
        self._set(kind, key_of(manifest), self.read(kind, manifest))

    def delete(self, kind: Kind, manifest: Json) -> None:
        self._set(kind, key_of(manifest), None)

    def replace(self, kind: Kind, listed: Mapping[str, CachedObject]) -> None:
        """Send what a new list shows to have changed. The rest is in the log already."""
        known = self.objects[kind]
        if keys := [key for key in known | dict(listed) if known.get(key) is not listed.get(key)]:
            with self._batch():
                for key in keys:
                    cached = listed.get(key)  # a pod's Job may have changed since its page was read
                    self._set(kind, key, cached and self._members.joined(cached))

    def watch_lost(self, kind: Kind) -> None:
        self._lost.add(kind)
        if self.synced.is_set():
            self.synced.clear()
            self._send(changes.WatchLost(source=SOURCE))

    def watch_restored(self, kind: Kind) -> None:
        self._lost.discard(kind)
        if not (self._lost or self.synced.is_set()):
            self.synced.set()
            self._send(changes.WatchRestored(source=SOURCE))

    def sync(self) -> Iterator[changes.Change]:
        yield changes.SyncStarted(source=SOURCE, kinds=tuple(kind.name for kind in WATCHED))
        for kind in WATCHED:
            yield from map(_put_of, self.objects[kind].values())
        yield changes.SyncCompleted(source=SOURCE)

    def resend(self, kind: Kind, key: str, uid: str = "") -> None:
        if cached := self.objects[kind].get(key):
            self._send(_put_of(cached))
        else:
            self._send(changes.Delete(source=SOURCE, kind=kind.name, key=key, uid=uid))

    @contextmanager
    def _batch(self) -> Iterator[None]:
        """No session sees a part of what is sent meanwhile. One within another is a part of that."""
        if self._in_batch:
            yield
            return
        self._in_batch = True
        self._send(changes.BatchStarted(source=SOURCE))
        yield
        self._send(changes.BatchCompleted(source=SOURCE))
        self._in_batch = False

    def _set(self, kind: Kind, key: str, cached: CachedObject | None) -> None:
        earlier = self.objects[kind].pop(key, None)
        if cached:
            self.objects[kind][key] = cached
            if kind is NAMESPACE:
                self.namespaces.add(key)
        if kind is POD:
            self._members.update(key, earlier, cached)
        old, new = earlier and earlier.object, cached and cached.object
        if not reads_the_same(old, new):
            if kind is VOLCANO_JOB:
                self._rejoin_pods_of(key)
            elif not (kind is POD and self._awaits_group(key, old, new)):
                self.resend(kind, key, old.uid if old else "")
        self._notify(kind, key)

    def _rejoin_pods_of(self, job_key: str) -> None:
        """Send the pods that a Volcano Job has made essential, or no longer does."""
        pods = self.objects[POD]
        joined = {key: self._members.joined(pods[key]) for key in self._members.of(job_key)}
        if changed := [key for key, cached in joined.items() if cached is not pods[key]]:
            with self._batch():
                for key in changed:
                    self._set(POD, key, joined[key])

    def _awaits_group(self, key: str, old: Reading | None, new: Reading | None) -> bool:
        """Volcano's controller is about to give such a pod a group, perhaps a gang. Until then it would start alone."""
        lacks_group = isinstance(new, Pod) and new.scheduler == "volcano" and new.owner and not (new.group or new.node)
        if not lacks_group:
            if timer := self.awaiting_group.pop(key, None):
                timer.cancel()
        elif old is None and self._has_volcano_controller():
            self.awaiting_group[key] = asyncio.get_running_loop().call_later(
                GROUP_WAIT_S, self._stop_awaiting_group, key
            )
        return key in self.awaiting_group

    def _has_volcano_controller(self) -> bool:
        """Nothing else gives a queue a state."""
        return any(cached.shown.get("state") for cached in self.objects[QUEUE].values())

    def _stop_awaiting_group(self, key: str) -> None:
        del self.awaiting_group[key]
        self.resend(POD, key)
        self._notify(POD, key)

    def _notify(self, kind: Kind, key: str) -> None:
        for listener in self.listeners:
            listener(kind, key)


def _put_of(cached: CachedObject) -> changes.Put:
    assert not isinstance(cached.object, JobPolicies), "Volcano's Jobs are not logged"
    return changes.Put(source=SOURCE, object=cached.object)
