"""Whether the cluster could hold a job's minimum even when empty (law 9)."""

from collections.abc import Hashable, Sequence
from operator import attrgetter
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from tephra_daemon.cache.claims import entries_of
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.fold.dra import set_claim
from tephra_daemon.cache.fold.nodes import update_numa_awareness, update_sharing
from tephra_daemon.cache.fold.pods import delete_pod, put_pod
from tephra_daemon.cache.fold.store import Store
from tephra_daemon.cache.jobs import drop_if_empty, set_group
from tephra_daemon.cache.model import BOUND, SUCCEEDED, Job, Task
from tephra_daemon.cache.podsets import PodSet, contains
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.packing.domain_capacity import DomainCapacity
from tephra_daemon.scheduler.packing.rejections import explain_shortfall
from tephra_daemon.scheduler.packing.search import pack
from tephra_daemon.scheduler.placement.interface import FilterPlugin
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.selections import Need, selections
from tephra_daemon.scheduler.placement.sub_groups import MOST_CHOICES, by_sub_job
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.topology.domains import network_of
from tephra_events.model.objects import ConfigMap, Numatopology, Pod, ResourceClaim
from tephra_events.model.reasons import Details

_STEPS = 2000
_MOST_CLASSES = 1000
_MOST_SHAPES_COUNTED = 16

Verdict = tuple[Details, int | None]
"""Why a job never fits, and the position of the pod that this is about among its waiting pods, by name."""


