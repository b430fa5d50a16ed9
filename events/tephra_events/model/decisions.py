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
    job: str
    job_uid: str
    queue: str


class PodDecision(JobDecision, frozen=True, kw_only=True):
    pod: str
    pod_uid: str
    node: str
    action: str


class Bind(PodDecision, frozen=True, kw_only=True):
    """This pod goes to this node. It ends the pod's reservation, if it has one."""

    devices: Devices = ()
    """Its cards, and the DRA devices of all its claims, those that are allocated already included."""
    numa: Devices = ()
    """The CPUs that the kubelet is expected to pin. Nothing is written for them."""


class Grounds(Record, frozen=True, kw_only=True):
    """The numbers behind an eviction, as they stood before it. A share is allocated ÷ deserved."""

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
    """This pod must go. `rule` names the plugin that allowed it."""

    cause: str
    for_job: str | None
    for_job_uid: str | None
    rule: str
    whole_gang: bool
    grounds: Grounds
    message: str = ""
    destination: str = ""
    """If `defragment` moves the pod: the node on which capacity is held for the one that replaces it."""


class ClaimBinding(Struct, frozen=True, kw_only=True, gc=False):
    """Bind this claim to this volume, or with none named, provision one for the pod's node."""

    claim: str
    volume: str


class Reserve(PodDecision, frozen=True, kw_only=True):
    """Room on this node is held for this pod, at most until `until_us`."""

    until_us: int
    volumes: tuple[ClaimBinding, ...] = ()
    """The pod is bound only once these claims are."""
    devices: Devices = ()
    numa: Devices = ()


class Release(PodDecision, frozen=True, kw_only=True):
    """The room is no longer held."""

    reason: str


class Staged(Record, frozen=True):
    """A step that was rolled back."""

    pod: str
    node: str


class Discard(JobDecision, frozen=True, kw_only=True):
    """An attempt for a job was rolled back. It repeats only when the reason for that job and action changes."""

    action: str
    reason: str
    message: str = ""
    details: Details = NO_DETAILS
    binds: tuple[Staged, ...] = ()
    evictions: tuple[Staged, ...] = ()


class JobStatus(JobDecision, frozen=True, kw_only=True):
    """A job's phase or reason has changed, or the room that is kept for it. The reason is None if nothing waits."""

    phase: JobPhase
    reason: str | None
    message: str = ""
    details: Details = NO_DETAILS


class Skipped(Record, frozen=True):
    """A change that could not be folded."""

    id: str
    message: str


class SearchBackoff(Record, frozen=True, kw_only=True):
    """A costly search for this job has failed, and is not repeated before `until_us`."""

    job: str
    search: str
    """What it was for: `placement` on free nodes, `victims`, an `earmark`, `admission` by evicting, or `moves`."""
    until_us: int


class SessionClosed(NumberedDecision, frozen=True, kw_only=True):
    """Ends a session, which folded the changes after `changes_after` up to and including `changes_through`."""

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
    """It covers the keys that `hash` does not. Zero in logs from before this key."""
    previous_hash: str
    hash: str


Decision = Bind | Evict | Reserve | Release | Discard | JobStatus | SessionClosed
