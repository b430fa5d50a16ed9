"""A pod's placement rules."""

from collections.abc import Iterator, Mapping
from typing import get_args

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import fit_strategy, revocable
from tephra_events.manifests.cards import card_terms
from tephra_events.manifests.resources import is_sidecar
from tephra_events.manifests.selectors import equality_selector, label_selector, node_term
from tephra_events.model.constraints import (
    UNCONSTRAINED,
    Constraints,
    Effect,
    HostPort,
    NodeGroups,
    NodeTerm,
    PodTerm,
    Requirement,
    Selector,
    Spread,
    Toleration,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_MAX_LABEL_KEY_LENGTH = 317
_AFFINITIES = ("nodeAffinity", "podAffinity", "podAntiAffinity")


def to_constraints(spec: Fields, labels: Mapping[str, str], annotations: Fields) -> Constraints:
    affinity = spec.map("affinity")
    affinity.refuse_unknown(_AFFINITIES, "field")
    nodes, near, far = (affinity.map(kind) for kind in _AFFINITIES)
    for rules in (nodes, near, far):
        rules.refuse_unknown((REQUIRED, PREFERRED), "field")
    constraints = Constraints(
        node_selector=equality_selector(spec.text_map("nodeSelector")),
        node_affinity=_required_nodes(nodes),
        preferred_nodes=tuple(node_term(term.map("preference"), _weight(term)) for term in nodes.maps(PREFERRED)),
        tolerations=tuple(_toleration(toleration) for toleration in spec.maps("tolerations")),
        host_ports=tuple(_host_ports(spec)),
        affinity=tuple(_pod_term(term, labels) for term in near.maps(REQUIRED)),
        anti_affinity=tuple(_pod_term(term, labels) for term in far.maps(REQUIRED)),
        preferred_pods=tuple(
            _pod_term(term.map("podAffinityTerm"), labels, sign * _weight(term))
            for rules, sign in ((near, 1), (far, -1))
            for term in rules.maps(PREFERRED)
        ),
        spread=tuple(_spread(spread, labels) for spread in spec.maps("topologySpreadConstraints")),
        revocable=revocable(annotations),
        fit_strategy=fit_strategy(annotations),
        **card_terms(annotations),
    )
    return UNCONSTRAINED if constraints == UNCONSTRAINED else constraints  # the default itself is not stored


def to_node_groups(affinity: Fields) -> NodeGroups:
    affinity.refuse_unknown(("nodeGroupAffinity", "nodeGroupAntiAffinity"), "field")
    near, far = affinity.map("nodeGroupAffinity"), affinity.map("nodeGroupAntiAffinity")
    for rules in (near, far):
        rules.refuse_unknown((REQUIRED, PREFERRED), "field")
    return NodeGroups(
        required=near.texts(REQUIRED),
        preferred=near.texts(PREFERRED),
        forbidden=far.texts(REQUIRED),
        avoided=far.texts(PREFERRED),
    )


def _required_nodes(nodes: Fields) -> tuple[NodeTerm, ...] | None:
    if not nodes.has(REQUIRED):
        return None
    return tuple(node_term(term) for term in nodes.map(REQUIRED).maps("nodeSelectorTerms"))


def _weight(term: Fields) -> int:
    return term.integer("weight", least=0, most=100)


def _toleration(toleration: Fields) -> Toleration:
    return Toleration(
        key=toleration.text("key"),
        operator=toleration.choice("operator", ("Equal", "Exists", "Gt", "Lt"), "Equal"),
        value=toleration.text("value"),
        effect=toleration.choice("effect", ("", *get_args(Effect)), ""),
    )


def _host_ports(spec: Fields) -> Iterator[HostPort]:
    for container in [*spec.maps("containers"), *filter(is_sidecar, spec.maps("initContainers"))]:
        for port in container.maps("ports"):
            number = port.integer("hostPort", least=0, most=65535)
            if not number and spec.flag("hostNetwork"):
                number = port.integer("containerPort", least=0, most=65535)
            if number:
                yield HostPort(
                    port=number, protocol=port.text("protocol", "TCP"), address=port.text("hostIP", "0.0.0.0")
                )


def _pod_term(term: Fields, labels: Mapping[str, str], weight: int = 0) -> PodTerm:
    return PodTerm(
        topology_key=_topology_key(term),
        selector=_pod_selector(term, labels),
        namespaces=term.texts("namespaces"),
        namespace_selector=label_selector(term, "namespaceSelector"),
        weight=weight,
    )


def _spread(spread: Fields, labels: Mapping[str, str]) -> Spread:
    when = spread.choice("whenUnsatisfiable", ("DoNotSchedule", "ScheduleAnyway"), "DoNotSchedule")
    return Spread(
        topology_key=_topology_key(spread),
        max_skew=spread.integer("maxSkew", 1, least=1),
        required=when == "DoNotSchedule",
        selector=_pod_selector(spread, labels),
        min_domains=spread.integer("minDomains", 1, least=1),
        honor_affinity=spread.choice("nodeAffinityPolicy", ("Honor", "Ignore"), "Honor") == "Honor",
        honor_taints=spread.choice("nodeTaintsPolicy", ("Honor", "Ignore"), "Ignore") == "Honor",
    )


def _topology_key(rule: Fields) -> str:
    key = rule.required_text("topologyKey")
    if len(key) > _MAX_LABEL_KEY_LENGTH:
        rule.fail("topologyKey", f"must have at most {_MAX_LABEL_KEY_LENGTH} characters")
    return key


def _pod_selector(term: Fields, labels: Mapping[str, str]) -> Selector | None:
    """The selector, narrowed by the pod's own values for matchLabelKeys and mismatchLabelKeys."""
    selector = label_selector(term, "labelSelector")
    if selector is None:
        return None
    same = [Requirement(key=key, values=(labels[key],)) for key in term.texts("matchLabelKeys") if key in labels]
    other = [
        Requirement(key=key, operator="NotIn", values=(labels[key],))
        for key in term.texts("mismatchLabelKeys")
        if key in labels
    ]
    return tuple(dict.fromkeys((*selector, *same, *other)))
