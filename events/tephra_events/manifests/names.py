"""Objects that are named as for kubectl, with no file: `KIND NAME...` or `KIND/NAME...`."""

from collections.abc import Sequence
from typing import Any

from tephra_events.errors import InputError
from tephra_events.fields import suggestion
from tephra_events.manifests.group_names import SUFFIXES
from tephra_events.manifests.workloads.operators.table import OPERATORS
from tephra_events.model.kinds import DEPLOYMENT, JOB, KINDS, VOLCANO_JOB

_WORKLOADS = (JOB, DEPLOYMENT, *(operator.kind for operator in OPERATORS.values()))
_VOLCANO_JOB = {"apiVersion": VOLCANO_JOB.api_version, "kind": VOLCANO_JOB.name}
_KINDS = dict.fromkeys(VOLCANO_JOB.short_names, _VOLCANO_JOB) | {
    word: {"kind": kind.name} for kind in (*KINDS.values(), *_WORKLOADS) for word in kind.aliases
}
_KINDS |= {
    f"{word}.{kind.group}": {"apiVersion": kind.api_version, "kind": kind.name}
    for kind in (KINDS["PodGroup"], *SUFFIXES)
    for word in KINDS["PodGroup"].aliases
}


def starts_with_kind(word: str) -> bool:
    return word.partition("/")[0].lower() in _KINDS


def manifests_named(words: Sequence[str], namespace: str | None) -> list[dict[str, Any]]:
    """A manifest with only a kind and metadata for each name. A NAME may be `namespace/name`."""
    first, *names = words
    pairs = [word.partition("/")[::2] for word in words] if "/" in first else [(first, name) for name in names]
    if not pairs or not all(name for _, name in pairs):
        raise InputError("give a kind and then names, as in `pod a b`, or write every name like pod/a")
    return [_manifest(kind, name, namespace) for kind, name in pairs]


def _manifest(kind: str, name: str, namespace: str | None) -> dict[str, Any]:
    if kind.lower() not in _KINDS:
        raise InputError(f"{kind[:60]!r} is not a kind that Tephra stores{suggestion(kind.lower(), _KINDS)}")
    if "/" in name:
        own, _, name = name.partition("/")
        if namespace and own != namespace:
            raise InputError(f"{own}/{name} is not in the namespace {namespace}; give only one of the two")
        namespace = own
    return {**_KINDS[kind.lower()], "metadata": {"name": name, "namespace": namespace}}
