"""kubectl's label and field selectors, as text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tephra_events.errors import InputError
from tephra_events.model.constraints import Operator, Requirement, Selector
from tephra_replay.listing.paths import FieldPath, as_text

_WORD = r"[^\s,=!()<>]"
_REQUIREMENT = re.compile(
    rf"(?P<absent>!\s*)?(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==?|!=|<|>)\s*(?P<value>{_WORD}*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?"
)
_COMMA_OUTSIDE_A_SET = re.compile(r",(?![^()]*\))")
_OPERATORS: dict[str, Operator] = {
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
}
_FIELDS = {
    "nodes": {"spec.unschedulable": "false"},
    "gpus": {"spec.unschedulable": "false"},
    "resourceslices": {"spec.nodeName": "", "spec.driver": ""},
    "devices": {"spec.nodeName": "", "spec.driver": ""},
    "queues": {"spec.parent": "", "status.state": ""},
    "jobs": {"status.phase": ""},
    "pods": dict.fromkeys(("spec.nodeName", "spec.schedulerName", "status.phase", "status.nominatedNodeName"), ""),
}
"""Each with its value where a manifest leaves it out."""


def label_selector(text: str) -> Selector:
    return _parse(text, "--selector", "app=web, tier!=db, 'zone in (a,b)', gpu or '!gpu'")


def field_selector(text: str, kinds: Iterable[str]) -> Selector:
    """A misspelt field would match nothing and look like an answer, so only known ones are taken."""
    selector = _parse(text, "--field-selector", "status.phase=Pending or spec.nodeName!=gpu-1")
    for kind in kinds:
        known = _fields(kind)
        if unknown := [requirement.key for requirement in selector if requirement.key not in known]:
            raise InputError(f"--field-selector: {kind} have no field {unknown[0]!r}; they have {', '.join(known)}")
    return selector


def field_values(selector: Selector, kind: str, manifest: Mapping[str, Any]) -> dict[str, str]:
    """Those that the selector tests."""
    defaults = _fields(kind)
    found = {requirement.key: FieldPath.parse(requirement.key).follow(manifest) for requirement in selector}
    return {key: as_text(values[0]) if values else defaults[key] for key, values in found.items()}


def _fields(kind: str) -> dict[str, str]:
    return {"metadata.name": "", "metadata.namespace": "", **_FIELDS.get(kind, {})}


def _parse(text: str, flag: str, examples: str) -> Selector:
    requirements = []
    for term in _COMMA_OUTSIDE_A_SET.split(text) if text.strip() else ():
        if (requirement := _requirement(term.strip())) is None:
            raise InputError(f"{flag}: {term.strip()[:60]!r} is not a requirement; write it like {examples}")
        requirements.append(requirement)
    return tuple(requirements)


def _requirement(term: str) -> Requirement | None:
    found = _REQUIREMENT.fullmatch(term)
    if found is None:
        return None
    if not (sign := found["sign"] or found["word"]):
        return Requirement(key=found["key"], operator="DoesNotExist" if found["absent"] else "Exists")
    values = (found["value"],) if found["sign"] else tuple(value.strip() for value in found["values"].split(","))
    value_form = "[0-9]+" if sign in ("<", ">") else f"{_WORD}*"
    if found["absent"] or not all(re.fullmatch(value_form, value) for value in values):
        return None
    return Requirement(key=found["key"], operator=_OPERATORS[sign], values=values)
