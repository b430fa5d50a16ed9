"""Where a gang that must stay together could go. Its first pod decides for all, so each domain is planned apart."""

from collections import defaultdict

from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.placement.inter_pod import AffinityRule
from tephra_daemon.scheduler.placement.pod_counts import sum_by_domain
from tephra_daemon.scheduler.victims.bounds import weights_per_pod
from tephra_daemon.scheduler.victims.pool import VictimPool


def regions(preemptor: Preemptor, pool: VictimPool) -> list[Mask | None]:
    """The domains that might hold the gang, likely cheapest first. None stands for the whole cluster."""
    together = ((fit, rule) for fit in preemptor.groups for rule in fit.rules if isinstance(rule, AffinityRule))
    fit, rule = next((pair for pair in together if pair[1].is_first()), (None, None))
    if fit is None or rule is None:
        return [None]
    domains, wanted, view = rule.keys[0], len(preemptor.groups[fit]), fit.view
    free = sum_by_domain(view.slots(now=False), domains)
    # The least weight for each pod that capacity could be made for.
    costs: defaultdict[int, list[int]] = defaultdict(list)
    for row, weights in pool.least_weights(fit.shape).items():
        if view.admitted[row]:
            costs[int(domains.ids[row])] += weights_per_pod(weights, wanted)
    ranked = []
    for domain in range(len(domains.values)):
        lacking = max(0, wanted - int(free[domain]))
        if len(costs[domain]) >= lacking:
            ranked.append((sum(sorted(costs[domain])[:lacking]), domain))
    return [domains.ids == domain for _, domain in sorted(ranked)] or [None]
