"""One row of a listing."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from tephra_events.manifests.writers import to_manifest
from tephra_events.manifests.writers.values import Manifest, omit_empty
from tephra_events.model.describe import short_card
from tephra_events.model.objects import AnyObject, ClusterObject, PodGroup
from tephra_events.model.times import age
from tephra_replay.workloads import job_keys


class Item(NamedTuple):
    """One row of a listing, with its table cells, its JSON view and its manifest."""

    key: str
    """`namespace/name` for a job or a pod, `node/name` for a GPU, and `driver/pool/name` for a DRA device."""
    object: AnyObject | None
    """None for one that is only a name that others refer to."""
    view: Struct
    """For JSON."""
    cells: Mapping[str, str]
    """By heading, in order."""
    wide: Mapping[str, str]
    labels: Mapping[str, str] = {}
    queue: str | None = None
    workload: str | None = None
    """The `namespace/name` of a job's Volcano Job, Deployment or Job."""
    node: str = ""
    """That of a shared GPU, which has its node's object and labels, or of a DRA device, which has its slice."""
    name_heading: str = "NAME"

    @property
    def names(self) -> tuple[str, ...]:
        """All by which it may be asked for."""
        if self.node:
            return self.key, self.name, short_card(self.name), self.node
        keys = job_keys(self.key, self.workload) if self.workload or isinstance(self.object, PodGroup) else (self.key,)
        return tuple(dict.fromkeys(name for key in keys for name in (key, key.rpartition("/")[2])))

    @property
    def namespace(self) -> str:
        return "" if self.node else self.key.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def manifest(self) -> Manifest:
        if self.object is None:
            return {"metadata": omit_empty(name=self.name, namespace=self.namespace)}
        return to_manifest(self.object)


def age_of(found: ClusterObject | None, now_us: int) -> str:
    return age(found.created_us, now_us) if found and found.created_us is not None else ""
