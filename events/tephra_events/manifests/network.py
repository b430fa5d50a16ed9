"""HyperNodes, and what a PodGroup asks of them."""

from tephra_events.fields import Fields
from tephra_events.manifests.metadata import identity
from tephra_events.manifests.selectors import label_selector
from tephra_events.model.constraints import NetworkLimit, SubGroupPolicy
from tephra_events.model.objects import HyperNode

_MATCHES = ("exactMatch", "regexMatch", "labelMatch")


def to_hypernode(item: Fields) -> HyperNode:
    spec = item.map("spec")
    if not spec.has("tier"):
        spec.fail("tier", "is required")
    names: dict[str, list[str]] = {"Node": [], "HyperNode": []}
    patterns, selectors = [], []
    for member in spec.maps("members"):
        kind, selector = member.choice("type", names, member.required_text("type")), member.map("selector")
        selector.refuse_unknown(_MATCHES, "field")
        if sum(map(selector.has, _MATCHES)) != 1:
            member.fail("selector", f"must have exactly one of {', '.join(_MATCHES)}")
        if selector.has("exactMatch"):
            names[kind].append(selector.map("exactMatch").required_text("name"))
        elif kind == "HyperNode":
            member.fail("selector", "a member of type HyperNode can only be named, with exactMatch")
        elif selector.has("regexMatch"):
            patterns.append(selector.map("regexMatch").required_text("pattern"))
        else:
            selectors.append(label_selector(selector, "labelMatch") or ())
    return HyperNode(
        **identity(item.map("metadata")),
        tier=spec.integer("tier", least=0),
        tier_name=spec.text("tierName"),
        nodes=tuple(names["Node"]),
        patterns=tuple(patterns),
        selectors=tuple(selectors),
        children=tuple(names["HyperNode"]),
    )


def to_network_limit(parent: Fields) -> NetworkLimit | None:
    if not parent.has("networkTopology"):
        return None
    given = parent.map("networkTopology")
    given.refuse_unknown(("mode", "highestTierAllowed", "highestTierName"), "field")
    if given.has("highestTierAllowed") and given.text("highestTierName"):
        given.fail("highestTierName", "cannot be given together with highestTierAllowed")
    return NetworkLimit(
        hard=given.choice("mode", ("hard", "soft"), "hard") == "hard",
        tier=given.integer("highestTierAllowed", least=0) if given.has("highestTierAllowed") else None,
        tier_name=given.text("highestTierName"),
    )


def to_sub_group_policy(given: Fields) -> SubGroupPolicy:
    known = ("name", "labelSelector", "matchLabelKeys", "subGroupSize", "minSubGroups", "networkTopology")
    given.refuse_unknown(known, "field")
    return SubGroupPolicy(
        name=given.text("name"),
        selector=label_selector(given, "labelSelector") or (),
        keys=given.texts("matchLabelKeys"),
        size=given.integer("subGroupSize", 1, least=0),
        min_groups=given.integer("minSubGroups", least=0),
        network=to_network_limit(given),
    )
