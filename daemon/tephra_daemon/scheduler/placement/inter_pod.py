"""Rules that depend on where other pods are: host ports, pod affinity and anti-affinity, topology spread."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.model import Task
from tephra_daemon.cache.node_masks import affinity_mask, everywhere, repels, untolerated_counts
from tephra_daemon.cache.table import Domains, Floats, Mask, NodeTable
from tephra_daemon.scheduler.placement.pod_counts import PodCounts, When, sum_by_domain
from tephra_events.model.constraints import Constraints, Spread


class Conflict(NamedTuple):
    """The tasks that keep a pod off a node, and how many of them would have to go."""

    excess: int
    tasks: Sequence[Task]


UNRESOLVABLE = Conflict(1, ())


class InterPodRule(ABC):
    """A filter whose answer changes as pods are placed. It is made for one class of tasks."""

    name: str
    opens = True
    """Whether placing another pod can make a node pass that failed before."""
    counts_exactly = False
    """Whether `capacity` is exact, and any pod that it allows keeps the rest of that capacity usable."""
    lasting = True
    """False if an empty cluster is not its best case."""

    def __init__(self, pod_counts: PodCounts, counts_itself: bool) -> None:
        self.pod_counts, self.counts_itself = pod_counts, counts_itself

    @property
    def concerns_running_pods(self) -> bool:
        """Whether an eviction could change its answer."""
        return self.pod_counts.totals[When.RUNNING] > 0

    @abstractmethod
    def allows(self, when: When) -> Mask: ...

    @abstractmethod
    def capacity(self, slots: Floats) -> int:
        """No more pods of this class can be placed LATER, if nothing else is. `slots` is each node's capacity."""

    def would_gain(self, slots: Floats) -> Mask:
        """The nodes on which capacity for one more pod, beyond these, could be used."""
        return self.allows(When.LATER)

    def conflicts(self) -> "Conflicts":
        """What keeps the pod off each node that fails LATER."""
        return Conflicts(self.pod_counts, None, None)


class Conflicts:
    """The pods in the way, domain by domain, at one moment."""

    def __init__(
        self, pod_counts: PodCounts, domains: Domains | None, excess: Floats | None, among: Mask | None = None
    ) -> None:
        self._domains = domains
        self._by_domain: dict[int, Conflict] = {}
        if domains is None or excess is None:
            return
        members: dict[int, list[Task]] = {}
        for task, row in pod_counts.staying.items():
            if among is None or among[row]:
                members.setdefault(int(domains.ids[row]), []).append(task)
        self._by_domain = {d: Conflict(int(excess[d]), tasks) for d, tasks in members.items() if excess[d] > 0}

    def at(self, row: int) -> Conflict:
        return self._by_domain.get(int(self._domains.ids[row]), UNRESOLVABLE) if self._domains else UNRESOLVABLE


class AntiAffinityRule(InterPodRule):
    """Pod anti-affinity, or a host port: none of the counted pods may be in the node's domain."""

    opens = False

    def __init__(self, name: str, pod_counts: PodCounts, domains: Domains, counts_itself: bool) -> None:
        super().__init__(pod_counts, counts_itself)
        self.name, self.domains = name, domains

    def allows(self, when: When) -> Mask:
        if len(self.domains.values) == len(self.domains.ids):
            return self.pod_counts.empty_nodes(when)  # each node is a domain of its own
        empty: Mask = self.pod_counts.per_domain(when, self.domains) == 0
        return empty[self.domains.ids]

    def capacity(self, slots: Floats) -> int:
        if not self.counts_itself:
            return int(slots.sum())
        free = sum_by_domain(slots, self.domains)
        return int(np.count_nonzero(free[:-1]) + free[-1])

    def conflicts(self) -> Conflicts:
        return Conflicts(self.pod_counts, self.domains, self.pod_counts.per_domain(When.LATER, self.domains))


class ReservedSpreadRule(InterPodRule):
    """The domains in which a pod would bring back the skew that was evicted away for a reserved pod."""

    name = "HeldForAnotherJob"
    opens = False

    def __init__(self, table: NodeTable, reserved_domains: Sequence[tuple[str, str]]) -> None:
        super().__init__(PodCounts(0, ()), counts_itself=False)
        self._outside = everywhere(table)
        for key, value in reserved_domains:
            self._outside &= table.domains(key).ids != table.domains(key).values[value]

    def allows(self, when: When) -> Mask:
        return self._outside

    def capacity(self, slots: Floats) -> int:
        return int(slots.sum())


