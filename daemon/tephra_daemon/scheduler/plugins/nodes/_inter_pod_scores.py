"""nodeorder's scorers that read where other pods are. Each yields its scorer, or nothing if it has nothing to say."""

from collections.abc import Iterator
from decimal import Context
from functools import lru_cache

import numpy as np

from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.table import Floats, Ints
from tephra_daemon.scheduler.placement.inter_pod import spread_eligible, with_all_keys
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass, When
from tephra_daemon.scheduler.placement.views import Preference
from tephra_events.model.constraints import Spread

_HOSTNAME = "kubernetes.io/hostname"
_DEFAULT_SPREADS = (
    Spread(topology_key=_HOSTNAME, max_skew=3, required=False),
    Spread(topology_key="topology.kubernetes.io/zone", max_skew=5, required=False),
)


def pod_affinity(task_class: TaskClass, count_cache: PodCountCache, weight: int) -> Iterator[Preference]:
    """The pod's preferences about others count, and so do theirs about it."""
    if not weight:
        return
    pulls = [
        (count_cache.of_members(s.pods), s.topology_key, s.weight) for s in task_class.shape.affinity_terms if s.weight
    ]
    pulls += [
        (count_cache.of_term_owners(s), s.topology_key, s.weight)
        for s in count_cache.terms_selecting(task_class)
        if s.weight
    ]

    def score(rows: Ints) -> Floats:
        raw = np.zeros(len(rows))
        for pod_counts, key, pull in pulls:
            domains = count_cache.table.domains(key)
            raw += pod_counts.per_domain(When.LATER, domains)[domains.ids[rows]] * pull
        least, most = float(raw.min()), float(raw.max())
        return np.floor(100 * ((raw - least) / max(most - least, 1))) * weight

    if pulls:
        yield score


def topology_spread(task_class: TaskClass, count_cache: PodCountCache, weight: int) -> Iterator[Preference]:
    rules, table = task_class.shape.constraints, count_cache.table
    if rules.spread:
        pairs = [pair for pair in zip(rules.spread, task_class.shape.spread_sets, strict=True) if not pair[0].required]
    else:
        pairs = [(spread, task_class.siblings) for spread in _DEFAULT_SPREADS if task_class.siblings]
    if not (weight and pairs):
        return
    keyed = with_all_keys([spread for spread, _ in pairs], table) if rules.spread else everywhere(table)
    terms = [(s, count_cache.of_members(pods), keyed & spread_eligible(s, rules, table)) for s, pods in pairs]

    def score(rows: Ints) -> Floats:
        scores, scored = np.zeros(len(rows)), keyed[rows]
        rows = rows[scored]
        if not len(rows):
            return scores
        raw = np.zeros(len(rows))
        for spread, pod_counts, eligible in terms:
            labelled = table.domains(spread.topology_key).labelled[rows]
            domains = table.domains(None if spread.topology_key == _HOSTNAME else spread.topology_key)
            ids = domains.ids[rows]
            crowding = pod_counts.per_domain(When.LATER, domains, eligible)[ids]
            raw += (crowding * _log(int(np.count_nonzero(np.bincount(ids))) + 2) + (spread.max_skew - 1)) * labelled
        raw = np.floor(raw + 0.5)
        least, most = float(raw.min()), float(raw.max())
        scores[scored] = 100 * (most + least - raw) // most if most else 100
        return scores * weight

    yield score


@lru_cache(maxsize=4096)
def _log(number: int) -> float:
    """The C library's logarithm can differ in its last bit from one platform to the next. Decimal's cannot."""
    return float(Context(prec=40).ln(number))
