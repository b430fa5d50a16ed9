"""The network's domains, and which of them a job may use."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, NodeState, SubJob
from tephra_daemon.cache.table import Ints, Mask
from tephra_daemon.scheduler.topology.members import resolve
from tephra_daemon.scheduler.topology.totals import Totals
from tephra_events.model.constraints import NetworkLimit

DomainSet = int
"""A bit for each domain, by index."""
Region = tuple[DomainSet, ...]
"""The nodes that are in some domain of every set."""

_MOST_UNIONS = 256


class Domain(NamedTuple):
    """The nodes below one HyperNode."""

    position: int
    name: str
    tier: int
    rows: Ints
    mask: Mask

    @property
    def bit(self) -> DomainSet:
        return 1 << self.position


def network_of(cluster: Cluster) -> "Network":
    return cluster.table.derived("network", partial(Network, cluster), stamp=cluster.hypernodes.version)


class Network:
    """All domains, in order of tier and name. The last is the top: it has no name, and holds every node."""

    def __init__(self, cluster: Cluster) -> None:
        table, specs = cluster.table, cluster.hypernodes.by_name
        masks, faults = resolve(cluster.hypernodes, table)
        self.left_out = {name: (specs[name].tier, faults[name]) for name in sorted(faults)}
        by_tier = sorted(specs.values(), key=lambda spec: (spec.tier, spec.name))
        self.tier_names = {spec.tier_name: spec.tier for spec in reversed(by_tier) if spec.tier_name}
        found = [(spec.name, spec.tier, masks[spec.name]) for spec in by_tier if spec.name in masks]
        found.append(("", by_tier[-1].tier + 1 if by_tier else 1, np.ones(table.size, np.bool_)))
        self.domains = [Domain(i, name, tier, np.flatnonzero(mask), mask) for i, (name, tier, mask) in enumerate(found)]
        self.top = self.domains[-1]
        self.tiers = np.array([domain.tier for domain in self.domains], np.int64)
        self.totals = Totals(table, [domain.rows for domain in self.domains])
        self._holding: list[DomainSet] = [0] * table.size
        for domain in self.domains:
            for row in domain.rows.tolist():
                self._holding[row] |= domain.bit
        self._unions: dict[DomainSet, Mask] = {}
        self._inside: dict[int, DomainSet] = {}
        self._by_tier: dict[int, Ints] = {}

    def listed(self, domains: DomainSet) -> Iterator[Domain]:
        while domains:
            lowest = domains & -domains
            yield self.domains[lowest.bit_length() - 1]
            domains ^= lowest

    def mask(self, region: Region) -> Mask:
        mask = self.top.mask
        for domains in region:
            if domains not in self._unions:
                if len(self._unions) >= _MOST_UNIONS:
                    self._unions.clear()
                self._unions[domains] = np.logical_or.reduce([~self.top.mask, *(d.mask for d in self.listed(domains))])
            mask = mask & self._unions[domains]
        return mask

    def at_tier(self, tier: int) -> Ints:
        """For each node, the index of its first domain of that tier, or one past the last domain."""
        if tier not in self._by_tier:
            ids = self._by_tier[tier] = np.full(len(self._holding), len(self.domains))
            for domain in (domain for domain in reversed(self.domains) if domain.tier == tier):
                ids[domain.rows] = domain.position
        return self._by_tier[tier]

    def around(self, nodes: Collection[NodeState]) -> DomainSet:
        """The domains that hold all of these nodes. If none of them is known any more, only the top is sure to."""
        rows = [node.row for node in nodes if node.spec]
        return self._around_rows(rows) if rows or not nodes else self.top.bit

    def inside(self, outer: Domain) -> DomainSet:
        """By their nodes, whether or not it lists them as children."""
        if outer.position not in self._inside:
            self._inside[outer.position] = sum(d.bit for d in self.domains if self._supersets[d.position] & outer.bit)
        return self._inside[outer.position]

    def widest(self, domains: DomainSet) -> list[Domain]:
        """Those that no later one of the set holds whole. What fits any of the set fits one of these."""
        return [d for d in self.listed(domains) if len(d.rows) and (self._supersets[d.position] & domains) < 2 * d.bit]

    @cached_property
    def _supersets(self) -> list[DomainSet]:
        return [self._around_rows(domain.rows.tolist()) for domain in self.domains]

    def _around_rows(self, rows: Iterable[int]) -> DomainSet:
        domains = 2 * self.top.bit - 1
        for row in rows:
            domains &= self._holding[row]
        return domains

    def unknown_tier(self, job: Job) -> str | None:
        terms = (job.group.network, *(policy.network for policy in job.group.sub_groups)) if job.group else ()
        return next((t.tier_name for t in terms if t and t.tier_name and t.tier_name not in self.tier_names), None)

    def limit(self, subject: Job | SubJob) -> int | None:
        """The highest tier that it may span, or None if that rules nothing out."""
        terms = terms_of(subject)
        if terms is None or not terms.hard:
            return None
        tier = self.tier_names.get(terms.tier_name, -1) if terms.tier_name else terms.tier
        return tier if tier is not None and tier < self.top.tier else None

    def is_limited(self, job: Job) -> bool:
        return self.limit(job) is not None or any(self.limit(sub_job) is not None for sub_job in job.sub_jobs.values())

    def up_to(self, tier: int) -> DomainSet:
        return (1 << int(self.tiers.searchsorted(tier, "right"))) - 1

    def open_to(self, subject: Job | SubJob) -> DomainSet:
        """The domains within its limit that hold all its placed pods."""
        domains, limit = self.around(nodes_of(subject)), self.limit(subject)
        return domains if limit is None else domains & self.up_to(limit)

    def region_of(self, sub_job: SubJob) -> Region:
        """Where one more pod of the sub-job can go."""
        return tuple(self.open_to(subject) for subject in (sub_job.job, sub_job) if self.limit(subject) is not None)


def nodes_of(subject: Job | SubJob) -> list[NodeState]:
    """Where its pods are bound or reserved."""
    return [
        node
        for sub_job in (subject.sub_jobs.values() if isinstance(subject, Job) else (subject,))
        for node in sub_job.nodes
    ]


def terms_of(subject: Job | SubJob) -> NetworkLimit | None:
    if isinstance(subject, Job):
        return subject.group.network if subject.group else None
    return subject.policy.network if subject.policy else None
