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


def moment(fields: Fields, key: str) -> int | None:
    text = fields.text(key)
    try:
        return parse_time(text) if text else None
    except ValueError as error:
        fields.fail(key, str(error))


def identity(metadata: Fields) -> Identity:
    created_us = moment(metadata, "creationTimestamp")
    return {"name": _name(metadata, "name", ""), "uid": metadata.text("uid"), "created_us": created_us}


def namespaced_identity(metadata: Fields) -> NamespacedIdentity:
    return {**identity(metadata), "namespace": _name(metadata, "namespace", "default")}


def _name(metadata: Fields, key: str, default: str) -> str:
    name = metadata.text(key, default) or metadata.fail(key, "is required")
    if "/" in name or len(name) > MAX_NAME_LENGTH:
        metadata.fail(key, f"must have at most {MAX_NAME_LENGTH} characters and no '/'")
    return name