class Feasibility:
    """The test for NeverFits. Hard cases are placed for real, on a second cluster that has only the nodes."""

    def __init__(self, placer: Placer, filters: Sequence[FilterPlugin]) -> None:
        self._placer, self._cluster, self._filters = placer, placer.cluster, filters
        self._varies = any(plugin in placer.task_aware for plugin in filters)
        self._placed_classes: set[Hashable] = set()
        """Classes of jobs that a trial has placed, so that the next job of the class needs none."""
        self._empty: Placer | None = None
        self._verdicts: WeakKeyDictionary[object, tuple[Hashable, Verdict | None]] = WeakKeyDictionary()

    def spare_nodes(self, job: Job) -> int:
        """How many nodes could go, and each waiting task still have an empty one to itself. Negative if not known."""
        tasks = [*job.pending, *job.reserved]
        shapes = {task.shape.asked: None for task in tasks}
        if self._varies or job.sub_jobs or job.counts[BOUND] or len(shapes) > _MOST_SHAPES_COUNTED:
            return -1
        if any(task.pod.claims for task in tasks) or any(shape.pod_sets or shape.claims for shape in shapes):
            return -1
        return min(self._placer.view(shape).nodes_when_empty() for shape in shapes) - len(tasks)

    def obstacle(self, job: Job, need: Need, template: object) -> Verdict | None:
        """None unless it is certain that the waiting tasks cannot meet the need. There are enough of them.

        The answer is kept for the jobs of the same template.
        """
        shapes = {task.shape.asked: None for tasks in (job.pending, job.reserved) for task in tasks}
        task_states = (
            {self._placer.task_states(t): t for tasks in (job.pending, job.reserved) for t in tasks}
            if self._varies
            else {}
        )
        if len(shapes) == 1 and len(task_states) <= 1 and not job.counts[BOUND]:
            [shape] = shapes
            plain = not (shape.pod_sets or shape.constraints.host_ports)
            plain = plain and (not shape.devices or need.pods == 1 or device_fit(shape).counts_exactly)
            if (
                plain
                and self._slots_when_empty(shape, *task_states.values()) >= need.pods
                and self._has_a_domain(job, need)
            ):
                return None
        named = {pods: None for shape in shapes for pods in (shape.affinity_set, *shape.spread_sets) if pods}
        own = tuple(sorted((pods for pods in named if self._only_own(job, pods)), key=repr))
        volumes = self._cluster.volumes.catalog.version if any(shape.storage.unbound for shape in shapes) else 0
        namespace = self._cluster.namespaces.get(job.key.partition("/")[0])
        network = self._cluster.hypernodes.version if job.sub_jobs else 0
        key = volumes, network, own, frozenset(task_states), namespace
        known = self._verdicts.get(template)
        if known is None or known[0] != key:
            job_class = self._class_of(job, need, own, tuple(task_states))
            details = None if job_class in self._placed_classes else self._try(job, need, own, job_class)
            known = self._verdicts[template] = key, (details, _position_of(details.subject, job)) if details else None
        return known[1]

    def _slots_when_empty(self, shape: Shape, task: Task | None = None) -> int:
        return (self._placer.fit(task).view if task else self._placer.view(shape)).slots_when_empty()

    def _class_of(self, job: Job, need: Need, own: tuple[PodSet, ...], task_states: Hashable) -> Hashable:
        """What decides a trial, for a job whose pods are alike and whose rules are all about itself. Else None."""
        tasks = [*job.pending, *job.reserved]
        shape, namespaces = tasks[0].shape.asked, self._cluster.namespaces
        if (
            job.sub_jobs
            or need.roles
            or job.counts[BOUND]
            or any(t.shape.asked is not shape or t.pod.claims for t in tasks)
        ):
            return None
        sets = dict.fromkeys(shape.pod_sets)
        if not all(contains(pods, task.pod, namespaces) for pods in sets for task in tasks):
            return None
        rules = self._lone_pod(tasks[0], own).constraints
        unnamed = {
            name: tuple(replace(term, selector=()) for term in getattr(rules, name))
            for name in ("affinity", "anti_affinity", "preferred_pods", "spread")
        }
        claims = [replace(one, key=one.key and "shared") for one in shape.claims.claims] if shape.claims else ()
        return (
            shape.request,
            shape.cards,
            shape.cpus,
            *claims,
            replace(rules, **unnamed),
            need.pods,
            len(tasks),
            task_states,
        )

    def _has_a_domain(self, job: Job, need: Need) -> bool:
        """For pods that are all alike. With sub-groups it takes a search."""
        if not job.sub_jobs:
            return True
        network = network_of(self._cluster)
        capacity = DomainCapacity(self._placer, [*job.pending, *job.reserved], now=None)
        return not (job.group and job.group.sub_groups) and capacity.any_holds(
            network.listed(network.open_to(job)), need.pods
        )

    def _only_own(self, job: Job, pods: PodSet) -> bool:
        """Affinity and spread count only where no other job's pods could help to satisfy them."""
        members = self._cluster.each_member(pods)
        return next((task.job for task in members), None) is job and all(task.job is job for task in members)

    def _try(self, job: Job, need: Need, own: tuple[PodSet, ...], job_class: Hashable) -> Details | None:
        """A claim that is allocated may stay so, or be cleared once other jobs' pods have gone."""
        states = (self._cluster.claims.by_key.get(key) for task in job.tasks for _, key in entries_of(task.pod))
        claims = [state.spec for state in dict.fromkeys(states) if state and state.spec]
        details = self._try_alone(job, need, own, job_class, claims)
        if details and any(claim.allocation for claim in claims):
            cleared = [replace(claim, allocation=None) for claim in claims]
            return self._try_alone(job, need, own, None, cleared) and details
        return details

    def _try_alone(
        self, job: Job, need: Need, own: tuple[PodSet, ...], job_class: Hashable, claims: list[ResourceClaim]
    ) -> Details | None:
        placer = self._empty_placer()
        empty = placer.cluster
        tasks = sorted(
            (t for t in job.tasks if t.status is BOUND or t in job.pending or t in job.reserved), key=attrgetter("key")
        )
        finished = [task for task in job.tasks if task.status is SUCCEEDED and task.sub_job]
        try:
            for claim in claims:
                set_claim(empty, claim.key, claim)
            if job.sub_jobs:
                set_group(empty, empty.job(job.key), job.group)
            for task in finished:
                put_pod(empty, task.pod)
            for task in tasks:
                put_pod(empty, self._lone_pod(task, own))
            found = _search(placer, [empty.tasks[task.key] for task in tasks if task.status is not BOUND], need)
            if found is True and job_class is not None and len(self._placed_classes) < _MOST_CLASSES:
                self._placed_classes.add(job_class)
            return found if isinstance(found, Details) else None
        finally:
            placer.drop_fits()
            for key in list(empty.tasks):
                delete_pod(empty, key)
            for key in list(empty.claims.by_key):
                set_claim(empty, key, None)
            for copy in list(empty.jobs.values()):
                set_group(empty, copy, None)
                drop_if_empty(empty, copy)

    def _lone_pod(self, task: Task, own: tuple[PodSet, ...]) -> Pod:
        shape, rules = task.shape, task.shape.constraints
        # Affinity to a set that does not hold the pod itself may yet be met by a pod that does not exist.
        keeps_affinity = shape.affinity_set in own and contains(shape.affinity_set, task.pod, self._cluster.namespaces)
        rules = replace(
            rules,
            affinity=rules.affinity if keeps_affinity else (),
            spread=tuple(spread for spread, pods in zip(rules.spread, shape.spread_sets, strict=True) if pods in own),
        )
        node = task.node.name if task.node and task.status is BOUND else ""
        return replace(task.pod, constraints=rules, node=node, devices=task.devices)

    def _empty_placer(self) -> Placer:
        if self._empty is None:
            store = Store(Cluster(self._cluster.volumes.catalog, self._cluster.claims.catalog))
            store.cluster.settings, store.cluster.namespaces = self._cluster.settings, self._cluster.namespaces
            store.cluster.hypernodes = self._cluster.hypernodes
            store.cluster.objects(ConfigMap).update(self._cluster.objects(ConfigMap))
            update_sharing(store.cluster)
            update_numa_awareness(store.cluster)
            for numa in self._cluster.objects(Numatopology).values():
                unpinned = tuple(replace(one, free=max(one.cpus - one.reserved, 0)) for one in numa.numa_nodes)
                store.put(replace(numa, numa_nodes=unpinned), "", 0, 0)
            for node in self._cluster.table.specs:
                store.put(node, "", 0, 0)
            self._empty = Placer(store.cluster, self._filters, ())
            self._empty.real_cluster = self._cluster
        return self._empty


