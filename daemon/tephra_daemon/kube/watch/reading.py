"""One object as the API server shows it, reduced to what Tephra reads and what the bridge writes."""

from typing import NamedTuple

import structlog
from msgspec.structs import replace

from tephra_daemon.kube.client.api import Json
from tephra_daemon.kube.client.resources import POD, POD_GROUP, QUEUE, display_name
from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.manifests import to_object
from tephra_events.manifests.essential import JobPolicies, JobReference, deciding_job, to_job_policies
from tephra_events.model.kinds import VOLCANO_JOB, Kind
from tephra_events.model.objects import AnyObject, Pod, PodGroup

Reading = AnyObject | JobPolicies
"""What is kept of a manifest: an object for the log, or a Volcano Job's policies."""

_NOTHING: Json = {}

logger = structlog.get_logger()


class CachedObject(NamedTuple):
    """A cached object, with its resourceVersion and the part of its status that the bridge writes."""

    object: Reading
    version: str
    shown: Json
    """A PodGroup's or Queue's status, or the PodScheduled condition of a pod that is not bound."""
    job: JobReference | None = None
    """For a pod, the Volcano Job that decides whether it is essential."""


def key_of(manifest: Json) -> str:
    metadata = manifest["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else str(metadata["name"])


def read(kind: Kind, manifest: Json, earlier: CachedObject | None) -> CachedObject | None:
    """An object that cannot be read stays as it was. A new pod or group of that sort waits, and says why."""
    metadata = manifest["metadata"]
    if earlier and earlier.object.uid != metadata.get("uid"):
        earlier = None
    if earlier and earlier.version == metadata["resourceVersion"]:
        return earlier
    manifest = manifest | {"kind": kind.name, "apiVersion": kind.api_version}  # the items of a list have neither
    found: Reading | None
    try:
        found = to_job_policies(Fields(manifest)) if kind is VOLCANO_JOB else to_object(manifest)
    except InputError as error:
        logger.warning("an object cannot be read", kind=display_name(kind), name=key_of(manifest), cause=str(error))
        found = _placeholder(kind, manifest, error, earlier.object if earlier else None)
    job = deciding_job(found, Fields(metadata)) if isinstance(found, Pod) else None
    return CachedObject(found, metadata["resourceVersion"], _status_of(kind, manifest), job) if found else None


def reads_the_same(old: Reading | None, new: Reading | None) -> bool:
    """A PodGroup's phase counts only when it is first seen."""
    if isinstance(old, PodGroup) and isinstance(new, PodGroup):
        return replace(old, phase=new.phase) == new
    return old == new


def _status_of(kind: Kind, manifest: Json) -> Json:
    status: Json = manifest.get("status") or _NOTHING
    if kind is POD and not manifest["spec"].get("nodeName"):
        return next((c for c in status.get("conditions") or () if c.get("type") == "PodScheduled"), _NOTHING)
    return status if kind in (POD_GROUP, QUEUE) else _NOTHING


def _placeholder(kind: Kind, manifest: Json, error: InputError, earlier: Reading | None) -> Reading | None:
    if kind not in (POD, POD_GROUP):
        return earlier
    spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
    try:
        bare = to_object(
            manifest
            | {"spec": {key: spec.get(key) for key in ("nodeName", "schedulerName", "queue")}}
            | {"status": {"phase": status.get("phase")} if kind is POD else {}}
        )
    except InputError:
        return earlier
    if isinstance(bare, Pod) and isinstance(earlier, Pod):
        bare = replace(bare, requests=earlier.requests)
    return replace(bare, unsupported=(str(error).partition(": ")[0],)) if isinstance(bare, Pod | PodGroup) else earlier
