"""The parts that manifests of several kinds share."""

from collections.abc import Mapping
from typing import Any

from tephra_events.model.constraints import NodeTerm, Selector
from tephra_events.model.objects import ClusterObject, NamespacedObject, counted_resource
from tephra_events.model.quantity import exact_bytes, format_quantity
from tephra_events.model.times import SECOND_US, exact_time

Manifest = dict[str, Any]

HOSTNAME = "kubernetes.io/hostname"


def omit_empty(**fields: Any) -> Manifest:
    """The fields that are not None or empty. Zero and False are kept."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: _quantity(counted_resource(name), amounts[name]) for name in sorted(amounts)}


def timestamp(time_us: int) -> str:
    return exact_time(time_us)


def truth(value: bool | None) -> str | None:
    return None if value is None else str(value).lower()


def seconds(span_us: int | None) -> str | None:
    if span_us is None:
        return None
    return f"{span_us // SECOND_US}.{span_us % SECOND_US:06}".rstrip("0").removesuffix(".") + "s"


def metadata(found: ClusterObject, *, terminating: bool = False, **more: Any) -> Manifest:
    namespace = found.namespace if isinstance(found, NamespacedObject) else None
    created = None if found.created_us is None else timestamp(found.created_us)
    if terminating:  # the log does not have the time, and nothing reads it
        more["deletionTimestamp"] = timestamp(found.created_us or 0)
    return omit_empty(name=found.name, namespace=namespace, uid=found.uid, creationTimestamp=created, **more)


def expressions(selector: Selector) -> list[Manifest]:
    return [{"key": r.key, "operator": r.operator} | omit_empty(values=list(r.values)) for r in selector]


def label_selector(selector: Selector | None) -> Manifest | None:
    """None stays None, which is not the same as empty."""
    return None if selector is None else {"matchExpressions": expressions(selector)}


def equalities(selector: Selector) -> dict[str, str]:
    return {r.key: r.values[0] for r in selector if r.operator == "In" and len(r.values) == 1}


def node_term(term: NodeTerm) -> Manifest:
    return omit_empty(matchExpressions=expressions(term.labels), matchFields=expressions(term.names))


def node_selector(terms: tuple[NodeTerm, ...] | None) -> Manifest | None:
    return None if terms is None else {"nodeSelectorTerms": [node_term(term) for term in terms]}


def _quantity(name: str, amount: int) -> str:
    """The short form for reading rounds bytes, and this must be exact."""
    short = format_quantity(name, amount)
    return exact_bytes(amount) if short.endswith("i") else short
