"""The answer of `explain` for a pod or job."""

from typing import Literal

from msgspec import Struct

from tephra_events.model.checkpoint import Move
from tephra_replay.explain.afterwards import Event
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.fairness import Fairness
from tephra_replay.explain.lost_nodes import LostNode
from tephra_replay.explain.moves import Defragmenting
from tephra_replay.explain.outcomes import EvictionOutcome
from tephra_replay.explain.outlook import Outlook
from tephra_replay.explain.placement import Placement
from tephra_replay.explain.record import Refusal
from tephra_replay.explain.remedies import Remedy
from tephra_replay.explain.waiting import Situation, Why
from tephra_replay.other_plugins import OtherPlugin
from tephra_replay.releases import Maker
from tephra_replay.subjects import AboutJob
from tephra_replay.views import JobView, PodView


class Answer(Struct, kw_only=True):
    """What every answer of `explain` has."""

    kind: str
    name: str
    session: int
    time_us: int
    asked_us: int = 0
    """The moment in question, which is at or after that of the session."""
    verdict: list[str] = []
    """One or two texts: what happened and why, and what to do."""
    made_by: Maker | None = None
    recorded_only: bool = False
    """Whether the release or a plugin that made the session could not be asked, so the answer has only logged facts."""
    other_plugins: list[OtherPlugin] = []
    """The Python plugins that are missing here, or have another version than in the session."""
    afterwards: list[Event] = []

    @property
    def why_recorded_only(self) -> str:
        return str(self.other_plugins[0]) if self.other_plugins else f"{self.made_by} ran the session"


class Namesake(Struct):
    """One of the pods that have had the name in question."""

    uid: str
    node: str | None = None
    bound_us: int | None = None
    evicted_us: int | None = None
    exists: bool = False


class Explanation(Answer, kw_only=True):
    """The answer for a pod or job. If it had been deleted by then, `pod` and `job` are None."""

    pod: PodView | None = None
    job: JobView | None = None
    waiting: Why | None = None
    attempts: list[Why] = []
    """What each action ran into in that session."""
    situation: Situation | None = None
    remedies: list[Remedy] | None = None
    """None if none were looked for."""
    eviction: Eviction | None = None
    """The last one, which may be long past or of an earlier pod of that name. See `cause`."""
    placement: Placement | None = None
    refusals: list[Refusal] = []
    history: list[AboutJob] = []
    history_omitted: int = 0
    cause: Literal["eviction", "lost-node"] | None = None
    """The event from which the pod or job has not recovered yet."""
    waiting_since_us: int | None = None
    reason_recorded_us: int | None = None
    """Set if the numbers in `waiting` are the ones recorded at that time, and not those of the session."""
    outlook: Outlook | None = None
    lost_nodes: list[LostNode] = []
    deadline_us: int | None = None
    """When the rest of its gang is evicted, unless the gang is back at `minMember`."""
    deadline_after_us: int | None = None
    """How long the gang will have for that, if losing its pods on lost nodes puts it below `minMember`."""
    times_evicted: int = 0
    evictions: list[EvictionOutcome] = []
    """The latest of those evictions, for the whole job."""
    namesakes: list[Namesake] = []
    """Oldest first, if more than one pod has had the name."""
    fairness: Fairness | None = None
    protected_until_us: int | None = None
    """When its own minimum run time ends, if that is still to come."""
    defragmenting: Defragmenting | None = None
    held_destinations: list[Move] = []
    """The capacity that it may not use, because the replacements of moved pods will get it."""

    @property
    def advice_on_claims(self) -> str:
        return self.situation.claims.slip if self.situation and self.situation.claims else ""
