"""One object as the API server shows it, reduced to what Tephra reads and what the bridge writes."""

from typing import NamedTuple

import structlog
from msgspec.structs import replace

from tephra_daemon.kube.client.api import Json
from tephra_daemon.kube.client.resources import (
    CONFIG_MAP,
    CONSULTED,
    NODE,
    POD,
    POD_GROUP,
    QUEUE,
    RESOURCE_CLAIM,
    display_name,
)
from tephra_daemon.kube.watch.candidates import Candidate, to_candidate
from tephra_daemon.kube.watch.unreadable import placeholder
from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.manifests import to_object
from tephra_events.manifests.owners import OWNER_KINDS, Owner, OwnerReference, owner_reference, to_owner
from tephra_events.model.devices import DeviceKind
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import AnyObject, ConfigMap, Node, Pod, PodGroup

Reading = AnyObject | Owner
"""What is kept of a manifest: an object for the log, or what the pods of a consulted kind take from it."""

LOCKS: dict[DeviceKind, str] = {"vgpu": "hamivgpu", "gpushare": "gpu"}
OWN_LOCK = "tephra/node-lock"
"""A copy of the last lock that a bridge set, which tells it from another scheduler's."""
CLAIM_FINALIZER = "resource.kubernetes.io/delete-protection"

_NOTHING: Json = {}
_PROTECTED: Json = {CLAIM_FINALIZER: True}

logger = structlog.get_logger()


class Owned(NamedTuple):
    """A pod as its own manifest has it, and the owner that may add to that."""

    pod: Pod
    by: OwnerReference


class CachedObject(NamedTuple):
    """A cached object, with its resourceVersion and the part of its status that the bridge writes."""

    object: Reading
    version: str
    shown: Json
    """A PodGroup's or Queue's status, a node's locks, a claim's finalizer, or an unbound pod's PodScheduled."""
    owned: Owned | None = None
    as_owner: Owner | None = None
    candidate: Candidate | None = None


def key_of(manifest: Json) -> str:
    metadata = manifest["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else str(metadata["name"])


def read(kind: Kind, manifest: Json, earlier: CachedObject | None) -> CachedObject | None:
    """Read a manifest. An unreadable pod or group waits, and says why. Any other unreadable object stays as it was."""
    metadata = manifest["metadata"]
    if earlier and earlier.object.uid != metadata.get("uid"):
        earlier = None
    if earlier and earlier.version == metadata["resourceVersion"]:
        return earlier
    manifest = manifest | {"kind": kind.name, "apiVersion": kind.api_version}  # the items of a list have neither
    found: Reading | None
    as_owner = None
    try:
        as_owner = to_owner(kind, Fields(manifest)) if kind in OWNER_KINDS else None
        found = as_owner if kind in CONSULTED else to_object(manifest)
    except InputError as error:
        logger.warning("an object cannot be read", kind=display_name(kind), name=key_of(manifest), cause=str(error))
        can_wait = kind.name in (POD.name, POD_GROUP.name)
        found = placeholder(manifest, error, earlier and earlier.object) if can_wait else None
    if found is None:  # a ConfigMap that has lost the plugin's key counts as absent
        return earlier._replace(version=metadata["resourceVersion"]) if earlier and kind is not CONFIG_MAP else None
    if (fault := _fault(found)) and fault != _fault(earlier and earlier.object):
        logger.warning("shared GPUs cannot be read", kind=kind.name, name=key_of(manifest), cause=fault)
    owned = Owned(found, by) if isinstance(found, Pod) and (by := owner_reference(found, Fields(metadata))) else None
    candidate = to_candidate(manifest) if kind is POD else None
    return CachedObject(found, metadata["resourceVersion"], _shown_of(kind, manifest), owned, as_owner, candidate)


def reads_the_same(old: Reading | None, new: Reading | None) -> bool:
    """A PodGroup's phase counts only when it is first seen."""
    if isinstance(old, PodGroup) and isinstance(new, PodGroup):
        return replace(old, phase=new.phase) == new
    return old == new


def _fault(found: Reading | None) -> str:
    if isinstance(found, Node):
        return found.cards_fault
    return found.fault if isinstance(found, ConfigMap) else ""


def _shown_of(kind: Kind, manifest: Json) -> Json:
    if kind is NODE:
        annotations = manifest["metadata"].get("annotations") or _NOTHING
        return {key: annotations[key] for key in (*LOCKS.values(), OWN_LOCK) if key in annotations} or _NOTHING
    if kind is RESOURCE_CLAIM:
        return _PROTECTED if CLAIM_FINALIZER in (manifest["metadata"].get("finalizers") or ()) else _NOTHING
    status: Json = manifest.get("status") or _NOTHING
    if kind is POD and not manifest["spec"].get("nodeName"):
        return next((c for c in status.get("conditions") or () if c.get("type") == "PodScheduled"), _NOTHING)
    return status if kind in (POD_GROUP, QUEUE) else _NOTHING
