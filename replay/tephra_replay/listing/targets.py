"""The kinds and names that the words after `tephra get` ask for."""

from collections.abc import Sequence

from tephra_events.errors import InputError
from tephra_events.model import kinds

_OF_DEVICES = ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate", "Numatopology")
KINDS = {
    "nodes": kinds.KINDS["Node"].aliases,
    "queues": kinds.KINDS["Queue"].aliases,
    "jobs": (*kinds.VOLCANO_JOB.aliases, *kinds.KINDS["PodGroup"].aliases),
    "pods": kinds.KINDS["Pod"].aliases,
    "gpus": ("gpu", "gpus", "card", "cards"),
    "configmaps": kinds.KINDS["ConfigMap"].aliases,
    "devices": ("device", "devices"),
    **{kind.plural: kind.aliases for kind in map(kinds.KINDS.__getitem__, _OF_DEVICES)},
    "usage": ("usage", "usages"),
}
"""What can be listed, each with all its names. The singular comes first."""
_ALL = ("jobs", "pods")
NAMESPACED = (*_ALL, "configmaps", "resourceclaims", "resourceclaimtemplates", "usage")
LABELLED = (*_ALL, "nodes", "gpus", "devices")
"""The log holds no labels of the others."""

Targets = dict[str, list[str]]
"""The names that are wanted of each kind. With none, all are."""


def parse_targets(words: Sequence[str]) -> Targets:
    """`KIND[,KIND]... [NAME]...`, or `KIND/NAME...`."""
    first, *names = words
    if "/" not in first:
        return {kind: names for word in first.split(",") for kind in _kinds(word)}
    targets: Targets = {}
    for word in words:
        given, _, name = word.partition("/")
        if not name:
            raise InputError(
                f"{word!r} is not like pod/NAME; write every name that way, or give the kind and then the names"
            )
        for kind in _kinds(given):
            targets.setdefault(kind, []).append(name)
    return targets


def singular(kind: str) -> str:
    return KINDS[kind][0]


def _kinds(word: str) -> Sequence[str]:
    """An API group may follow, as in `queues.scheduling.volcano.sh`."""
    name = word.lower().partition(".")[0]
    if name == "all":
        return _ALL
    if found := [kind for kind, aliases in KINDS.items() if name in aliases]:
        return found
    raise InputError(f"{word!r} is not one of {', '.join(KINDS)}; `tephra replay state --manifests` has the others")
