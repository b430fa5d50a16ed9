"""What stands in for a pod or PodGroup that cannot be read whole, as when a newer Kubernetes has a new value."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tephra_daemon.kube.client.api import Json
from tephra_events.errors import InputError
from tephra_events.manifests import to_object
from tephra_events.model.kinds import KUBERNETES_GROUP
from tephra_events.model.objects import AnyObject, Pod, PodGroup

_CONTAINER_LISTS = ("containers", "initContainers")
_LEAST_SPECS: dict[str, Json] = {KUBERNETES_GROUP.api_version: {"schedulingPolicy": {"basic": {}}}}


def placeholder(manifest: Json, error: InputError, earlier: object) -> Pod | PodGroup | None:
    """An object of the readable fields, so that a running pod keeps its resources. It is marked `unsupported`."""
    kept: Json = manifest | {"spec": _LEAST_SPECS.get(manifest["apiVersion"], {}), "status": {}}
    for section, key, value in _fields(manifest):
        if _read(wider := kept | {section: kept[section] | {key: value}}):
            kept = wider
    found = _read(kept)
    if isinstance(found, Pod) and isinstance(earlier, Pod):
        found = replace(found, requests={**earlier.requests, **found.requests})
    return replace(found, unsupported=(str(error).partition(": ")[0],)) if isinstance(found, Pod | PodGroup) else None


def _fields(manifest: Json) -> Iterator[tuple[str, str, Any]]:
    """Containers come first with their requests alone, which stay if something else in them cannot be read."""
    spec = manifest.get("spec") or {}
    for key in _CONTAINER_LISTS:
        if spec.get(key):
            yield "spec", key, [_requests_only(container) for container in spec[key]]
    for section in ("spec", "status"):
        yield from ((section, key, value) for key, value in (manifest.get(section) or {}).items())


def _requests_only(container: Json) -> Json:
    """A container with only its readable requests. The API server has filled those in from the limits."""
    requests = (container.get("resources") or {}).get("requests") or {}
    readable = {name: amount for name, amount in requests.items() if _is_readable_request(name, amount)}
    return {key: container.get(key) for key in ("name", "restartPolicy")} | {"resources": {"requests": readable}}


def _is_readable_request(name: str, amount: object) -> bool:
    containers = [{"resources": {"requests": {name: amount}}}]
    return _read({"kind": "Pod", "metadata": {"name": "any"}, "spec": {"containers": containers}}) is not None


def _read(manifest: Json) -> AnyObject | None:
    try:
        return to_object(manifest)
    except InputError:
        return None
