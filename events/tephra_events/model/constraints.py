"""Where a pod may run, and where it would like to. Every type here is hashable."""

from typing import Annotated, Literal

from msgspec import Meta

from tephra_events.model.record import Count, Int32, Name, Record

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class Requirement(Record, frozen=True, kw_only=True):
    """One test of one label."""

    key: str
    operator: Operator = "In"
    values: tuple[str, ...] = ()


Selector = tuple[Requirement, ...]
"""Matches when every requirement holds, so an empty one matches everything."""


class NodeTerm(Record, frozen=True, kw_only=True):
    """Tests of a node's labels and of its name. With neither, it matches no node."""

    labels: Selector = ()
    names: Selector = ()
    weight: Int32 = 0


class PodTerm(Record, frozen=True, kw_only=True):
    """Pods to be near to or far from. With no namespaces and no namespace selector, the pod's own is meant."""

    topology_key: Name
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    weight: Int32 = 0


class Spread(Record, frozen=True, kw_only=True):
    """A topology spread constraint. One that is not `required` only scores."""

    topology_key: Name
    max_skew: Positive = 1
    required: bool = True
    selector: Selector | None = None
    min_domains: Positive = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class Taint(Record, frozen=True, kw_only=True):
    key: str
    value: str = ""
    effect: Effect = "NoSchedule"


class Toleration(Record, frozen=True, kw_only=True):
    """An empty key or effect stands for all. `Gt` tolerates a taint whose value is the greater number."""

    key: str = ""
    operator: Literal["Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: str = ""
    effect: Effect | Literal[""] = ""


class HostPort(Record, frozen=True, kw_only=True):
    port: Positive
    protocol: str = "TCP"
    address: str = "0.0.0.0"


class FitStrategy(Record, frozen=True, kw_only=True):
    """A pod's own terms for resource-strategy-fit. With no weights, every node scores zero."""

    most_allocated: bool = False
    weights: tuple[tuple[str, Int32], ...] = ()


class NodeGroups(Record, frozen=True, kw_only=True):
    """The groups of nodes that a queue's pods may use, and would like to."""

    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    avoided: tuple[str, ...] = ()


class NetworkLimit(Record, frozen=True, kw_only=True):
    """Pods must all be within one HyperNode of at most some tier. If it is not `hard`, as low a tier as can be had."""

    hard: bool = True
    tier: Int32 | None = None
    tier_name: str = ""


class SubGroupPolicy(Record, frozen=True, kw_only=True):
    """Pods that match, and have the same values under all `keys`, are a sub-group: `size` of them start together."""

    name: str = ""
    selector: Selector = ()
    keys: tuple[str, ...] = ()
    size: Count = 1
    min_groups: Count = 0
    network: NetworkLimit | None = None


class Constraints(Record, frozen=True, kw_only=True):
    """All of a pod's placement rules. In `preferred_pods`, a negative weight is anti-affinity."""

    node_selector: Selector = ()
    node_affinity: tuple[NodeTerm, ...] | None = None
    preferred_nodes: tuple[NodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_pods: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    revocable: bool = False
    """Whether it may run on nodes that are only lent for part of the day."""
    fit_strategy: FitStrategy | None = None
    card_types: tuple[str, ...] = ()
    """A shared card's type must contain one of these, in any case."""
    avoided_card_types: tuple[str, ...] = ()
    card_mode: str = ""
    """`hami-core` or `mig`, if it matters."""
    card_spread: bool = False
    """Whether it shares no card with another pod of its job."""


UNCONSTRAINED = Constraints()
