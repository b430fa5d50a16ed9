"""Each source's position in its own sequence, and the sources for which scheduling is paused."""

from dataclasses import dataclass, field

from tephra_events.model.changes import SourcedChange
from tephra_events.model.checkpoint import SourcePosition

_BEFORE_ALL = SourcePosition(0, -1)


@dataclass
class Sync:
    """A source's open sync, and the objects that it has sent so far."""

    kinds: tuple[str, ...]
    answers_request: bool
    seen: set[tuple[str, str]] = field(default_factory=set)


@dataclass
class Hold:
    """Why scheduling is paused for a source: an open sync, an open batch, a lost watch, or a sync that it owes."""

    since_us: int
    last_heard_us: int
    sync: Sync | None = None
    batch: bool = False
    watch_lost: bool = False
    sync_requested: bool = False
    times_heard: int = 0
    """After an id in the future every change has the same time, so only this count shows that the source is alive."""

    def hear(self, time_us: int) -> None:
        self.last_heard_us, self.times_heard = time_us, self.times_heard + 1

    @property
    def open(self) -> bool:
        return bool(self.sync or self.batch or self.watch_lost or self.sync_requested)


class Sources:
    """Each producer's position in its own sequence, and the reasons for which it pauses scheduling."""

    def __init__(self) -> None:
        self.positions: dict[str, SourcePosition] = {}
        self.holds: dict[str, Hold] = {}

    def admit(self, change: SourcedChange) -> bool:
        """Whether the change counts. It does if it has no numbers, or if its source has not yet gone past them."""
        if change.epoch is None and change.seq is None:
            return True
        last = self.positions.get(change.source, _BEFORE_ALL)
        epoch = last.epoch if change.epoch is None else change.epoch
        last_seq = last.seq if epoch == last.epoch else -1
        if epoch < last.epoch or (change.seq is not None and change.seq <= last_seq):
            return False
        if epoch > last.epoch and (hold := self.holds.get(change.source)):
            hold.sync, hold.batch = None, False  # the source has restarted, and will never complete them
            self.drop_if_closed(change.source)
        self.positions[change.source] = SourcePosition(epoch, last_seq if change.seq is None else change.seq)
        return True

    def hold(self, source: str, time_us: int) -> Hold:
        return self.holds.setdefault(source, Hold(time_us, time_us))

    def request_sync(self, asked: tuple[str, ...], time_us: int) -> None:
        """Make each source owe a sync. One that is under way does not count, since its start may have been lost."""
        for source in asked:
            hold = self.hold(source, time_us)
            hold.sync_requested = True
            hold.hear(time_us)
            hold.batch = False  # its end may be among what was lost
            if hold.sync:
                hold.sync.answers_request = False

    def drop_if_closed(self, source: str) -> None:
        if not self.holds[source].open:
            del self.holds[source]
