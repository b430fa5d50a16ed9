"""The configured plugins, and how their answers combine."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tephra_daemon.cache.cards import Ask, CardUse
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import BOUND, RESERVED, Job, QueueState, Status, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.flags import FLAGS
from tephra_daemon.scheduler.framework.interface import (
    ACCEPT,
    ENTITLE,
    VETO,
    AdmissionPlugin,
    HyperNodeScorePlugin,
    Key,
    OrderPlugin,
    QuotaPlugin,
    ShufflePlugin,
    VictimPlugin,
    Vote,
)
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.preemptor import LeastRequest, Preemptor, Scope
from tephra_daemon.scheduler.framework.quota import Deserved, Entitlement, Limit, closed, exceeded
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.hooks import Hook, implements
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.selections import Need, least_request
from tephra_daemon.scheduler.placement.sub_groups import lacking_groups
from tephra_daemon.scheduler.topology.domains import network_of
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.objects import PodDisruptionBudget
from tephra_events.model.reasons import Details, Reason

_NO_INDEX = -1


class Policy:
    """The configured plugins, sorted by the hooks that they implement, and the rules that combine their answers."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.entries = [entry for tier in config.tiers for entry in tier]
        self._plugins = [entry.plugin for entry in self.entries]
        self._plugins += [plugin for plugins in config.gang_action_plugins.values() for plugin in plugins]
        self._plugins += [] if config.disruption_budgets in self._plugins else [config.disruption_budgets]
        self._plugins.append(config.min_run_time)
        self._describers = [plugin for plugin in self._plugins if implements(type(plugin), Plugin.job_traits)]
        self.queue_orderers: list[OrderPlugin] = self._enabled("enableQueueOrder")
        self.job_orderers: list[OrderPlugin] = self._enabled("enableJobOrder")
        self._task_orderers: list[OrderPlugin] = self._enabled("enableTaskOrder")
        self._subtree_orderers = [p for p in self.queue_orderers if implements(type(p), OrderPlugin.subtree_root)]
        self._admitters: list[list[AdmissionPlugin]] = self._by_tier("enableJobEnqueued")
        self.gates: list[AdmissionPlugin] = [
            p for p in self._enabled("enableJobEnqueued") if p.has_gate and implements(type(p), AdmissionPlugin.gate)
        ]
        self._listeners: list[AdmissionPlugin] = self._implementing(AdmissionPlugin.admitted)
        self._validators: list[AdmissionPlugin] = self._implementing(AdmissionPlugin.queue_fault)
        self._overused: list[QuotaPlugin] = self._enabled("enabledOverused")
        self._limiters: list[QuotaPlugin] = self._enabled("enabledAllocatable")
        self._preemptive: list[QuotaPlugin] = self._enabled("enablePreemptive")
        self.reclaiming = [action for action in dict.fromkeys(config.actions) if action.endswith("reclaim")]
        self.preempting = [action for action in dict.fromkeys(config.actions) if action.endswith("preempt")]
        both = [Scope(self.preempting[0], self.reclaiming[0])] if self.preempting and self.reclaiming else []
        self.scopes = [*(Scope("", name) for name in self.reclaiming), *both, *(Scope(n, "") for n in self.preempting)]
        """In the order in which they are tried: borrowers alone, with the queue's own jobs, and those alone."""
        self._sharers = [plugin for plugin in self._limiters if plugin.borrowers_go_last]
        self._sharers += [plugin for plugin in self._preemptive if self.reclaiming and plugin not in self._sharers]
        self._entitlers: list[QuotaPlugin] = self._implementing(QuotaPlugin.entitlement)
        self.filters: list[FilterPlugin] = self._enabled("enablePredicate")
        self.scorers: list[ScorePlugin] = self._enabled("enableNodeOrder")
        self._card_orderers: list[ScorePlugin] = self._implementing(ScorePlugin.card_order)
        self.domain_scorers: list[HyperNodeScorePlugin] = self._enabled("enabledHyperNodeOrder")
        self.shufflers: list[list[ShufflePlugin]] = self._by_tier("enabledVictim")
        self._starving: list[list[VictimPlugin]] = self._by_tier("enableJobStarving")
        self._protectors: list[VictimPlugin] = self._implementing(VictimPlugin.protects)
        self.victim_tiers = self._victim_tiers()
        """The plugins that vote on victims, by action."""
        self._best_votes: dict[tuple[str, int, int], tuple[Vote, str]] = {}
        self._queue_ranks: dict[QueueState, tuple[int, Key]] = {}
        self._capabilities: dict[QueueState, list[Limit]] = {}
        pipelining = self._enabled("enableJobPipelined")
        self.deadline_setters: list[AdmissionPlugin] = self._implementing(AdmissionPlugin.deadline_us)
        self._deadlines = [plugin for plugin in self.deadline_setters if plugin in pipelining]

        self.validates_gangs = any(entry.plugin.keeps_gangs for entry in self.entries)
        self.binds_whole = bool(self._enabled("enableJobReady"))
        # Reserving part of a gang that can only bind whole would take capacity for nothing.
        self.reserves_whole = self.binds_whole or any(plugin.reserves_whole_gangs for plugin in pipelining)
        by_priority = [e for e in self.entries if e.plugin.orders_by_priority and e.flags["enableJobOrder"]]
        self._orders_by_priority = bool(by_priority)
        self.outranks = any(entry.flags["enablePreemptable"] for entry in by_priority)
        self.prefers_low_tiers = bool(self._enabled("enabledHyperNodeGradient"))
        self.ranks_subtrees = bool(self._subtree_orderers)
        self.earmarks_capacity = bool(self._deadlines) or "reserve" in config.actions
        self.earmarked: dict[QueueState, tuple[Resources, Sequence[Limit]]] = {}
        """Quota that the job whose turn it is may not take, and the limits that it counts against."""

    def _victim_tiers(self) -> dict[str, list[list[VictimPlugin]]]:
        """As in Volcano, tiers and flags play no part in the gang actions."""
        tiers = {"preempt": self._by_tier("enablePreemptable"), "reclaim": self._by_tier("enableReclaimable")}
        queues = [
            p for p in self._implementing(VictimPlugin.reclaimable) if implements(type(p), OrderPlugin.queue_order)
        ]
        for action, own in self.config.gang_action_plugins.items():
            tiers[action] = [[*own, *self._protectors, *(queues if action == "gangreclaim" else ())]]
        return tiers

    def begin(self, cluster: Cluster, now_us: int) -> None:
        self.earmarked, self.cluster, self._now_us = {}, cluster, now_us
        self._queue_ranks, self._capabilities = {}, {}
        self.vetoers: list[Any] = [self.config.disruption_budgets] if cluster.objects(PodDisruptionBudget) else []
        """The plugins whose protection holds whatever the tiers and flags. The API server enforces budgets."""
        self.vetoers += [self.config.min_run_time] if cluster.queue_tree.min_run_times_us else []
        self.vetoers += [entry.plugin for entry in self.entries if entry.plugin.vetoes_only]
        for plugin in self._plugins:
            plugin.begin(cluster, now_us)

    def open(self, demand: Demand) -> None:
        for plugin in self._plugins:
            plugin.open(demand)

    def timers(self, cluster: Cluster, after_us: int) -> list[int]:
        return [time_us for plugin in self._plugins for time_us in plugin.timers(cluster, after_us)]

    def job_traits(self, job: Job) -> Hashable:
        return tuple(plugin.job_traits(job) for plugin in self._describers) if self._describers else None

    def take_errors(self) -> list[Exception]:
        return [error for plugin in self._plugins for error in plugin.take_errors()]

    def overdue(self, job: Job) -> bool:
        return any((plugin.deadline_us(job) or math.inf) <= self._now_us for plugin in self._deadlines)

    def note_admitted(self, job: Job) -> None:
        for plugin in self._listeners:
            plugin.admitted(job)

    def protector(self, victim: Victim, assumed: AssumedEvictions) -> str | None:
        """The plugin that keeps the victim from an eviction on which there is no vote."""
        protectors = (*self._protectors, *self.vetoers)
        return next((plugin.name for plugin in protectors if plugin.protects(victim, assumed)), None)

    def best_vote(self, action: str, preemptor_priority: int, victim_priority: int) -> tuple[Vote, str]:
        """The best that a victim in the preemptor's own queue can get, by priorities alone, and who vetoes it."""
        key = action, preemptor_priority, victim_priority
        if key not in self._best_votes:
            voters = (p for tier in self.victim_tiers[action] for p in tier)
            votes = {
                plugin.preemptable_at(preemptor_priority, victim_priority): plugin.name
                for plugin in voters
                if implements(type(plugin), VictimPlugin.preemptable)
            }
            self._best_votes[key] = (
                (VETO, votes[VETO]) if VETO in votes else (ENTITLE if ENTITLE in votes else ACCEPT, "")
            )
        return self._best_votes[key]

    def best_preempt_vote(self, preemptor_priority: int, victim_priority: int) -> Vote:
        """As `best_vote`, in any of the actions that preempt."""
        if (key := ("", preemptor_priority, victim_priority)) not in self._best_votes:
            votes = [self.best_vote(action, *key[1:])[0] for action in self.preempting]
            self._best_votes[key] = ENTITLE if ENTITLE in votes else ACCEPT if ACCEPT in votes else VETO, ""
        return self._best_votes[key][0]

    def goes_before(self, job: Job, other: Job) -> bool:
        """By priority alone, which unlike a share does not change from one placement to the next."""
        if job.queue is other.queue:
            return job.priority > other.priority and self._orders_by_priority
        ours, theirs = (j.queue.spec.priority if j.queue and j.queue.spec else 0 for j in (job, other))
        return ours > theirs and bool(self.queue_orderers)

    def queue_rank(self, queue: QueueState) -> Key:
        """The plugins' part of the order, in which queues can tie."""
        version, key = self._queue_ranks.get(queue, (-1, ()))
        if version != queue.version or self.ranks_subtrees:
            key = ()
            for plugin in self.queue_orderers:
                key += plugin.queue_order(queue)
            self._queue_ranks[queue] = queue.version, key
        return key

    def subtree_of(self, queue: QueueState) -> Hashable:
        """A placement reorders only the queues with the same value of this."""
        tops = [plugin.subtree_root(queue) for plugin in self._subtree_orderers]
        return tops[0] if len(tops) == 1 else None

    def queue_key(self, queue: QueueState) -> Key:
        return (*self.queue_rank(queue), (queue.spec and queue.spec.created_us) or 0, queue.name)

    def job_rank(self, job: Job, *, as_victim: bool = False) -> Key:
        key: Key = ()
        for plugin in self.job_orderers:
            if not as_victim or plugin.orders_victims:
                key += plugin.job_order(job)
        return key

    def job_key(self, job: Job) -> Key:
        return (*self.job_rank(job), (job.group and job.group.created_us) or 0, job.key)

    def task_key(self, task: Task) -> Key:
        key: Key = ()
        for plugin in self._task_orderers:
            key += plugin.task_order(task)
        pod = task.pod
        return (*key, _index_in(pod.name), pod.created_us or 0, pod.uid, task.key)

    def bind_gap(self, job: Job) -> int:
        """How many more tasks must be placed before any may be bound."""
        return job.gap() if self.binds_whole else 0

    def reserve_gap(self, job: Job) -> int:
        """How many more tasks must have a node before any is reserved, or anyone is evicted."""
        return job.gap(RESERVED) if self.reserves_whole else 0

    def need(self, job: Job, gap: int, *counted: Status) -> Need:
        """What closes the gap, or one task if there is none."""
        if not gap:
            return Need(1, counted=counted)
        return Need(gap, job.role_gaps(*counted), lacking_groups(job, *counted) if job.sub_jobs else {}, counted)

    def gate_refusal(self, job: Job) -> Wait | None:
        return next(filter(None, (plugin.gate(job) for plugin in self.gates)), None)

    def admission_refusals(self, job: Job, could_start: Callable[[], bool]) -> list[Wait]:
        """Any refusal refuses. A tier with a permit ends the vote."""
        refusals: list[Wait] = []
        for tier in self._admitters:
            votes = [plugin.admits(job, could_start) for plugin in tier]
            refusals += [vote for vote in votes if isinstance(vote, Wait)]
            if any(vote is True for vote in votes):
                break
        return refusals

    def overused(self, queue: QueueState) -> bool:
        return any(plugin.overused(queue) for plugin in self._overused)

    def within_share(self, queue: QueueState, request: Mapping[str, int]) -> bool:
        """If not, a job that requests this much more would borrow, and goes after those that would not."""
        for plugin in self._sharers:
            if not plugin.within_deserved(queue, request):
                return False
        return bool(self._sharers) or not self.overused(queue)

    def card_key(self, ask: Ask, use: CardUse) -> tuple[int, ...]:
        return tuple(part for plugin in self._card_orderers for part in plugin.card_order(ask, use))

    def preferred_nodes(self, queue: QueueState, request: Mapping[str, int]) -> Mask | None:
        for plugin in self._sharers:
            if (nodes := plugin.preferred_nodes(queue, request)) is not None:
                return nodes
        return None

    def limits(self, queue: QueueState, *, hard_only: bool = False) -> list[Limit]:
        """The caller must not change the list."""
        if not hard_only:
            return [limit for plugin in self._limiters for limit in plugin.limits(queue)]
        if queue not in self._capabilities:
            self._capabilities[queue] = [limit for plugin in self._limiters for limit in plugin.capabilities(queue)]
        return self._capabilities[queue]

    def queue_fault(self, queue: QueueState) -> Wait | None:
        return (
            next(filter(None, (plugin.queue_fault(queue) for plugin in self._validators)), None)
            if self._validators
            else None
        )

    def unknown_tier(self, job: Job) -> Wait | None:
        name = network_of(self.cluster).unknown_tier(job) if job.sub_jobs else None
        return None if name is None else Wait(Reason.UNKNOWN_TIER, Details(subject=name))

    def closed(self, queue: QueueState) -> Wait | None:
        return closed(queue) if self._limiters else None

    def quota_refusal(self, queue: QueueState, request: Mapping[str, int], *, hard_only: bool = False) -> Wait | None:
        limits = self.limits(queue, hard_only=hard_only)
        refusal = self.closed(queue) or exceeded(queue.name, limits, queue.allocated, request)
        if refusal or hard_only or queue not in self.earmarked:
            return refusal
        kept, kept_under = self.earmarked[queue]
        used = Resources(queue.allocated)
        used.add(kept.items())
        return exceeded(queue.name, kept_under, used, request)

    def max_limits(self, queue: QueueState) -> list[Limit]:
        return [limit for plugin in self._limiters for limit in plugin.max_limits(queue)]

    def starving(self, job: Job, *, default: bool) -> bool:
        """The first tier that answers decides, and all in it must agree."""
        return all(plugin.starving(job) for plugin in self._starving[0]) if self._starving else default

    def reclaim_refusal(self, preemptor: Preemptor) -> Wait | None:
        return next(filter(None, (plugin.may_reclaim(preemptor) for plugin in self._preemptive)), None)

    def might_reclaim(self, queue: QueueState, request: Mapping[str, int]) -> bool:
        """False if `reclaim_refusal` is sure to refuse a preemptor that requests this much."""
        for plugin in self._preemptive:
            if plugin.reclaims_within_deserved and not plugin.within_deserved(queue, request):
                return False
        return True

    def reclaim_ceiling(self, action: str, queue: QueueState, lenders: list[QueueState], resource: str) -> int | None:
        voters = (plugin for tier in self.victim_tiers[action] for plugin in tier)
        ceilings = (plugin.reclaim_ceiling(queue, lenders, resource) for plugin in voters)
        return min((ceiling for ceiling in ceilings if ceiling is not None), default=None)

    def least_request(self, job: Job, tasks: Sequence[Task]) -> LeastRequest:
        """Of a preemptor among these waiting tasks, which are at least one."""
        amounts = without_pods(least_request(tasks, min(self.reserve_gap(job) or 1, len(tasks))))
        units = tasks[0].shape.amounts if all(task.shape is tasks[0].shape for task in tasks) else {}
        swaps = job.counts[BOUND] > 0 and len({self.cluster.task_priority(task.pod) for task in job.tasks}) > 1
        return LeastRequest(job.priority, job.gap(RESERVED) > 0, amounts, units, swaps and bool(self.preempting))

    def deserved(self, queue: QueueState) -> Deserved:
        return self._entitlers[0].deserved(queue) if self._entitlers else {}

    def entitlement(self, queue: QueueState) -> Entitlement:
        """By the first plugin that gives one, whatever its flags."""
        return self._entitlers[0].entitlement(queue) if self._entitlers else Entitlement(queue.allocated)

    def _by_tier(self, flag: str) -> list[list[Any]]:
        """The plugins that a flag applies to and is on for. Each has subclassed the protocol of the flag's hooks."""
        applies_to = FLAGS[flag].applies_to
        tiers = ([e.plugin for e in tier if e.flags[flag] and applies_to(type(e.plugin))] for tier in self.config.tiers)
        return [tier for tier in tiers if tier]

    def _enabled(self, flag: str) -> list[Any]:
        return [plugin for tier in self._by_tier(flag) for plugin in tier]

    def _implementing(self, hook: Hook) -> list[Any]:
        return [entry.plugin for entry in self.entries if implements(type(entry.plugin), hook)]


def _index_in(name: str) -> int:
    """The 3 of `job-worker-3`. Volcano's own order is not transitive when only some names have one."""
    head, _, last = name.rpartition("-")
    return int(last) if last.isdigit() and "-" in head and last.isascii() and len(last) < 19 else _NO_INDEX
