"""When nodes were cordoned, stopped being ready or were deleted."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from tephra_events.encoding.codec import Entry, readable_change
from tephra_events.model.changes import Delete, Put
from tephra_events.model.objects import Node
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.subjects import key_bytes

State = Literal["Ready", "Cordoned", "NotReady", "Deleted"]
DOWN: tuple[State, ...] = ("NotReady", "Deleted")
HAPPENED: dict[State, str] = {
    "Ready": "became ready",
    "Cordoned": "was cordoned",
    "NotReady": "went NotReady",
    "Deleted": "was deleted",
}
_NODE = Node.__name__.encode()


class Transition(Struct, frozen=True):
    """A node's change of state, and the session that applied it."""

    node: str
    before: State
    state: State
    session: int
    time_us: int


def state_of(node: Node | None) -> State:
    return "Deleted" if node is None else "NotReady" if not node.ready else "Cordoned" if node.cordoned else "Ready"


def reports_in(changes: Iterable[Entry], names: Collection[str]) -> Iterator[tuple[str, State, int]]:
    """What these changes say about those nodes, and when."""
    wanted = list(map(key_bytes, names))
    for entry in changes:
        if _NODE in entry.data and any(name in entry.data for name in wanted):
            match readable_change(entry):
                case Put(object=Node() as node) if node.name in names:
                    yield node.name, state_of(node), entry.time_us
                case Delete(kind="Node", key=name) if name in names:
                    yield name, "Deleted", entry.time_us


def transitions(seeker: HistorySeeker, names: Collection[str], last: int, since_us: int) -> Iterator[Transition]:
    """The latest first, from the session `last` back to the checkpoint before `since_us`."""
    for stretch in reversed(seeker.stretches(Span(seeker.starts[0].session + 1, last))):
        yield from reversed(list(_in_stretch(seeker, names, stretch)))
        if seeker.start_before(stretch.first).time_us < since_us:
            return


def _in_stretch(seeker: HistorySeeker, names: Collection[str], stretch: Span) -> Iterator[Transition]:
    span = seeker.narrowed(stretch, "node", names)
    sessions = enumerate(seeker.play(span, "searching for changes to nodes"), span.first)
    reports = [(number, report) for number, session in sessions for report in reports_in(session.changes, names)]
    stored = (one.object for one in seeker.checkpoint_before(stretch.first).objects) if reports else ()
    states = {node.name: state_of(node) for node in stored if isinstance(node, Node)}
    for number, (name, state, time_us) in reports:
        if state != (before := states.get(name, "Deleted")):
            yield Transition(name, before, state, number, time_us)
        states[name] = state
