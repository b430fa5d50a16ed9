"""What keeps pods from being evicted for a preemptor whose search has failed."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tephra_daemon.cache.model import BOUND, Task
from tephra_daemon.scheduler.framework.interface import VictimPlugin
from tephra_daemon.scheduler.framework.quota import GUARANTEE
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.hooks import implements
from tephra_daemon.scheduler.victims.filter import ESSENTIAL, MIN_MEMBER, VictimFilter, VictimSet
from tephra_daemon.scheduler.victims.index import NOT_RECLAIMABLE
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.search import VictimSearch
from tephra_daemon.scheduler.victims.units import LAST_RETRY, NOT_PREEMPTABLE
from tephra_events.model.quantity import PODS


class Protections(NamedTuple):
    """The pods that would stay even if all that may go did, counted by the rule that protects them."""

    all: Counter[str]
    decisive: Counter[str]
    """Those that are shielded, if the preemptor could start but for them."""
    until_us: int | None = None
    """When time alone will have ended the protection of enough of those."""


def known_protections(pool: VictimPool) -> Protections:
    """Only those that hold for each pod alone, which the index has counted already."""
    counts = pool.reach.protected_counts()
    for queue, rule in pool.reach.out_of_reach.items():
        counts[rule] += queue.allocated[PODS]
    return Protections(counts, Counter())


def protections(search: VictimSearch, victim_filter: VictimFilter, pool: VictimPool) -> Protections:
    """It asks the plugins about every running pod."""
    chosen, stay, shields = VictimSet(victim_filter), pool.reach.protected(), _shields(victim_filter)
    for victim in pool.victims():
        if not chosen.add(victim) and (rule := chosen.objection or _veto_of_whole(victim, victim_filter)):
            stay |= dict.fromkeys(victim.tasks, rule)
    for victim in chosen.victims:
        for task in victim.tasks:
            stay.pop(task, None)
    counts = Counter(stay.values())
    for queue, rule in pool.reach.out_of_reach.items():
        counts[rule] += queue.allocated[PODS]
        if rule in shields:
            stay |= {task: rule for job in queue.jobs for task in job.tasks if task.status is BOUND}
    shielded = {task: rule for task, rule in stay.items() if rule in shields}
    decisive = shielded and search.might_do([*chosen.victims, *_alone(shielded)])
    if not decisive:
        return Protections(counts, Counter())
    return Protections(counts, Counter(shielded.values()), _enough_at_us(search, victim_filter, chosen, shielded))


def _veto_of_whole(victim: Victim, victim_filter: VictimFilter) -> str | None:
    """A job whose spare pods are chosen is not put to the vote, though a veto is all that keeps the rest of it."""
    rule = victim_filter.objection(victim) if victim.whole else None
    return rule if rule and victim_filter.holds_against_all(rule) else None


def _enough_at_us(
    search: VictimSearch, victim_filter: VictimFilter, chosen: VictimSet, shielded: Mapping[Task, str]
) -> int | None:
    plugins = {plugin.name: plugin for plugin in victim_filter.plugins}
    ends = {
        task: end
        for task, rule in shielded.items()
        if rule in plugins and (end := plugins[rule].protects_until_us(task))
    }

    def is_enough(time_us: int) -> bool:
        return search.might_do([*chosen.victims, *_alone([task for task, end in ends.items() if end <= time_us])])

    times_us = sorted(set(ends.values()))
    return next(iter(times_us[bisect_left(times_us, True, key=is_enough) :]), None)


def may_be_shielded(victim_filter: VictimFilter, known: Protections) -> bool:
    """False if a closer look would find no pod that is shielded."""
    unasked = (p for p in victim_filter.plugins if p.reads_beyond_job and implements(type(p), VictimPlugin.protects))
    return any(unasked) or any(rule in known.all for rule in _shields(victim_filter))


def _shields(victim_filter: VictimFilter) -> tuple[str, ...]:
    """The rules that shield a pod from a preemptor that outranks it."""
    plugins = (p.name for p in victim_filter.plugins if p.keeps_gangs or implements(type(p), VictimPlugin.protects))
    return MIN_MEMBER, ESSENTIAL, NOT_PREEMPTABLE, LAST_RETRY, NOT_RECLAIMABLE, GUARANTEE, *plugins


def _alone(tasks: Iterable[Task]) -> list[Victim]:
    return [Victim(task.job, task.job.queue, (task,), whole=False) for task in tasks if task.job and task.job.queue]