class AffinityRule(InterPodRule):
    """Pod affinity: under every key, the node's domain must hold a counted pod. The first may go anywhere."""

    name = "PodAffinity"

    def __init__(self, pod_counts: PodCounts, keys: list[Domains], counts_itself: bool) -> None:
        super().__init__(pod_counts, counts_itself)
        self.keys = keys

    def allows(self, when: When) -> Mask:
        counts = [self.pod_counts.per_domain(when, domains) for domains in self.keys]
        if self._is_first(counts):
            masks = [domains.labelled for domains in self.keys]
        else:
            masks = [(count > 0)[domains.ids] for count, domains in zip(counts, self.keys, strict=True)]
        allowed: Mask = np.logical_and.reduce(masks)
        return allowed

    def capacity(self, slots: Floats) -> int:
        slots = slots * self.allows(When.LATER)
        if self.is_first():
            return int(min(sum_by_domain(slots, domains).max() for domains in self.keys))
        return int(slots.sum())

    def is_first(self) -> bool:
        return self._is_first([self.pod_counts.per_domain(When.LATER, domains) for domains in self.keys])

    def _is_first(self, counts: list[Floats]) -> bool:
        return self.counts_itself and not any(count.any() for count in counts)


class TopologySpreadRule(InterPodRule):
    """Required topology spread: the node's domain may not get more than maxSkew ahead of the emptiest."""

    name = "TopologySpread"

    def __init__(
        self, pod_counts: PodCounts, spread: Spread, domains: Domains, eligible: Mask, counts_itself: bool
    ) -> None:
        super().__init__(pod_counts, counts_itself)
        self._skew, self._domains, self._eligible = spread.max_skew, domains, eligible
        self.counts_exactly = bool((eligible == domains.labelled).all())
        self._present = sum_by_domain(eligible, domains) > 0
        self._enough_domains = np.count_nonzero(self._present) >= spread.min_domains

    def allows(self, when: When) -> Mask:
        passing: Mask = self._excess(When.RUNNING if when is When.NOW else when) <= 0
        return passing[self._domains.ids] & self._domains.labelled

    def capacity(self, slots: Floats) -> int:
        if not self.counts_itself:
            return int((slots * self.allows(When.LATER)).sum())
        counts = self._counts(When.LATER)
        free = sum_by_domain(slots * self._eligible, self._domains)
        highest = self._lowest(counts + free) + self._skew
        uncounted = slots * (self._domains.labelled & ~self._eligible)
        return int(np.clip(highest - counts, 0, free).sum() + uncounted.sum())

    def would_gain(self, slots: Floats) -> Mask:
        if not self.counts_itself:
            return self.allows(When.LATER)
        counts = self._counts(When.LATER) + sum_by_domain(slots * self._eligible, self._domains)
        passing: Mask = counts < self._lowest(counts) + self._skew
        return passing[self._domains.ids] & self._domains.labelled

    def conflicts(self) -> Conflicts:
        return Conflicts(self.pod_counts, self._domains, self._excess(When.LATER), self._eligible)

    def _excess(self, when: When) -> Floats:
        counts = self._counts(when)
        return counts + (self.counts_itself - self._lowest(counts) - self._skew)

    def _counts(self, when: When) -> Floats:
        return self.pod_counts.per_domain(when, self._domains, self._eligible)

    def _lowest(self, counts: Floats) -> float:
        return float(counts[self._present].min()) if self._enough_domains else 0.0


def with_all_keys(spreads: Sequence[Spread], table: NodeTable) -> Mask:
    mask = everywhere(table)
    for spread in spreads:
        mask &= table.domains(spread.topology_key).labelled
    return mask


def spread_eligible(spread: Spread, rules: Constraints, table: NodeTable) -> Mask:
    """The nodes whose pods count, by the constraint's node affinity and taint policies."""
    mask = affinity_mask(rules, table) if spread.honor_affinity else everywhere(table)
    if spread.honor_taints:
        mask &= untolerated_counts(rules, table, repels) == 0
    return mask