def _was_exhaustive(tasks: list[Task], need: Need) -> bool:
    """Whether no untried choice of sub-groups, or of their pods, could do better."""
    sub_jobs = by_sub_job(tasks)
    if need.pods >= len(tasks) or not any(sub_job.policy for sub_job in sub_jobs):
        return True
    classes = {sub_job: {(task.shape, task.pod.role) for task in members} for sub_job, members in sub_jobs.items()}
    if any(0 < sub_job.gap() < len(members) and len(classes[sub_job]) > 1 for sub_job, members in sub_jobs.items()):
        return False
    alike = {
        (sub_job.key[0], len(members), len(sub_job.nodes), frozenset(classes[sub_job]))
        for sub_job, members in sub_jobs.items()
    }
    return 2 ** len(sub_jobs) <= MOST_CHOICES or len(alike) == 1


def _position_of(pod: str, job: Job) -> int | None:
    names = sorted(task.key for task in (*job.pending, *job.reserved))
    return names.index(pod) if pod in names else None


def _search(placer: Placer, tasks: list[Task], need: Need) -> Details | bool | None:
    """True if they were placed, the obstacle if they surely cannot be, and else None."""
    budget = SearchBudget(_STEPS + 2 * need.pods)
    staging, [fit, *others] = Staging(placer.cluster), placer.group(tasks)
    if (
        not (others or need.roles or tasks[0].sub_job)
        and fit.counts_exactly
        and fit.most_placeable(False, alone=True) >= need.pods
    ):
        return True
    for selection in selections(placer, tasks, need):
        if (placed := pack(staging, placer, selection, budget, now=True)) or not budget.spend():
            staging.rollback()
            return placed or None
    return explain_shortfall(staging, placer, tasks, need.pods) if _was_exhaustive(tasks, need) else None
