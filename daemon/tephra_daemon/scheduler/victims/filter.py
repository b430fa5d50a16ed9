"""Which victims, and which sets of them, the plugins allow (laws 6 and 8)."""

from collections.abc import Callable, Hashable, Iterable

from tephra_daemon.cache.model import QueueState, Task
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import (
    DECLINE,
    ENTITLE,
    VETO,
    EvictionBudget,
    QuotaPlugin,
    VictimPlugin,
    Vote,
)
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.preemptor import Preemptor, Scope
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.hooks import implements
from tephra_events.model.decisions import Grounds

NO_VICTIM_PLUGIN = "default"
"""No configured plugin votes on victims, so there are none."""
NO_RANK = "equal rank"
MIN_MEMBER, ESSENTIAL, OPTIONAL = "minMember", "essential pod", "optional claimant"

_MOST_REORDERED = 24

_Tiers = list[list[tuple[VictimPlugin, Callable[[Preemptor, Victim, AssumedEvictions], Vote]]]]


class VictimFilter:
    """The plugins' votes on victims for one preemptor, combined tier by tier."""

    def __init__(self, policy: Policy, scope: Scope, preemptor: Preemptor) -> None:
        self.preemptor, self.scope, self.settings = preemptor, scope, policy.config.settings
        own, other = (policy.victim_tiers.get(action, []) for action in scope)
        self._own: _Tiers = [[(plugin, plugin.preemptable) for plugin in tier] for tier in own]
        self._other: _Tiers = [[(plugin, plugin.reclaimable) for plugin in tier] for tier in other]
        self._preempters = [plugin for tier in own for plugin in tier]
        self.reclaimers = [plugin for tier in other for plugin in tier]
        self._vetoers: list[VictimPlugin] = policy.vetoers
        self.plugins = list(dict.fromkeys(self._preempters + self.reclaimers + self._vetoers))
        self.keeps_gangs = policy.binds_whole or any(plugin.keeps_gangs for plugin in self.plugins)
        self.reads_more_than_jobs = bool(scope.reclaim) or any(plugin.reads_beyond_job for plugin in self.plugins)
        self.staged: list[Victim] = []
        """The victims whose evictions are staged. The planner keeps it."""
        self._known_grounds: dict[object, Grounds] = {}
        self._nobody = AssumedEvictions(self.staged)

    def preemptor_classes(self) -> tuple[Hashable, Hashable]:
        """All that the votes on a victim's job alone read of the preemptor: in other queues, and in its own."""
        preemptor = self.preemptor
        shared = preemptor.below_minimum, preemptor.optional, self.keeps_gangs
        own = tuple(plugin.preemptor_class(preemptor) for plugin in self._preempters)
        return (self.scope.reclaim, shared), (self.scope.preempt, shared, own)

    def distance(self, queue: QueueState) -> int:
        distance = 0
        for plugin in self.reclaimers:
            distance += plugin.distance(self.preemptor, queue)
        return distance

    def action_for(self, victim: Victim) -> str:
        return self.scope.preempt if victim.queue is self.preemptor.queue else self.scope.reclaim

    def objection(
        self, victim: Victim, assumed: AssumedEvictions | None = None, *, job_only: bool = False
    ) -> str | None:
        """What protects the victim: a veto in any tier, a refusal in every tier, or the harm to its job."""
        assumed = assumed or self._nobody
        refusal, allowed, entitled = NO_VICTIM_PLUGIN, False, False
        for tier in self._tiers_for(victim):
            declined = ""
            for plugin, vote_on in tier:
                vote = ENTITLE if job_only and plugin.reads_beyond_job else vote_on(self.preemptor, victim, assumed)
                if vote is VETO:
                    return plugin.protection(victim.queue, victim, assumed)
                if vote is DECLINE:
                    declined = declined or plugin.name
                entitled = entitled or vote is ENTITLE
            allowed = allowed or not declined
            refusal = declined if refusal is NO_VICTIM_PLUGIN else refusal
        if not allowed:
            return refusal
        harm = self._harm(victim, assumed, entitled)
        if harm or job_only or not self._vetoers:
            return harm
        return next((plugin.name for plugin in self._vetoers if plugin.protects(victim, assumed)), None)

    def holds_against_all(self, objection: str) -> bool:
        """Whether it is the veto of a plugin that does not look at the preemptor."""
        return any(plugin.name == objection for plugin in self._vetoers)

    def _harm(self, victim: Victim, assumed: AssumedEvictions, entitled: bool) -> str | None:
        """Whatever the votes, a job is never left broken, and an optional pod never costs a gang (law 5)."""
        if not entitled:
            # With nothing that ranks the preemptor first, the victim could take its capacity straight back.
            return None if self.preemptor.below_minimum and assumed.can_spare(victim) else NO_RANK
        if victim.whole:
            return OPTIONAL if self.preemptor.optional and victim.is_gang else None
        if victim.essential:
            return ESSENTIAL
        return MIN_MEMBER if self.keeps_gangs and not assumed.can_spare(victim) else None

    def _tiers_for(self, victim: Victim) -> _Tiers:
        return self._own if victim.queue is self.preemptor.queue else self._other

    def eviction_rule(self, victim: Victim) -> tuple[str, Grounds]:
        """The plugin that lets an allowed victim go, and its numbers. Ask before anything is staged."""
        for tier in self._tiers_for(victim):
            for plugin, vote_on in tier:
                if vote_on(self.preemptor, victim, self._nobody) is ENTITLE:
                    return plugin.name, self._grounds(plugin, victim)
        return "spare pod", self._priorities(victim)

    def _grounds(self, plugin: VictimPlugin, victim: Victim) -> Grounds:
        """Victims that a queue's figures decide often have the same."""
        subject = victim.queue if implements(type(plugin), QuotaPlugin.may_reclaim) else victim.job
        key = plugin, subject, victim.job.priority, tuple(victim.request)
        if key not in self._known_grounds:
            self._known_grounds[key] = plugin.grounds(self.preemptor, victim, self._priorities(victim))
        return self._known_grounds[key]

    def _priorities(self, victim: Victim) -> Grounds:
        return Grounds(priority=victim.job.priority, claimant_priority=self.preemptor.job.priority)

    def eviction_budget(self, victim: Victim) -> EvictionBudget | None:
        return next(filter(None, (plugin.eviction_budget(victim) for plugin in self.plugins)), None)

    def allowed_alone(self, victims: Iterable[Victim]) -> list[Victim]:
        """Those that could go if no other did."""
        return [victim for victim in victims if self.objection(victim) is None]

    def allows(self, victims: Iterable[Victim]) -> bool:
        chosen = VictimSet(self)
        return all(chosen.add(victim) for victim in victims)


