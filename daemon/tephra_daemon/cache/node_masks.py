"""Which nodes match a selector or have their taints tolerated. Each distinct value is judged once."""

from collections.abc import Callable, Sequence

import numpy as np

from tephra_daemon.cache.matching import matches_any_term, satisfies, selects, tolerates
from tephra_daemon.cache.table import Domains, Ints, Mask, NodeTable
from tephra_events.model.constraints import Constraints, NodeTerm, Requirement, Taint
from tephra_events.model.objects import Node


def everywhere(table: NodeTable) -> Mask:
    return np.ones(table.size, np.bool_)


def term_mask(term: NodeTerm, table: NodeTable) -> Mask:
    mask = np.full(table.size, bool(term.labels or term.names))
    for requirement in term.labels:
        mask &= _requirement_mask(requirement, table.domains(requirement.key))
    for requirement in term.names:
        mask &= _requirement_mask(requirement, table.domains(None))
    return mask


def affinity_mask(rules: Constraints, table: NodeTable) -> Mask:
    """The node selector and the required node affinity."""
    mask = term_mask(NodeTerm(labels=rules.node_selector), table) if rules.node_selector else everywhere(table)
    return mask & any_term_mask(rules.node_affinity, table)


def any_term_mask(terms: Sequence[NodeTerm] | None, table: NodeTable) -> Mask:
    """None restricts nothing."""
    mask = np.full(table.size, terms is None)
    for term in terms or ():
        mask |= term_mask(term, table)
    return mask


def matches_affinity(rules: Constraints, node: Node) -> bool:
    """`affinity_mask` for one node, read from the object and not from the table."""
    return selects(rules.node_selector, node.labels) and matches_any_term(rules.node_affinity, node)


def repels(taint: Taint) -> bool:
    return taint.effect != "PreferNoSchedule"


def untolerated_counts(rules: Constraints, table: NodeTable, counted: Callable[[Taint], bool]) -> Ints:
    ids, classes = table.taint_classes()
    counts = [sum(counted(t) and not tolerates(rules.tolerations, t) for t in taints) for taints in classes]
    return np.array(counts, np.int64)[ids]


def _requirement_mask(requirement: Requirement, domains: Domains) -> Mask:
    if requirement.operator in ("Gt", "Lt"):
        verdicts = np.array([satisfies(requirement, value) for value in (*domains.values, None)], np.bool_)
    else:
        # All values that the requirement does not list get the same verdict.
        verdicts = np.full(len(domains.values) + 1, requirement.operator in ("NotIn", "Exists"))
        verdicts[-1] = satisfies(requirement, None)
        for value in requirement.values:
            if value in domains.values:
                verdicts[domains.values[value]] = satisfies(requirement, value)
    return verdicts[domains.ids]
