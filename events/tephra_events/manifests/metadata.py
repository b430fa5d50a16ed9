"""What identifies an object."""

from typing import TypedDict

from tephra_events.fields import Fields
from tephra_events.times import parse_time

MAX_NAME_LENGTH = 253


class Identity(TypedDict):
    name: str
    uid: str
    created_us: int | None


class NamespacedIdentity(Identity):
    namespace: str


def identity(metadata: Fields) -> Identity:
    created = metadata.text("creationTimestamp")
    try:
        created_us = parse_time(created) if created else None
    except ValueError as error:
        metadata.fail("creationTimestamp", str(error))
    return {"name": _name(metadata, "name", ""), "uid": metadata.text("uid"), "created_us": created_us}


def namespaced_identity(metadata: Fields) -> NamespacedIdentity:
    return {**identity(metadata), "namespace": _name(metadata, "namespace", "default")}


def _name(metadata: Fields, key: str, default: str) -> str:
    name = metadata.text(key, default) or metadata.fail(key, "is required")
    if "/" in name or len(name) > MAX_NAME_LENGTH:
        metadata.fail(key, f"must have at most {MAX_NAME_LENGTH} characters and no '/'")
    return name
