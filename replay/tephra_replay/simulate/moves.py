"""Following each pod that `defragment` moves, until its replacement is bound."""

from tephra_events.model.decisions import Bind, Evict
from tephra_replay.simulate.jobs import Replica


class MoveTracker:
    """The moves of a run."""

    def __init__(self) -> None:
        self.count = 0
        self.gaps_us: list[int] = []
        """For each moved pod that came back, from its eviction until its replacement's bind."""
        self._under_way: dict[Replica, int] = {}

    def note_eviction(self, replica: Replica, evict: Evict) -> None:
        if evict.destination:
            self.count += 1
            self._under_way[replica] = evict.time_us

    def note_bind(self, replica: Replica, bind: Bind) -> None:
        if (evicted_us := self._under_way.pop(replica, None)) is not None:
            self.gaps_us.append(bind.time_us - evicted_us)
