"""Why a job waits, an attempt failed or a pod is no longer pipelined: a code, and the numbers behind it."""

from collections.abc import Mapping
from enum import StrEnum

from tephra_events.model.record import Amounts, Record


class Reason(StrEnum):
    """The codes that this release writes. Events store them as plain text, because later releases add more."""

    GROUP_MISSING = "GroupMissing"
    QUEUE_MISSING = "QueueMissing"
    QUEUE_CLOSED = "QueueClosed"
    QUEUE_NOT_LEAF = "QueueNotLeaf"
    QUEUE_ORPHANED = "QueueOrphaned"
    QUEUE_CYCLE = "QueueCycle"
    QUEUED_BEHIND = "QueuedBehind"
    UNKNOWN_TIER = "UnknownTier"
    NOT_ENOUGH_PODS = "NotEnoughPods"
    GATED = "SchedulingGated"
    UNSUPPORTED = "Unsupported"
    VOLUME_UNREADY = "VolumeUnready"
    VOLUME_BINDING = "VolumeBinding"
    CLAIM_UNREADY = "ResourceClaimUnready"
    BACKOFF = "Backoff"
    PAUSED = "Paused"
    NOT_TRIED = "NotTried"

    QUEUE_CAPABILITY = "QueueCapability"
    QUEUE_SHARE = "QueueShare"
    QUEUE_DESERVED = "QueueDeserved"
    QUEUE_OVERUSED = "QueueOverused"
    OVERCOMMITTED = "Overcommitted"
    RESOURCE_QUOTA = "ResourceQuota"
    FAIR_SHARE = "FairShare"
    PLUGIN_REFUSED = "PluginRefused"
    PLUGIN_FAILED = "PluginFailed"

    NO_NODE_FITS = "NoNodeFits"
    NEVER_FITS = "NeverFits"
    RESERVED = "Reserved"
    ROOM_KEPT = "RoomKept"

    PREEMPTION_NEVER = "PreemptionNever"
    NO_VICTIMS = "NoVictims"
    NOT_ENOUGH_VICTIMS = "NotEnoughVictims"
    SEARCH_BUDGET_SPENT = "SearchBudgetSpent"
    SEARCH_DEFERRED = "SearchDeferred"
    CIRCLING = "Circling"
    WOULD_BE_RECLAIMED = "WouldBeReclaimed"
    NO_MOVES = "NoMoves"
    EVICTION_LIMIT = "EvictionLimit"

    LAW_BROKEN = "LawBroken"
    INTERNAL_ERROR = "InternalError"

    POD_GONE = "PodGone"
    EXPIRED = "Expired"
    OUTRANKED = "Outranked"
    ROOM_LOST = "RoomLost"
    MOVED = "Moved"


class Details(Record, frozen=True, kw_only=True):
    """The numbers behind a reason. Only those that apply are set."""

    subject: str = ""
    """What the reason is about: a pod, queue, role, gate or field."""
    needed: Amounts = {}
    free: Amounts = {}
    """For nodes, the most that any one eligible node has free of each resource. For a limit, what is left of it."""
    limit: Amounts = {}
    used: Amounts = {}
    pods_needed: int | None = None
    pods_found: int | None = None
    nodes: int | None = None
    rejected: Mapping[str, int] = {}
    """Nodes, by the first rule that each failed."""
    protected: Mapping[str, int] = {}
    """Pods that could not be evicted, by what protects them."""
    set_aside: str = ""
    """Why free capacity may not be used: `guarantee`, or `restart` or `admission` for pods that are yet to be made."""
    until_us: int | None = None
    kept: Mapping[str, str] = {}
    """The node on which capacity is reserved for each pod."""
    expected_start_us: int | None = None
    not_kept: str = ""
    """Why no capacity is reserved for a job that has waited long enough."""
    kept_for: str = ""
    """The job whose reserved capacity is in the way."""
    longest_run_us: int | None = None
    """The longest run time with which that capacity could be borrowed."""
    sub_group: str = ""
    tier: int | None = None
    """The highest tier that the job, or the sub-group, may span."""
    domain: str = ""
    """The HyperNode in which the job comes closest to fitting. The other numbers are then about that HyperNode."""
    lacking: Amounts = {}
    """How much more would have to be free on its nodes."""
    placed_on: tuple[str, ...] = ()
    """The first few nodes on which it has pods already, which decide its domain."""
    left_out: Mapping[str, str] = {}
    """What is wrong with each of the first few HyperNodes that it might have used."""
    card_free: Amounts = {}
    """The most that any one eligible shared GPU has free, if GPUs alone keep the pod off some node."""
    devices: Mapping[str, int] = {}
    """The DRA devices of the eligible nodes, counted by the first test that each failed for `request`."""
    request: str = ""
    """The request that those numbers are about, as `claim/request`."""
    protected_until_us: int | None = None
    """When enough of the `protected` pods will have had their minimum run time for the job to evict them."""


NO_DETAILS = Details()
