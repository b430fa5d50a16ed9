"""Kubernetes' rules for matching labels, taints and ports, one value at a time."""

import re
from collections.abc import Iterable, Mapping

from tephra_events.model.constraints import HostPort, Requirement, Selector, Taint, Toleration

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_ANY_ADDRESS = "0.0.0.0"


def satisfies(requirement: Requirement, value: str | None) -> bool:
    """`value` is None if the label is absent."""
    operator, values = requirement.operator, requirement.values
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if value is None or len(values) != 1 or not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(values[0])):
        return False
    return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(satisfies(requirement, labels.get(requirement.key)) for requirement in selector)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
        for toleration in tolerations
    )


def ports_clash(first: Iterable[HostPort], second: Iterable[HostPort]) -> bool:
    return any(
        (a.port, a.protocol) == (b.port, b.protocol)
        and (a.address == b.address or _ANY_ADDRESS in (a.address, b.address))
        for a in first
        for b in second
    )
