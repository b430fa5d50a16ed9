"""Hands out the Fit for a task, and bounds the memory of the views and pod counts behind it."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import and_

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.features.default_spread import DefaultSpread
from tephra_daemon.cache.features.earmarked import EarmarkedCapacity
from tephra_daemon.cache.model import Job, SubJob, Task
from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.podsets import PodSet
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.hooks import implements
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.interface import FilterPlugin, PlacementPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass
from tephra_daemon.scheduler.placement.views import NodeRule, Scoring, ShapeView
from tephra_daemon.scheduler.placement.volume_binding import with_claims
from tephra_daemon.scheduler.topology.domains import Region, network_of

_MAX_CELLS = 4_000_000  # nodes times views, or times pod counts: about 100 MB each


class Placer:
    """The source of each task's Fit. It lasts until a node changes; its views outlive a session, its fits not."""

    def __init__(
        self,
        cluster: Cluster,
        filters: Sequence[FilterPlugin],
        scorers: Sequence[ScorePlugin],
        *,
        keep_views: bool = True,
    ) -> None:
        self.cluster, self.table, self.edition = cluster, cluster.table, cluster.table.edition
        self._filters, self._scorers, self._keep_views = filters, scorers, keep_views
        self._limit = max(16, _MAX_CELLS // max(self.table.size, 1000))
        self._views: dict[Shape, ShapeView] = {}
        self._fits: dict[TaskClass | Shape, Fit] = {}
        plugins: dict[PlacementPlugin, None] = dict.fromkeys((*filters, *scorers))
        self.task_aware = [plugin for plugin in plugins if implements(type(plugin), PlacementPlugin.task_state)]
        self._classes: dict[Task, TaskClass] = {}
        self._narrowed: dict[Hashable, Fit] = {}
        self.regions: Mapping[SubJob, Region] = {}
        """The network domains that sub-jobs are `confined` to."""
        self._over_quota: frozenset[int] = frozenset()
        self.real_cluster: Cluster | None = None
        """The real cluster, if this placer's is an empty copy of it. Only lasting rules then apply."""
        self._count_cache = PodCountCache(cluster)
        self._default_spread, self._earmarked = DefaultSpread.of(cluster), EarmarkedCapacity.of(cluster)
        self._reserved_spreads: dict[PodSet, dict[tuple[Job | None, Shape, tuple[str, str]], None]] = {}

    def drop_fits(self) -> None:
        """Fits that were handed out before must not be used again."""
        self._fits.clear()
        self._narrowed.clear()
        self._classes.clear()
        self._count_cache = PodCountCache(self.cluster)

    def trim(self) -> None:
        """Call between statements."""
        if len(self._count_cache) > self._limit or len(self._fits) + len(self._narrowed) > self._limit:
            self.drop_fits()

    def _at_rest(self) -> bool:
        return not (self.cluster.in_transit or self._earmarked.amounts)

    def view(self, shape: Shape) -> ShapeView:
        view = self._views.get(shape)
        if view is None:
            rules = [rule for plugin in self._filters for rule in plugin.node_rules(shape, self.table)]
            given = [plugin.node_scoring(shape, self.table) for plugin in self._scorers]
            if shape.devices:
                devices, admitted = device_fit(shape), reduce(and_, [r.passed for r in rules], everywhere(self.table))
                rules += [NodeRule(*rule, of_devices=True) for rule in devices.node_rules(self.table, admitted)]
                given.append(Scoring(preferences=list(devices.preferences(self.table))))
            scoring = Scoring(
                [scorer for one in given for scorer in one.by_load],
                [scores for one in given for scores in one.fixed],
                [preference for one in given for preference in one.preferences],
            )
            view = ShapeView(shape, self.table, rules, scoring, self._at_rest)
            if self._keep_views:
                self._views[shape] = view
            if len(self._views) > self._limit:
                del self._views[next(iter(self._views))]
        return view

    def fit(self, task: Task) -> Fit:
        cluster = self.cluster
        related = cluster.shapes.pod_sets or self._default_spread.count
        key = self._classes.get(task) or self._class_of(task) if related else task.shape.asked
        if task.pod.claims:
            key = with_claims(key if isinstance(key, TaskClass) else TaskClass(key), cluster.volumes, task)
        fit = self._fits.get(key)
        if fit is None:
            task_class = key if isinstance(key, TaskClass) else TaskClass(key)
            rules = [rule for plugin in self._filters for rule in plugin.inter_pod_rules(task_class, self._count_cache)]
            rules = [rule for rule in rules if rule.lasting or not self.real_cluster]
            preferences = [
                p for plugin in self._scorers for p in plugin.inter_pod_scores(task_class, self._count_cache)
            ]
            fit = self._fits[key] = Fit(cluster, task_class.shape, self.view, rules, preferences)
        is_narrowed = self.task_aware or task.sub_job or self._earmarked.closed_rows or self._over_quota
        return self._narrowed_for(fit, task) if is_narrowed else fit

    @contextmanager
    def without_devices_on(self, rows: frozenset[int]) -> Iterator[None]:
        """Meanwhile the fits of pods with devices leave out these nodes, where they would be over the quota."""
        before, self._over_quota = self._over_quota, rows
        try:
            yield
        finally:
            self._over_quota = before

    @contextmanager
    def confined(self, regions: Mapping[SubJob, Region]) -> Iterator[None]:
        """Meanwhile these sub-jobs' fits are for these regions, and not for wherever their next pod could go."""
        before, self.regions = self.regions, regions
        try:
            yield
        finally:
            self.regions = before

    def needs_domain(self, tasks: Sequence[Task]) -> bool:
        """Whether the tasks, of one job, must stay within domains that have not been chosen."""
        sub_job = tasks[0].sub_job if tasks else None
        return sub_job is not None and sub_job not in self.regions and network_of(self.cluster).is_limited(sub_job.job)

    def task_states(self, task: Task) -> tuple[Hashable, ...]:
        real = self.real_cluster.tasks[task.key] if self.real_cluster else task
        return tuple(plugin.task_state(real) for plugin in self.task_aware)

    def _narrowed_for(self, fit: Fit, task: Task) -> Fit:
        region: Region | None = self.regions.get(task.sub_job) if task.sub_job else ()
        if task.sub_job and region is None:
            region = network_of(self.cluster).region_of(task.sub_job)
        over_quota = self._over_quota if task.shape.devices else None
        key = fit, self.task_states(task), region, self._earmarked.closed_rows, over_quota
        if key not in self._narrowed:
            task_states = {
                plugin: task_state
                for plugin, task_state in zip(self.task_aware, key[1], strict=True)
                if task_state is not None
            }
            rules = [r for p in self._filters if p in task_states for r in p.task_rules(task_states[p], self.table)]
            rules = [rule for rule in rules if rule.lasting or not self.real_cluster]
            for name, closed in (("KeptForAnotherJob", self._earmarked.closed_rows), ("GpusOverQuota", over_quota)):
                if closed:
                    rules.append(NodeRule(name, ~np.isin(np.arange(self.table.size), list(closed)), lasting=False))
            if region:
                rules.append(NodeRule("OutsideDomain", network_of(self.cluster).mask(region)))
            scores = [
                s
                for p in self._scorers
                if p in task_states
                for s in p.task_scoring(task_states[p], fit.shape, self.table)
            ]
            self._narrowed[key] = fit.narrowed(rules, scores) if rules or scores else fit
        return self._narrowed[key]

    def group(self, tasks: Iterable[Task]) -> dict[Fit, list[Task]]:
        groups: dict[Fit, list[Task]] = {}
        for task in tasks:
            groups.setdefault(self.fit(task), []).append(task)
        return groups

    def _class_of(self, task: Task) -> TaskClass:
        memberships = list(self.cluster.shapes.pod_sets.containing(task.pod, self.cluster.namespaces))
        if len(memberships) > 1:
            memberships.sort(key=repr)
        self._classes[task] = TaskClass(
            task.shape.asked,
            tuple(memberships),
            self._default_spread.siblings(task.pod),
            self._reserved_domains(task, memberships),
        )
        return self._classes[task]

    def note_reservations(self) -> None:
        """Call as a session opens."""
        self._reserved_spreads, self._classes = {}, {}
        for task in (
            (task for job in self.cluster.reserving for task in job.reserved) if self.cluster.shapes.pod_sets else ()
        ):
            labels = task.node.spec.labels if task.node and task.node.spec else {}
            for spread, pods in zip(task.shape.constraints.spread, task.shape.spread_sets, strict=True):
                if spread.required and spread.topology_key in labels:
                    holder = task.job, task.shape.asked, (spread.topology_key, labels[spread.topology_key])
                    self._reserved_spreads.setdefault(pods, {})[holder] = None

    def _reserved_domains(self, task: Task, memberships: list[PodSet]) -> tuple[tuple[str, str], ...]:
        """The domains that other jobs' reservations close to it. A pod of their own shape keeps the skew anyway."""
        if not self._reserved_spreads or task.reservation:
            return ()
        holders = (holder for pods in memberships for holder in self._reserved_spreads.get(pods, ()))
        return tuple(
            sorted({domain for job, shape, domain in holders if job is not task.job and shape is not task.shape.asked})
        )
