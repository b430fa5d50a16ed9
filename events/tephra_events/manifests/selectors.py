"""Label selectors and node selector terms."""

from collections.abc import Mapping
from typing import get_args

from tephra_events.fields import Fields
from tephra_events.model.constraints import NodeTerm, Operator, Requirement, Selector

_OPERATORS: tuple[Operator, ...] = get_args(Operator)


def equality_selector(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key=key, values=(labels[key],)) for key in sorted(labels))


def label_selector(parent: Fields, key: str) -> Selector | None:
    """None if the selector is absent, which is not the same as empty."""
    if not parent.has(key):
        return None
    selector = parent.map(key)
    selector.refuse_unknown(("matchLabels", "matchExpressions"), "field (labels go under matchLabels)")
    return equality_selector(selector.text_map("matchLabels")) + _expressions(selector, "matchExpressions")


def node_term(term: Fields, weight: int = 0) -> NodeTerm:
    names = _expressions(term, "matchFields")
    if any(requirement.key != "metadata.name" for requirement in names):
        term.fail("matchFields", "only metadata.name can be matched")
    return NodeTerm(labels=_expressions(term, "matchExpressions"), names=names, weight=weight)


def _expressions(parent: Fields, key: str) -> Selector:
    return tuple(
        Requirement(
            key=expression.required_text("key"),
            operator=expression.choice("operator", _OPERATORS, "In"),
            values=expression.texts("values"),
        )
        for expression in parent.maps(key)
    )
