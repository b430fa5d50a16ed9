"""Hands out the Fit for a task, and keeps the views and censuses behind it within bounds."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, SubJob, Task
from tephra_daemon.cache.podsets import PodSet, set_of_selector
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, NodeTable
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.inter_pod import InterPodRule
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass
from tephra_daemon.scheduler.placement.views import NodeRule, Preference, Scoring, ShapeView
from tephra_daemon.scheduler.placement.volume_binding import with_claims
from tephra_daemon.scheduler.topology.domains import Region, network_of

_MAX_CELLS = 4_000_000  # nodes times views, or times censuses: about 100 MB each


class Traited(Protocol):
    @classmethod
    def answers(cls, question: str) -> bool: ...
    def trait(self, task: Task) -> Hashable: ...


class Filter(Traited, Protocol):
    def trait_rules(self, trait: Any, table: NodeTable) -> Iterable[NodeRule]: ...
    def node_rules(self, shape: Shape, table: NodeTable) -> Iterable[NodeRule]: ...
    def peer_rules(self, profile: TaskClass, censuses: PodCountCache) -> Iterable[InterPodRule]: ...


class Scorer(Traited, Protocol):
    def trait_scoring(self, trait: Any, shape: Shape, table: NodeTable) -> Iterable[Floats | Preference]: ...
    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring: ...
    def peer_preferences(self, profile: TaskClass, censuses: PodCountCache) -> Iterable[Preference]: ...


class Placer:
    """Good for as long as the cluster's node table. Views outlive a session; fits and censuses do not."""

    def __init__(
        self, cluster: Cluster, filters: Sequence[Filter], scorers: Sequence[Scorer], *, keep_views: bool = True
    ) -> None:
        self.cluster, self.table = cluster, cluster.table
        self._filters, self._scorers, self._keep_views = filters, scorers, keep_views
        self._limit = max(16, _MAX_CELLS // max(self.table.size, 1000))
        self._views: dict[Shape, ShapeView] = {}
        self._fits: dict[TaskClass | Shape, Fit] = {}
        self.traited = list({plugin: None for plugin in (*filters, *scorers) if plugin.answers("trait")})
        self._narrowed: dict[Hashable, Fit] = {}
        self._regions: Mapping[SubJob, Region] = {}
        self.stands_for: Cluster | None = None
        """The real cluster, if this placer's is an empty copy of it. Only lasting rules then apply."""
        self._censuses = PodCountCache(cluster)
        self._spread_holders: dict[PodSet, dict[tuple[Job | None, Shape, tuple[str, str]], None]] = {}

    def forget_peers(self) -> None:
        """Fits that were handed out before must not be used again."""
        self._fits.clear()
        self._narrowed.clear()
        self._censuses = PodCountCache(self.cluster)

    def trim(self) -> None:
        """Call between statements."""
        if len(self._censuses) > self._limit or len(self._fits) + len(self._narrowed) > self._limit:
            self.forget_peers()

    def _at_rest(self) -> bool:
        return not (self.cluster.in_transit or self.cluster.withheld)

    def view(self, shape: Shape) -> ShapeView:
        view = self._views.get(shape)
        if view is None:
            rules = [rule for plugin in self._filters for rule in plugin.node_rules(shape, self.table)]
            parts = [plugin.node_scoring(shape, self.table) for plugin in self._scorers]
            scoring = Scoring(
                [scorer for part in parts for scorer in part.by_load],
                [scores for part in parts for scores in part.fixed],
                [preference for part in parts for preference in part.preferences],
            )
            view = ShapeView(shape, self.table, rules, scoring, self._at_rest)
            if self._keep_views:
                self._views[shape] = view
            if len(self._views) > self._limit:
                del self._views[next(iter(self._views))]
        return view

    def fit(self, task: Task) -> Fit:
        cluster = self.cluster
        related = cluster.shapes.pod_sets or cluster.services or cluster.owners
        key = self._profile(task) if related else task.shape
        if task.pod.claims:
            key = with_claims(key if isinstance(key, TaskClass) else TaskClass(key), cluster.volumes, task)
        fit = self._fits.get(key)
        if fit is None:
            profile = key if isinstance(key, TaskClass) else TaskClass(key)
            rules = [rule for plugin in self._filters for rule in plugin.peer_rules(profile, self._censuses)]
            rules = [rule for rule in rules if rule.lasting or not self.stands_for]
            preferences = [p for plugin in self._scorers for p in plugin.peer_preferences(profile, self._censuses)]
            fit = self._fits[key] = Fit(cluster, task.shape, self.view, rules, preferences)
        return self._with_traits(fit, task) if self.traited or task.part or cluster.closed_rows else fit

    @contextmanager
    def confined(self, regions: Mapping[SubJob, Region]) -> Iterator[None]:
        """Meanwhile these parts' fits are for these regions, and not for wherever their next pod could go."""
        before, self._regions = self._regions, regions
        try:
            yield
        finally:
            self._regions = before

    def roams(self, tasks: Sequence[Task]) -> bool:
        """Whether the tasks, of one job, must stay within domains that have not been chosen."""
        part = tasks[0].part if tasks else None
        return part is not None and part not in self._regions and network_of(self.cluster).is_limited(part.job)

    def traits(self, task: Task) -> tuple[Hashable, ...]:
        real = self.stands_for.tasks[task.key] if self.stands_for else task
        return tuple(plugin.trait(real) for plugin in self.traited)

    def _with_traits(self, fit: Fit, task: Task) -> Fit:
        region: Region | None = self._regions.get(task.part) if task.part else ()
        if task.part and region is None:
            region = network_of(self.cluster).region_of(task.part)
        key = fit, self.traits(task), region, self.cluster.closed_rows
        if key not in self._narrowed:
            traits = {plugin: trait for plugin, trait in zip(self.traited, key[1], strict=True) if trait is not None}
            rules = [r for p in self._filters if p in traits for r in p.trait_rules(traits[p], self.table)]
            rules = [rule for rule in rules if rule.lasting or not self.stands_for]
            if closed := self.cluster.closed_rows:
                passed = ~np.isin(np.arange(self.table.size), list(closed))
                rules.append(NodeRule("KeptForAnotherJob", passed, lasting=False))
            if region:
                rules.append(NodeRule("OutsideDomain", network_of(self.cluster).mask(region)))
            scores = [
                s for p in self._scorers if p in traits for s in p.trait_scoring(traits[p], task.shape, self.table)
            ]
            self._narrowed[key] = fit.narrowed(rules, scores) if rules or scores else fit
        return self._narrowed[key]

    def group(self, tasks: Iterable[Task]) -> dict[Fit, list[Task]]:
        groups: dict[Fit, list[Task]] = {}
        for task in tasks:
            groups.setdefault(self.fit(task), []).append(task)
        return groups

    def _profile(self, task: Task) -> TaskClass:
        memberships = list(self.cluster.shapes.pod_sets.containing(task.pod, self.cluster.namespaces))
        if len(memberships) > 1:
            memberships.sort(key=repr)
        return TaskClass(task.shape, tuple(memberships), self._siblings(task), self._fenced(task, memberships))

    def note_reservations(self) -> None:
        """Call as a session opens."""
        self._spread_holders = {}
        for task in (task for job in self.cluster.reserving for task in job.reserved):
            labels = task.node.spec.labels if task.node and task.node.spec else {}
            for spread, pods in zip(task.shape.constraints.spread, task.shape.spread_sets, strict=True):
                if spread.required and spread.topology_key in labels:
                    holder = task.job, task.shape, (spread.topology_key, labels[spread.topology_key])
                    self._spread_holders.setdefault(pods, {})[holder] = None

    def _fenced(self, task: Task, memberships: list[PodSet]) -> tuple[tuple[str, str], ...]:
        """A pod of the holder's own shape keeps the skew by itself."""
        if not self._spread_holders or task.reservation:
            return ()
        holders = (holder for pods in memberships for holder in self._spread_holders.get(pods, ()))
        return tuple(
            sorted({domain for job, shape, domain in holders if job is not task.job and shape is not task.shape})
        )

    def _siblings(self, task: Task) -> PodSet:
        """The pods that the task's Services and its owner all select."""
        cluster, pod = self.cluster, task.pod
        sets = sorted(cluster.services.containing(pod, cluster.namespaces), key=repr)
        owner = cluster.owners.get((pod.namespace, pod.owner))
        if owner and owner.selector:
            sets.append(set_of_selector(owner.selector, pod.namespace))
        return tuple(clause for pods in sets for clause in pods)
