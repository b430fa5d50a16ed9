"""The events of the decisions stream. Pods and jobs are named `namespace/name`."""

from collections.abc import Mapping

from msgspec import Struct

from tephra_events.model.devices import Devices
from tephra_events.model.objects import JobPhase
from tephra_events.model.reasons import NO_DETAILS, Details
from tephra_events.model.record import Amounts, Record


class NumberedDecision(Struct, frozen=True, kw_only=True, gc=False, tag=True, tag_field="type"):
    """The base of all decisions. Unlike changes they store every key, so that consumers need not know the defaults."""

    log_id: str
    session: int
    index: int
    time_us: int

    @property
    def id(self) -> tuple[str, int, int]:
        return self.log_id, self.session, self.index


class JobDecision(NumberedDecision, frozen=True, kw_only=True):
    """The base of the decisions about a job."""

    job: str
    job_uid: str
    queue: str


class PodDecision(JobDecision, frozen=True, kw_only=True):
    """The base of the decisions about one pod."""

    pod: str
    pod_uid: str
    node: str
    action: str


class Bind(PodDecision, frozen=True, kw_only=True):
    """Binds the pod to the node. If the pod was pipelined, that ends too."""

    devices: Devices = ()
    """The pod's shared GPUs, and the DRA devices of all its claims, including those that were already allocated."""
    numa: Devices = ()
    """The CPUs that the kubelet is expected to pin. They are not written to the cluster."""


class Grounds(Record, frozen=True, kw_only=True):
    """The numbers behind an eviction, as they were before it.

    A share is allocated ÷ deserved. The keys that start with `claimant` describe the preemptor.
    """

    priority: int | None = None
    claimant_priority: int | None = None
    share: float | None = None
    claimant_share: float | None = None
    allocated: Amounts = {}
    deserved: Amounts = {}
    pods_running: int | None = None
    pods_needed: int | None = None
    node_usage: Mapping[str, float] = {}
    """What the pod's node really uses, in percent."""


class Evict(PodDecision, frozen=True, kw_only=True):
    """Evicts the pod. `for_job` is the job that needs its capacity, and `rule` is the plugin that allowed it."""

    cause: str
    for_job: str | None
    for_job_uid: str | None
    rule: str
    whole_gang: bool
    grounds: Grounds
    message: str = ""
    destination: str = ""
    """If `defragment` moves the pod: the node on which capacity is set aside for its replacement."""


class ClaimBinding(Struct, frozen=True, kw_only=True, gc=False):
    """A PVC and the volume to bind it to. An empty `volume` means that one is provisioned for the pod's node."""

    claim: str
    volume: str


class Reserve(PodDecision, frozen=True, kw_only=True):
    """Pipelines the pod to the node: capacity there is set aside for the pod, at most until `until_us`."""

    until_us: int
    volumes: tuple[ClaimBinding, ...] = ()
    """The pod is bound only after these PVCs are bound."""
    devices: Devices = ()
    numa: Devices = ()


class Release(PodDecision, frozen=True, kw_only=True):
    """The pod is no longer pipelined to the node."""

    reason: str


class Staged(Record, frozen=True):
    """A bind or an eviction that was rolled back."""

    pod: str
    node: str


class Discard(JobDecision, frozen=True, kw_only=True):
    """An attempt to schedule a job was rolled back.

    It is logged again only when the job's reason for this action changes.
    """

    action: str
    reason: str
    message: str = ""
    details: Details = NO_DETAILS
    binds: tuple[Staged, ...] = ()
    evictions: tuple[Staged, ...] = ()


class JobStatus(JobDecision, frozen=True, kw_only=True):
    """A job's phase, reason or reserved capacity has changed. The reason is null if none of its pods waits."""

    phase: JobPhase
    reason: str | None
    message: str = ""
    details: Details = NO_DETAILS


class Skipped(Record, frozen=True):
    """A change that could not be applied."""

    id: str
    message: str


class SearchBackoff(Record, frozen=True, kw_only=True):
    """A costly search for this job has failed, and is not repeated before `until_us`."""

    job: str
    search: str
    """What was sought: `placement`, `victims`, `earmark` (capacity to reserve), `admission` by evicting, or `moves`."""
    until_us: int


class SessionClosed(NumberedDecision, frozen=True, kw_only=True):
    """Ends a session, which applied the changes after `changes_after`, up to and including `changes_through`."""

    epoch: int
    engine: int
    changes_after: str
    changes_through: str
    change_count: int
    skipped_count: int = 0
    skipped: tuple[Skipped, ...] = ()
    """The first of the skipped changes."""
    searches_deferred: int = 0
    """How many searches the session's budget left to the next session."""
    search_backoffs: tuple[SearchBackoff, ...] = ()
    release: str = ""
    """The build that made the session: its version and a digest of its code. Empty in logs from before this key."""
    plugins: tuple[str, ...] = ()
    """The plugins that the session ran with, in the order of their tiers. A Python plugin is `name==version`."""
    checksum: int = 0
    """A CRC-32 of the keys that `hash` does not cover. Zero in logs from before this key."""
    previous_hash: str
    hash: str


Decision = Bind | Evict | Reserve | Release | Discard | JobStatus | SessionClosed
