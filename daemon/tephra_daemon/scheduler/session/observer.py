"""How a caller looks inside a session. Neither an observer nor an option changes a Bind, Evict or Reserve."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from tephra_daemon.cache.model import Job, SubJob
from tephra_daemon.scheduler.topology.domains import Region
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_events.model.decisions import Decision


class Observer(Protocol):
    """A listener that is told of each move, victim search and attempt. A step is an index in the undo log."""

    def task_moving(self, step: int, regions: Mapping[SubJob, Region]) -> None:
        """A task is about to move, within these network domains. A step that is rolled back is used again."""

    def victims_sought(self, victim_filter: VictimFilter) -> None:
        """The attempt that is under way looks for victims."""

    def session_restarted(self) -> None:
        """All that it has been told is undone, because a placement would have been regretted."""

    def attempt_ended(self, job: Job, action: str, steps: range, decisions: list[Decision]) -> None:
        """An attempt has committed these steps, or none, and has made these decisions."""


class SessionOptions(NamedTuple):
    """What a session reports. The log gives a reason's numbers only when it changes, and these ask for them afresh."""

    observer: Observer | None = None
    repeat_reasons: Collection[Job] = ()
    """Jobs that get a JobStatus if they wait, even for the same reason as before."""
    repeat_discards: Collection[Job] = ()
    """Jobs that get a Discard for each action that fails, even for the same reason as before."""


DEFAULT_OPTIONS = SessionOptions()
