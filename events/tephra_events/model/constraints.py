"""The rules that say where a pod may run, and where it prefers to. Every type here is hashable."""

from typing import Annotated, Literal

from msgspec import Meta

from tephra_events.model.record import Count, Int32, Name, Record

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class Requirement(Record, frozen=True, kw_only=True):
    """A requirement on one label, as in `matchExpressions`."""

    key: str
    operator: Operator = "In"
    values: tuple[str, ...] = ()


Selector = tuple[Requirement, ...]
"""A selector matches when all its requirements are met, so an empty selector matches everything."""


class NodeTerm(Record, frozen=True, kw_only=True):
    """A node selector term: requirements on a node's labels and name. With neither, it matches no node."""

    labels: Selector = ()
    names: Selector = ()
    weight: Int32 = 0


class PodTerm(Record, frozen=True, kw_only=True):
    """A pod affinity or anti-affinity term. With no namespaces or namespace selector, it means the pod's namespace."""

    topology_key: Name
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    weight: Int32 = 0


class Spread(Record, frozen=True, kw_only=True):
    """A topology spread constraint. If it is not `required`, it affects only the scores of nodes."""

    topology_key: Name
    max_skew: Positive = 1
    required: bool = True
    selector: Selector | None = None
    min_domains: Positive = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class Taint(Record, frozen=True, kw_only=True):
    """A taint of a node or a DRA device."""

    key: str
    value: str = ""
    effect: Effect = "NoSchedule"


class Toleration(Record, frozen=True, kw_only=True):
    """A toleration. An empty key or effect matches all. `Gt` tolerates a taint whose value is a greater number."""

    key: str = ""
    operator: Literal["Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: str = ""
    effect: Effect | Literal[""] = ""


class HostPort(Record, frozen=True, kw_only=True):
    """A port that a pod uses on its node."""

    port: Positive
    protocol: str = "TCP"
    address: str = "0.0.0.0"


class FitStrategy(Record, frozen=True, kw_only=True):
    """A pod's own settings for the resource-strategy-fit plugin. With no weights, every node scores zero."""

    most_allocated: bool = False
    weights: tuple[tuple[str, Int32], ...] = ()


class NodeGroups(Record, frozen=True, kw_only=True):
    """A queue's node group affinity and anti-affinity."""

    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    avoided: tuple[str, ...] = ()


class NetworkLimit(Record, frozen=True, kw_only=True):
    """A network topology constraint.

    If it is `hard`, all pods must be in one HyperNode of at most the given tier. Otherwise the lowest possible tier is
    preferred.
    """

    hard: bool = True
    tier: Int32 | None = None
    tier_name: str = ""


class SubGroupPolicy(Record, frozen=True, kw_only=True):
    """A rule that divides a job into sub-groups.

    Pods that match the selector and have the same values for all `keys` form one sub-group, and `size` of them start
    together.
    """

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
    """Whether the pod may run on revocable nodes, which are lent for part of the day."""
    fit_strategy: FitStrategy | None = None
    card_types: tuple[str, ...] = ()
    """A shared GPU's type must contain one of these, ignoring case."""
    avoided_card_types: tuple[str, ...] = ()
    card_mode: str = ""
    """The sharing mode that the pod requires: `hami-core`, `mig`, or empty for either."""
    card_spread: bool = False
    """Whether the pod must not share a GPU with another pod of its job."""


UNCONSTRAINED = Constraints()
