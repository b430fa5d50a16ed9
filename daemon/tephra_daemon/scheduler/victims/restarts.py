"""Reclaiming more whole gangs than a queue could lose, because enough of them can restart on what is left (law 6)."""

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.model import PENDING
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.packing.search import pack
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.search import Plan, VictimSearch
from tephra_events.model.quantity import PODS


def plan_with_restarts(
    search: VictimSearch, victim_filter: VictimFilter, pool: VictimPool, staging: Staging, placer: Placer
) -> Plan | None:
    """The search goes by totals. The gangs are then placed for real, and the votes must allow the loss of the rest."""
    preemptor, table = victim_filter.preemptor, placer.table
    names = {name: None for gang in pool.spanning() for name in gang.request}
    free, schedulable = FreeColumns(table), table.ready & table.uncordoned
    preemptor.left_over = Resources({name: free.total(name, schedulable) for name in names}).less(preemptor.request)
    try:
        plan = search.run(pool)
    finally:
        preemptor.left_over = None
    if plan is None:
        return None
    start = staging.mark()
    search.stage(plan)
    by_size = sorted(plan.victims, key=lambda victim: -victim.request[PODS])
    lost = [victim for victim in by_size if not (victim.is_gang and _restart(victim, staging, placer))]
    staging.rollback(start)
    return plan if victim_filter.allows(lost) else None


def _restart(gang: Victim, staging: Staging, placer: Placer) -> bool:
    for task in gang.tasks:
        staging.move(task, PENDING)
    return pack(staging, placer, gang.tasks, SearchBudget(16 * len(gang.tasks)), now=False)