class VictimSet:
    """A stack of victims that may all go, in some order."""

    def __init__(self, victim_filter: VictimFilter) -> None:
        self.victims: list[Victim] = []
        self.objection: str | None = None
        """Why the last `add` failed."""
        self._filter, self._assumed = victim_filter, AssumedEvictions(victim_filter.staged)
        self._tasks: set[Task] = set()

    def add(self, victim: Victim) -> bool:
        if not self._tasks.isdisjoint(victim.tasks):
            self.objection = None  # the same pods twice
            return False
        self.objection = self._filter.objection(victim, self._assumed)
        self.victims.append(victim)
        self._assumed.count(victim, 1)
        self._tasks.update(victim.tasks)
        if self.objection and not self._allowed_in_another_order():
            self.pop()
            return False
        return True

    def pop(self) -> None:
        victim = self.victims.pop()
        self._assumed.count(victim, -1)
        self._tasks.difference_update(victim.tasks)

    def _allowed_in_another_order(self) -> bool:
        """A queue may lose a pod while it is still over, so a large pod can go last that could not be followed."""
        if not 1 < len(self.victims) <= _MOST_REORDERED:
            return False
        objectors = (type(plugin) for plugin in self._filter.plugins if plugin.name == self.objection)
        if any(implements(objector, VictimPlugin.eviction_budget) for objector in objectors):
            return False
        left, given_back = list(self.victims), []
        while left and (last := next((victim for victim in left if self._can_go_last(victim)), None)):
            left.remove(last)
            given_back.append(last)
            self._assumed.count(last, -1)
        for victim in given_back:
            self._assumed.count(victim, 1)
        return not left

    def _can_go_last(self, victim: Victim) -> bool:
        self._assumed.count(victim, -1)
        objection = self._filter.objection(victim, self._assumed)
        self._assumed.count(victim, 1)
        return objection is None
