"""Which nodes each HyperNode holds, and which HyperNodes cannot be used."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tephra_daemon.cache.hypernodes import MOST_PATTERNS, HyperNodes
from tephra_daemon.cache.node_masks import term_mask
from tephra_daemon.cache.table import Mask, NodeTable
from tephra_events.model.constraints import NodeTerm
from tephra_events.model.objects import HyperNode


def resolve(hypernodes: HyperNodes, table: NodeTable) -> tuple[dict[str, Mask], dict[str, str]]:
    """The nodes of the sound ones, and the fault of each other. A fault spreads to ancestors, and to nothing else."""
    specs, rows = hypernodes.by_name, table.domains(None).values
    matches = hypernodes.matches(rows)
    children = {name: sorted({child for child in spec.children if child in specs}) for name, spec in specs.items()}
    parents: dict[str, list[str]] = {name: [] for name in specs}
    for name, listed in children.items():
        for child in listed:
            parents[child].append(name)
    masks: dict[str, Mask] = {}
    faults = dict.fromkeys(specs, "it is in or above a cycle")
    unresolved = Counter({name: len(listed) for name, listed in children.items()})
    ready = [name for name in specs if not children[name]]
    for name in ready:
        if fault := _fault(specs[name], children[name], parents, masks, matches):
            faults[name] = fault
        else:
            del faults[name]
            masks[name] = np.logical_or.reduce(
                [_own(specs[name], table, matches), *map(masks.__getitem__, children[name])]
            )
        unresolved.subtract(parents[name])
        ready += (parent for parent in parents[name] if not unresolved[parent])
    return masks, faults


def _fault(
    spec: HyperNode,
    children: list[str],
    parents: Mapping[str, list[str]],
    sound: Mapping[str, Mask],
    matches: Mapping[str, set[str] | None],
) -> str | None:
    if len(spec.patterns) > MOST_PATTERNS:
        return f"it has more than {MOST_PATTERNS} patterns"
    for number, pattern in enumerate(spec.patterns, 1):
        if matches[pattern] is None:
            return f"its pattern number {number} is not valid RE2, or is too large"
    for child in children:
        if len(parents[child]) > 1:
            return f"its child {child} has two parents"
    return next((f"its child {child} is left out" for child in children if child not in sound), None)


def _own(spec: HyperNode, table: NodeTable, matches: Mapping[str, set[str] | None]) -> Mask:
    rows, mask = table.domains(None).values, np.zeros(table.size, np.bool_)
    names = (*spec.nodes, *(name for pattern in spec.patterns for name in matches[pattern] or ()))
    mask[[rows[name] for name in names if name in rows]] = True
    for selector in spec.selectors:
        mask |= term_mask(NodeTerm(labels=selector), table)
    return mask
