"""What identifies an object."""

from functools import lru_cache
from typing import TypedDict

from tephra_events.fields import Fields
from tephra_events.model.times import parse_time

MAX_NAME_LENGTH = 253

_NO_CONTROLLER = Fields(None)
_parse_time = lru_cache(maxsize=4096)(parse_time)


class Identity(TypedDict):
    name: str
    uid: str
    created_us: int | None


class NamespacedIdentity(Identity):
    namespace: str


def read_time(fields: Fields, key: str) -> int | None:
    text = fields.text(key)
    try:
        return _parse_time(text) if text else None
    except ValueError as error:
        fields.fail(key, str(error))


def identity(metadata: Fields) -> Identity:
    created_us = read_time(metadata, "creationTimestamp")
    return {"name": _name(metadata, "name", ""), "uid": metadata.text("uid"), "created_us": created_us}


def namespaced_identity(metadata: Fields) -> NamespacedIdentity:
    name, namespace = name_and_namespace(metadata)
    created_us = read_time(metadata, "creationTimestamp")
    return {"name": name, "namespace": namespace, "uid": metadata.text("uid"), "created_us": created_us}


def name_and_namespace(metadata: Fields) -> tuple[str, str]:
    return _name(metadata, "name", ""), _name(metadata, "namespace", "default")


def owner_of(metadata: Fields) -> str:
    """The controlling object, as `Kind/name`."""
    reference = controller_of(metadata)
    return f"{reference.text('kind')}/{reference.text('name')}" if reference else ""


def controller_of(metadata: Fields) -> Fields:
    """The owner reference to the controlling object. It is empty if there is none."""
    for reference in metadata.maps("ownerReferences"):
        if reference.flag("controller"):
            return reference
    return _NO_CONTROLLER


def _name(metadata: Fields, key: str, default: str) -> str:
    name = metadata.text(key, default) or metadata.fail(key, "is required")
    if "/" in name or len(name) > MAX_NAME_LENGTH:
        metadata.fail(key, f"must have at most {MAX_NAME_LENGTH} characters and no '/'")
    return name
