"""The cluster as the watches show it, and the changes that keep the log in step with that."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from tephra_daemon.kube.client.api import Json
from tephra_daemon.kube.client.resources import ALL_WATCHED, JOINED_GROUP, LOGGED, NAMESPACE, POD, QUEUE, WATCHED
from tephra_daemon.kube.watch.other_groups import OtherGroups
from tephra_daemon.kube.watch.owned_pods import OwnedPods
from tephra_daemon.kube.watch.reading import CachedObject, key_of, read, reads_the_same
from tephra_events.manifests.group_names import SUFFIXES
from tephra_events.manifests.owners import Owner
from tephra_events.model import changes
from tephra_events.model.kinds import VOLCANO_JOB, Kind
from tephra_events.model.objects import Pod

SOURCE = "kubernetes"

Listener = Callable[[Kind, str], None]


class InformerCache:
    """The informer cache: the watched objects by kind and key. Each update that Tephra reads is sent as a change."""

    def __init__(self, send: Callable[[changes.Change], None]) -> None:
        self.objects: dict[Kind, dict[str, CachedObject]] = {kind: {} for kind in (*LOGGED, *ALL_WATCHED)}
        self.synced = asyncio.Event()
        """Set while every kind has been listed and is being watched."""
        self.namespaces: set[str] = set()
        """The names of all namespaces, including deleted ones, which a message may still name."""
        self._send = send
        self._lost = set(ALL_WATCHED)
        self.absent: set[Kind] = set()
        """The kinds that the API server does not serve, as when their CRD is not installed."""
        self._owned = OwnedPods(self.objects)
        self._groups = OtherGroups(self.objects)
        self._in_batch = False
        self.listeners: list[Listener] = []
        self.on_change: Callable[[CachedObject, CachedObject], None] = lambda _earlier, _now: None
        """It is called with an object as it was and as it is, for every update of one that was known."""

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
        """What the cache would store for this manifest. It changes nothing."""
        cached = read(kind, manifest, self.objects[kind].get(key_of(manifest)))
        return cached and self._owned.joined(cached)

    def put(self, kind: Kind, manifest: Json) -> None:
        self._set(kind, key_of(manifest), self.read(kind, manifest))

    def delete(self, kind: Kind, manifest: Json) -> None:
        self._set(kind, key_of(manifest), None)

    def replace(self, kind: Kind, listed: Mapping[str, CachedObject] | None) -> None:
        """Send what a new list shows to have changed. The rest is in the log already. None is for an absent kind."""
        self.absent = self.absent | {kind} if listed is None else self.absent - {kind}
        known, listed = self.objects[kind], listed or {}
        if keys := [key for key in known | dict(listed) if known.get(key) is not listed.get(key)]:
            with self._batch():
                for key in keys:
                    cached = listed.get(key)  # a pod's owner may have changed since its page was read
                    self._set(kind, key, cached and self._owned.joined(cached))
        self.watch_allowed(kind)

    @property
    def forbidden(self) -> frozenset[Kind]:
        """The kinds that the bridge may not read. What the cache has of them may be old."""
        return self._owned.forbidden

    def serve(self, scheduler_names: Collection[str]) -> None:
        """Say whose pods are Tephra's, since only their groups of other APIs are logged."""
        if scheduler_names != self._groups.scheduler_names:
            self._set_groups(self._changed_groups(self._groups.serve(scheduler_names)))

    def watch_allowed(self, kind: Kind) -> None:
        self._review_owners(self._owned.forbidden - {kind})

    def watch_forbidden(self, kind: Kind) -> None:
        self._review_owners(self._owned.forbidden | {kind})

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
        for kind in LOGGED:
            yield from map(_put_of, self.objects[kind].values())
        yield changes.SyncCompleted(source=SOURCE)

    def resend(self, kind: Kind, key: str, uid: str = "") -> None:
        if cached := self.objects[kind].get(key):
            self._send(_put_of(cached))
        else:
            self._send(changes.Delete(source=SOURCE, kind=kind.name, key=key, uid=uid))

    @contextmanager
    def _batch(self) -> Iterator[None]:
        """Send the changes as one batch, so that no session sees only some. A nested batch joins the outer one."""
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
        old, new = earlier and earlier.object, cached and cached.object
        if kind is POD:
            self._owned.update(key, earlier, cached)
        if earlier and cached and earlier.object.uid == cached.object.uid:
            self.on_change(earlier, cached)
        groups = self._changed_groups(self._groups_of(kind, key, earlier, cached))
        with self._batch() if groups else nullcontext():
            if kind in LOGGED and not reads_the_same(old, new):
                self.resend(kind, key, old.uid if old else "")
            self._set_groups(groups)
        if (earlier and earlier.as_owner) != (cached and cached.as_owner):
            self._rejoin(self._owned.of(kind, key))
        if kind is QUEUE and not self._in_batch:
            self._review_owners(self._owned.forbidden)
        self._notify(kind, key)

    def _review_owners(self, forbidden: frozenset[Kind]) -> None:
        """Join pods with their owners again if Volcano's controller or the forbidden kinds have changed.

        Volcano's controllers come with the CRD of its Jobs, and are what gives a queue a state.
        """
        owned, queues = self._owned, self.objects[QUEUE].values()
        has_controller = VOLCANO_JOB not in self.absent and any(queue.shown.get("state") for queue in queues)
        if (has_controller, forbidden) != (owned.has_volcano_controller, owned.forbidden):
            owned.has_volcano_controller, owned.forbidden = has_controller, forbidden
            self._rejoin(owned.all())
            self._set_groups(self._changed_groups(self._groups.all()))

    def _groups_of(self, kind: Kind, key: str, earlier: CachedObject | None, cached: CachedObject | None) -> list[str]:
        """The logged keys of the groups of other APIs that this update may change."""
        if kind is POD:
            return self._groups.update(key, earlier, cached)
        return [key + SUFFIXES[kind]] if kind in SUFFIXES else []

    def _changed_groups(self, keys: Iterable[str]) -> dict[str, CachedObject | None]:
        joined = {key: self._groups.joined(key, self.forbidden) for key in keys}
        return {key: cached for key, cached in joined.items() if cached != self.get(JOINED_GROUP, key)}

    def _set_groups(self, groups: Mapping[str, CachedObject | None]) -> None:
        for key, cached in groups.items():
            self._set(JOINED_GROUP, key, cached)

    def _rejoin(self, pod_keys: list[str]) -> None:
        """Send those of the pods that now take something else from their owner."""
        pods = self.objects[POD]
        joined = {key: self._owned.joined(pods[key]) for key in pod_keys}
        if changed := [key for key, cached in joined.items() if cached is not pods[key]]:
            with self._batch():
                for key in changed:
                    self._set(POD, key, joined[key])

    def _notify(self, kind: Kind, key: str) -> None:
        for listener in self.listeners:
            listener(kind, key)


def _put_of(cached: CachedObject) -> changes.Put:
    assert not isinstance(cached.object, Owner), "the consulted kinds are not logged"
    return changes.Put(source=SOURCE, object=cached.object)
