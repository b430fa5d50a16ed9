"""Kubernetes' rules for matching labels, taints and ports, one value at a time."""

import re
from collections.abc import Iterable, Mapping, Sequence

from tephra_events.model.constraints import HostPort, NodeTerm, Requirement, Selector, Taint, Toleration
from tephra_events.model.objects import Node

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_ANY_ADDRESS = "0.0.0.0"

Ports = Mapping[tuple[int, str], set[str]]
"""A pod's host addresses, by port and protocol."""


def satisfies(requirement: Requirement, value: str | None) -> bool:
    """`value` is None if the label is absent."""
    operator, values = requirement.operator, requirement.values
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    return value is not None and len(values) == 1 and _compares(value, operator, values[0])


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(satisfies(requirement, labels.get(requirement.key)) for requirement in selector)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and _tolerates_value(toleration, taint.value)
        for toleration in tolerations
    )


def _tolerates_value(toleration: Toleration, value: str) -> bool:
    if toleration.operator in ("Gt", "Lt"):
        return _compares(value, toleration.operator, toleration.value)
    return toleration.operator == "Exists" or toleration.value == value


def _compares(value: str, operator: str, bound: str) -> bool:
    """For `Gt` and `Lt`, which nothing but two whole numbers satisfies."""
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


def index_ports(ports: Iterable[HostPort]) -> Ports:
    index: dict[tuple[int, str], set[str]] = {}
    for port in ports:
        index.setdefault((port.port, port.protocol), set()).add(port.address)
    return index


def ports_clash(first: Ports, second: Ports) -> bool:
    fewer, more = sorted((first, second), key=len)
    pairs = ((addresses, more[port]) for port, addresses in fewer.items() if port in more)
    return any(_ANY_ADDRESS in one or _ANY_ADDRESS in other or not one.isdisjoint(other) for one, other in pairs)


def matches_any_term(terms: Sequence[NodeTerm] | None, node: Node) -> bool:
    """None restricts nothing."""
    return terms is None or any(
        (term.labels or term.names)
        and selects(term.labels, node.labels)
        and all(satisfies(requirement, node.name) for requirement in term.names)
        for term in terms
    )
