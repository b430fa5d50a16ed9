"""The parts that manifests of several kinds share."""

from collections.abc import Mapping
from typing import Any

from tephra_events.constraints import NodeTerm, Selector
from tephra_events.objects import ClusterObject, NamespacedObject
from tephra_events.quantity import CPU, format_quantity, parse_quantity
from tephra_events.times import SECOND_US, format_time

Manifest = dict[str, Any]


def given(**fields: Any) -> Manifest:
    """Without the fields that say nothing. Zero and False do say something."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: _quantity(name, amounts[name]) for name in sorted(amounts)}


def timestamp(time_us: int) -> str:
    fraction = time_us % SECOND_US
    return format_time(time_us).replace("Z", f".{fraction:06}Z" if fraction else "Z")


def metadata(found: ClusterObject, **more: Any) -> Manifest:
    namespace = found.namespace if isinstance(found, NamespacedObject) else None
    created = None if found.created_us is None else timestamp(found.created_us)
    return given(name=found.name, namespace=namespace, uid=found.uid, creationTimestamp=created, **more)


def expressions(selector: Selector) -> list[Manifest]:
    return [{"key": r.key, "operator": r.operator} | given(values=list(r.values)) for r in selector]


def label_selector(selector: Selector | None) -> Manifest | None:
    """None stays None, which is not the same as empty."""
    return None if selector is None else {"matchExpressions": expressions(selector)}


def equalities(selector: Selector) -> dict[str, str]:
    return {r.key: r.values[0] for r in selector if r.operator == "In" and len(r.values) == 1}


def node_term(term: NodeTerm) -> Manifest:
    return given(matchExpressions=expressions(term.labels), matchFields=expressions(term.names))


def _quantity(name: str, amount: int) -> str:
    """The short form rounds, so it is used only where it is exact."""
    short = format_quantity(name, amount)
    return short if name == CPU or parse_quantity(name, short) == amount else str(amount)
