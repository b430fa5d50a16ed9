"""Claims, slices and NUMA nodes as short text."""

from collections.abc import Iterable, Sequence

from tephra_events.model.constraints import NodeTerm, Requirement
from tephra_events.model.dra import ClaimSpec, NodeAccess, RequestOption
from tephra_events.model.numa import NumaNode

ALL_NODES = "<all>"


def option_text(device_class: str, count: int | None) -> str:
    return f"{count or 'all'} {device_class}"


def requests_text(spec: ClaimSpec) -> str:
    return ", ".join(" or ".join(map(_option, request.options)) for request in spec.requests)


def _option(option: RequestOption) -> str:
    return option_text(option.device_class, option.count) + " (admin)" * option.admin_access


def access_text(access: NodeAccess | None) -> str:
    """Of a slice, which has none if each device has its own."""
    return (access.node or nodes_text(access.selector)) if access else "<per device>"


def nodes_text(terms: Sequence[NodeTerm] | None) -> str:
    """The nodes that a selector matches: by name, or in the form of kubectl's selectors."""
    if terms is None:
        return ALL_NODES
    return " or ".join(",".join([*map(_names, term.names), *map(_labels, term.labels)]) for term in terms)


def _names(rule: Requirement) -> str:
    return ",".join(rule.values) if rule.operator == "In" else _labels(rule)


def _labels(rule: Requirement) -> str:
    if not rule.values:
        return f"{'!' * (rule.operator == 'DoesNotExist')}{rule.key}"
    if len(rule.values) == 1 and (sign := {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(rule.operator)):
        return f"{rule.key}{sign}{rule.values[0]}"
    return f"{rule.key} {rule.operator.lower()} ({','.join(rule.values)})"


def free_cpus_text(numa_nodes: Iterable[NumaNode]) -> str:
    """Each NUMA node's id, its free CPUs, and those that are not withheld for the system."""
    return ", ".join(f"{one.id}: {one.free}/{max(one.cpus - one.reserved, 0)}" for one in numa_nodes)
