"""Tephra's own annotations that would silently have no effect: misspelt, misplaced, or with an unreadable value."""

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from tephra_events.fields import Fields
from tephra_events.manifests import annotations as keys

_TRUTH = '"true" or "false"'
_VALUES: dict[str, tuple[Callable[[Fields], object], str]] = {
    keys.MOVABLE: (lambda given: keys.boolean(given, keys.MOVABLE), _TRUTH),
    keys.MIN_RUN_TIME: (keys.min_run_time, "a duration such as 30m, or 0s"),
}
"""For each annotation, its reader and a description of the values that it accepts."""
_KNOWN = (*_VALUES, keys.RUN_TIME, keys.ESSENTIAL, keys.LAST_RETRY, keys.POD_MIN_MEMBER, keys.PRIORITY_CLASS)
_CUTOFF = 0.9
_LONGEST = 60


def annotation_slips(manifest: Mapping[str, Any], kind: str) -> Iterator[str]:
    """A note for each such annotation of the object or its pod templates. The manifest may have any shape."""
    for holder in (manifest, *(_templates(manifest) if kind != "Pod" else ())):
        metadata = _map(holder, "metadata")
        for key, value in _map(metadata, "annotations").items():
            if isinstance(key, str) and key.startswith("tephra") and (slip := _slip(key, value, kind)):
                yield f"the annotation {key[:_LONGEST]} is ignored; {slip}"
        for key in _VALUES:
            if key in _map(metadata, "labels") and key not in _map(metadata, "annotations"):
                yield f"the label {key} is ignored; make it an annotation"


def _slip(key: str, value: object, kind: str) -> str:
    if key not in _KNOWN:
        return _near_miss(key[:_LONGEST])
    if key == keys.MIN_RUN_TIME and kind != "Queue":
        return "only a Queue has a minimum run time"
    if key in _VALUES and _VALUES[key][0](Fields({key: value})) is None:
        shown = repr(value[:_LONGEST]) if isinstance(value, str) else "its value"
        return f"{shown} is not {_VALUES[key][1]}"
    return ""


@lru_cache(maxsize=256)
def _near_miss(key: str) -> str:
    return "".join(f"did you mean {meant}?" for meant in get_close_matches(key.lower(), _KNOWN, 1, _CUTOFF))


def _templates(manifest: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    spec = _map(manifest, "spec")
    tasks = spec.get("tasks")
    return [_map(holder, "template") for holder in (spec, *(tasks if isinstance(tasks, list) else ()))]


def _map(holder: object, key: str) -> Mapping[str, Any]:
    found = holder.get(key) if isinstance(holder, dict) else None
    return found if isinstance(found, dict) else {}
