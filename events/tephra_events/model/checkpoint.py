"""The state between two sessions, in terms of logged facts."""

from collections.abc import Mapping
from typing import Any

from tephra_events.model.decisions import Bind, Evict, Reserve, SearchBackoff
from tephra_events.model.objects import AnyObject, JobPhase
from tephra_events.model.record import Amounts, Record

START_ID = "0-0"


class Position(Record, frozen=True, kw_only=True):
    """The last closed session. The defaults stand for an empty log."""

    log_id: str = ""
    session: int = 0
    hash: str = ""
    time_us: int = 0
    last_change: str = START_ID
    change_total: int = 0
    progressed: bool = False


class Stored(Record, frozen=True):
    object: AnyObject
    source: str


class SourcePosition(Record, frozen=True):
    epoch: int
    seq: int


class Backoff(Record, frozen=True, kw_only=True):
    """A pod is neither bound nor evicted before `until_us`."""

    refusals: int
    until_us: int


class Keep(Record, frozen=True, kw_only=True):
    """Room that is kept for a job as it comes free: a node for each pod."""

    kept: Mapping[str, str]
    until_us: int
    expected_start_us: int | None = None


class ProvisioningFailure(Record, frozen=True, kw_only=True):
    """The nodes for which a claim's provisioner has given up. They are avoided at least until `until_us`."""

    nodes: tuple[str, ...]
    until_us: int


class Restart(Record, frozen=True, kw_only=True):
    """A job whose evicted pods are expected back. Its PodGroup may be gone meanwhile."""

    queue: str
    request: Amounts
    """What its pods requested, the evicted ones included."""
    until_us: int | None = None
    """None while an evicted pod is still terminating."""
    group_uid: str = ""
    """For a job that restarts whole, the PodGroup that it had. Its pods are not back for good until it has another."""


class Move(Record, frozen=True, kw_only=True):
    """Capacity that is held on a node for the pod that replaces a moved one."""

    pod: str
    pod_uid: str
    job: str
    workload: str
    """Its controller as `namespace/Kind/name`, or else its job. The replacement may be in a job of another name."""
    queue: str
    node: str
    request: Amounts
    exclusive: bool = False
    """Whether the node is closed to other pods, since they could take a device or a port that it needs."""
    until_us: int


class PastUse(Record, frozen=True, kw_only=True):
    """The decayed use of one resource by a namespace in a queue or, with no namespace, by a whole queue."""

    queue: str
    namespace: str = ""
    seconds: float = 0.0
    """Amount times seconds, as of `at_us`."""
    at_us: int
    allocated: int = 0
    """Since then."""


class JobMemory(Record, frozen=True, kw_only=True):
    """What the log has said about a job."""

    phase: JobPhase = "Pending"
    reason: str | None = None
    discards: Mapping[str, str] = {}
    """The last Discard's reason, by action."""
    refused: bool = False
    left_nodes: tuple[str, ...] = ()
    left_us: int | None = None
    short_since_us: int | None = None
    has_claimed: bool = False
    claims_lost: int = 0
    blocked_since_us: int | None = None
    keep: Keep | None = None
    stalled_nodes: tuple[str, ...] = ()
    admitted_us: int | None = None
    """Since when a job with minResources has been Inqueue."""


class Checkpoint(Record, frozen=True, kw_only=True):
    """`Checkpoint()` is the state before the first change."""

    position: Position = Position()
    config: Mapping[str, Any] | None = None
    configured_us: int = 0
    objects: tuple[Stored, ...] = ()
    sources: Mapping[str, SourcePosition] = {}
    unsettled: tuple[Bind | Evict | Reserve, ...] = ()
    lapsed: tuple[Reserve, ...] = ()
    """Reservations whose pod has gone, and whose Release is still to be written."""
    backoffs: Mapping[str, Backoff] = {}
    jobs: Mapping[str, JobMemory] = {}
    eviction_times_us: tuple[int, ...] = ()
    """Evictions in the last minute."""
    shuffled_us: Mapping[str, int] = {}
    """When each plugin last had a pod evicted by shuffle."""
    restarts: Mapping[str, Restart] = {}
    absent_jobs: Mapping[str, JobMemory] = {}
    """What is remembered of those restarting jobs that have neither a PodGroup nor a pod just now."""
    searches_deferred: int = 0
    search_backoffs: tuple[SearchBackoff, ...] = ()
    """Those after which nothing has changed."""
    search_retries: tuple[SearchBackoff, ...] = ()
    """Those after which something has, so that a session is due when they end."""
    provisioning_failures: Mapping[str, ProvisioningFailure] = {}
    """By claim."""
    moves: tuple[Move, ...] = ()
    moved_us: Mapping[str, int] = {}
    """When `defragment` last moved a pod of each workload."""
    past_use: tuple[PastUse, ...] = ()
    queue_use: Mapping[str, float] = {}
    """By queue, as it stood at `queue_use_us`. Shares are shifted by this."""
    queue_use_us: int = 0
