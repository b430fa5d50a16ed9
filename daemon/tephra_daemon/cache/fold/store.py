"""Folding puts and deletes: the logged objects, and the live state that follows from each."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter
from typing import TypeVar, assert_never

from tephra_daemon.cache.cluster import BUILT_IN_QUEUES, Cluster, PlainObject, built_in_queue
from tephra_daemon.cache.features.default_spread import DefaultSpread
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.features.provisioning import ProvisioningFailures
from tephra_daemon.cache.features.restarts import Restarts
from tephra_daemon.cache.fold.arrivals import add_pods
from tephra_daemon.cache.fold.dra import DraObject, set_dra_object
from tephra_daemon.cache.fold.limits import within_limits
from tephra_daemon.cache.fold.nodes import set_node, set_numa, update_numa_awareness, update_sharing
from tephra_daemon.cache.fold.pods import delete_pod, implied_group, put_pod, refold_users
from tephra_daemon.cache.jobs import drop_if_empty, priority_of, set_group
from tephra_daemon.cache.settings import Settings
from tephra_daemon.cache.storage import StorageObject
from tephra_events.folding.objects import completed, with_devices
from tephra_events.model import objects
from tephra_events.model.checkpoint import Stored
from tephra_events.model.objects import AnyObject, Pod

_SORTED_AT_ONCE = 2000
_BY_KEY = attrgetter("object.key")
_FOLLOWING_PODS = (
    *(objects.PodDisruptionBudget, objects.ResourceQuota, objects.NodeUsage),
    *(objects.ResourceClaim, objects.Numatopology),
)
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Store:
    """The logged objects by kind and key. Each put or delete is passed on to the cluster's live state."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._stored: defaultdict[str, dict[str, Stored]] = defaultdict(dict)
        self._arrivals: list[tuple[str, Pod]] | None = None
        """In bulk: the new pods since the last change of another kind, which the cluster has not heard of yet."""

    def __iter__(self) -> Iterator[Stored]:
        """In order of kind and name."""
        return self.snapshot()

    def snapshot(self) -> Iterator[Stored]:
        """The objects as they are now. It is quick: they are put in order only as they are read, in short steps."""
        copies = [list(self._stored[kind].values()) for kind in sorted(self._stored)]
        return chain.from_iterable(map(_sorted_in_steps, copies))

    def sources(self) -> list[str]:
        """Those of the objects that are here now."""
        return sorted({stored.source for by_key in self._stored.values() for stored in by_key.values()})

    def get(self, kind: str, key: str) -> AnyObject | None:
        stored = self._stored.get(kind, {}).get(key)
        return stored.object if stored else None

    def keys_from(self, source: str, kind: str) -> list[str]:
        return sorted(key for key, stored in self._stored.get(kind, {}).items() if stored.source == source)

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        """For folding many changes. Meanwhile the cluster may lack the newest pods, and its totals are not true."""
        with self.cluster.in_bulk():
            self._arrivals = []
            try:
                yield
            finally:
                self._add_arrivals()
                self._arrivals = None

    def put(self, given: AnyObject, source: str, change_number: int, time_us: int) -> None:
        """The change's number and time stand in for a UID and a creation time that were never given."""
        of_kind, key = self._stored[given.kind], given.key
        stored = of_kind.get(key)
        old = stored.object if stored else None
        if old and given.uid not in ("", old.uid):
            self.delete(given.kind, key)
            old = None
        new = completed(given, old, change_number, time_us)
        if isinstance(old, Pod) and isinstance(new, Pod) and new.node:
            new = with_devices(new, old, task.bind if (task := self.cluster.tasks.get(key)) else None)
        of_kind[key] = Stored(new, source)
        if old is None and self._arrivals is not None and isinstance(new, Pod) and new.phase != "Succeeded":
            self._arrivals.append((key, within_limits(new)))
        elif new != old:
            if isinstance(new, objects.PersistentVolumeClaim) and isinstance(old, objects.PersistentVolumeClaim):
                ProvisioningFailures.of(self.cluster).note_update(old, new, time_us)
            self._fold(within_limits(new), old, present=True)

    def delete(self, kind: str, key: str, uid: str = "") -> None:
        stored = self._stored.get(kind, {}).get(key)
        if stored and uid in ("", stored.object.uid):
            del self._stored[kind][key]
            self._fold(stored.object, stored.object, present=False)

    def configure(self, settings: Settings) -> None:
        self._add_arrivals()
        cluster, old = self.cluster, self.cluster.settings
        cluster.settings = settings
        EvictionHistory.of(cluster).forget_preemptors()
        update_sharing(cluster)
        update_numa_awareness(cluster)
        if old.default_queue != settings.default_queue:
            for job in cluster.jobs.values():
                set_group(cluster, job, job.group)
        if old.node_selector != settings.node_selector:
            for name, stored in sorted(self._stored["Node"].items()):
                assert isinstance(stored.object, objects.Node)
                set_node(cluster, name, stored.object)
        if old.scheduler_names != settings.scheduler_names:
            for key in sorted(cluster.tasks):
                put_pod(cluster, cluster.tasks[key].pod)

    def _add_arrivals(self) -> None:
        if self._arrivals:
            add_pods(self.cluster, self._arrivals)
            self._arrivals = []

    def _fold(self, subject: AnyObject, old: AnyObject | None, *, present: bool) -> None:
        self._add_arrivals()
        cluster = self.cluster
        if _changes_demand(cluster, subject, present):
            EvictionHistory.of(cluster).forget_preemptors()
        if isinstance(subject, Pod):
            put_pod(cluster, subject) if present else delete_pod(cluster, subject.key)
        elif isinstance(subject, StorageObject):
            _set_storage(cluster, subject, present)
        elif isinstance(subject, DraObject):
            set_dra_object(cluster, subject, old, present=present)
        elif isinstance(subject, PlainObject):
            _set_plain(cluster, subject, present)
        elif isinstance(subject, objects.PodGroup):
            _set_group(cluster, subject.key, subject if present else None)
        elif isinstance(subject, objects.Node):
            set_node(cluster, subject.name, subject if present else None)
        elif isinstance(subject, objects.HyperNode):
            cluster.hypernodes.put(subject.name, subject if present else None)
        elif isinstance(subject, objects.Queue):
            _set_queue(cluster, subject.name, subject if present else None)
        elif isinstance(subject, objects.PriorityClass):
            _set_priority_class(cluster, subject.name, subject if present else None)
        elif isinstance(subject, objects.SelectingObject):
            _set_selecting(cluster, old, subject if present else None)
        else:
            assert_never(subject)


