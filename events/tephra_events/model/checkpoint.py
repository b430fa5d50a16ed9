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
    """An object, and the source that last put it."""

    object: AnyObject
    source: str


class SourcePosition(Record, frozen=True):
    """The epoch and sequence number of the last change that was accepted from a source."""

    epoch: int
    seq: int


class Backoff(Record, frozen=True, kw_only=True):
    """The backoff of a pod after a refusal. The pod is neither bound nor evicted before `until_us`."""

    refusals: int
    until_us: int


class Keep(Record, frozen=True, kw_only=True):
    """Capacity that is reserved for a job as it becomes free. `kept` gives the node for each pod."""

    kept: Mapping[str, str]
    until_us: int
    expected_start_us: int | None = None


class ProvisioningFailure(Record, frozen=True, kw_only=True):
    """The nodes on which a PVC's volume could not be provisioned. They are avoided at least until `until_us`."""

    nodes: tuple[str, ...]
    until_us: int


class Restart(Record, frozen=True, kw_only=True):
    """A job whose evicted pods are expected to be created again. Its PodGroup may be absent in the meantime."""

    queue: str
    request: Amounts
    """What its pods requested, the evicted ones included."""
    until_us: int | None = None
    """None while an evicted pod is still terminating."""
    group_uid: str = ""
    """For a job that restarts as a whole, the UID of its old PodGroup. The restart ends only once it has a new one."""


class Move(Record, frozen=True, kw_only=True):
    """Capacity that is set aside on a node for the replacement of a pod that `defragment` has moved."""

    pod: str
    pod_uid: str
    job: str
    workload: str
    """The pod's controller as `namespace/Kind/name`, or else its job. The replacement may belong to another job."""
    queue: str
    node: str
    request: Amounts
    exclusive: bool = False
    """Whether the node is closed to other pods, which could take a device or a port that the replacement needs."""
    until_us: int


class PastUse(Record, frozen=True, kw_only=True):
    """The decayed use of one resource by a namespace in a queue or, with no namespace, by a whole queue."""

    queue: str
    namespace: str = ""
    seconds: float = 0.0
    """Amount times seconds, as of `at_us`."""
    at_us: int
    allocated: int = 0
    """The amount that has been allocated since `at_us`."""


class JobMemory(Record, frozen=True, kw_only=True):
    """What the scheduler remembers about a job from one session to the next."""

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
    """When a job with minResources became Inqueue."""


class Checkpoint(Record, frozen=True, kw_only=True):
    """The scheduler's state between two sessions. A checkpoint with no keys is the state before the first change."""

    position: Position = Position()
    config: Mapping[str, Any] | None = None
    configured_us: int = 0
    objects: tuple[Stored, ...] = ()
    sources: Mapping[str, SourcePosition] = {}
    unsettled: tuple[Bind | Evict | Reserve, ...] = ()
    lapsed: tuple[Reserve, ...] = ()
    """The Reserve decisions whose pod has gone, and whose Release is still to be written."""
    backoffs: Mapping[str, Backoff] = {}
    jobs: Mapping[str, JobMemory] = {}
    eviction_times_us: tuple[int, ...] = ()
    """Evictions in the last minute."""
    shuffled_us: Mapping[str, int] = {}
    """When each plugin last had a pod evicted by shuffle."""
    restarts: Mapping[str, Restart] = {}
    absent_jobs: Mapping[str, JobMemory] = {}
    """The same as `jobs`, for restarting jobs that have neither a PodGroup nor a pod at the moment."""
    searches_deferred: int = 0
    search_backoffs: tuple[SearchBackoff, ...] = ()
    """The backoffs of failed searches, if nothing has changed since the search."""
    search_retries: tuple[SearchBackoff, ...] = ()
    """The backoffs of failed searches, if something has changed. A session is due when one of them ends."""
    provisioning_failures: Mapping[str, ProvisioningFailure] = {}
    """By the `namespace/name` of the PersistentVolumeClaim."""
    moves: tuple[Move, ...] = ()
    moved_us: Mapping[str, int] = {}
    """When `defragment` last moved a pod of each workload."""
    past_use: tuple[PastUse, ...] = ()
    queue_use: Mapping[str, float] = {}
    """Each queue's past use as of `queue_use_us`, by which its share is shifted."""
    queue_use_us: int = 0