def _sorted_in_steps(unsorted: list[Stored]) -> Iterator[Stored]:
    """It empties the list. Sorting or freeing a million at once would keep every other thread waiting."""
    runs = []
    while unsorted:
        runs.append(sorted(unsorted[-_SORTED_AT_ONCE:], key=_BY_KEY))
        del unsorted[-_SORTED_AT_ONCE:]
    return heapq.merge(*runs, key=_BY_KEY)


def _changes_demand(cluster: Cluster, subject: AnyObject, present: bool) -> bool:
    """Pods that come and go may be no more than victims coming back, and several other kinds only follow the pods."""
    if isinstance(subject, Pod):
        return present and subject.phase == "Succeeded" and not subject.terminating
    if isinstance(subject, objects.PodGroup):
        return subject.key not in Restarts.of(cluster).expected  # a job that restarts whole gets a new one
    return not isinstance(subject, _FOLLOWING_PODS)


def _set_group(cluster: Cluster, key: str, group: objects.PodGroup | None) -> None:
    job = cluster.job(key)
    set_group(cluster, job, group or implied_group(job))
    drop_if_empty(cluster, job)


def _set_plain(cluster: Cluster, subject: PlainObject, present: bool) -> None:
    if isinstance(subject, objects.Namespace):
        _set_namespace(cluster, subject.name, subject if present else None)
        return
    _set_entry(cluster.objects(type(subject)), subject.key, subject if present else None)
    if isinstance(subject, objects.ConfigMap):
        update_sharing(cluster)
    elif isinstance(subject, objects.Numatopology):
        set_numa(cluster, subject.name)


def _set_storage(cluster: Cluster, subject: StorageObject, present: bool) -> None:
    refold_users(cluster, cluster.volumes.catalog.set(subject, present=present))
    if isinstance(subject, objects.CSINode):
        cluster.drop_table()


def _set_namespace(cluster: Cluster, name: str, spec: objects.Namespace | None) -> None:
    old = cluster.namespaces.get(name)
    _set_entry(cluster.namespaces, name, spec)
    if (old.queue if old else "") != (spec.queue if spec else ""):
        for job in cluster.jobs.values():
            if job.group and job.group.namespace == name and not job.group.queue:
                set_group(cluster, job, job.group)


def _set_queue(cluster: Cluster, name: str, spec: objects.Queue | None) -> None:
    queue = cluster.queue(name)
    queue.spec = spec or (built_in_queue(name) if name in BUILT_IN_QUEUES else None)
    queue.version += 1
    cluster.drop_queue_tree()
    if not (queue.spec or queue.jobs):
        del cluster.queues[name]


def _set_priority_class(cluster: Cluster, name: str, spec: objects.PriorityClass | None) -> None:
    _set_entry(cluster.priority_classes, name, spec)
    for job in cluster.jobs.values():
        job.priority = priority_of(cluster, job.group)
        cluster.touch(job)


def _set_selecting(cluster: Cluster, old: AnyObject | None, new: objects.SelectingObject | None) -> None:
    for subject, step in ((old, -1), (new, 1)):
        if isinstance(subject, objects.SelectingObject):
            DefaultSpread.of(cluster).add(subject, step)


def _set_entry(entries: dict[_Key, _Value], key: _Key, value: _Value | None) -> None:
    if value is None:
        del entries[key]
    else:
        entries[key] = value
