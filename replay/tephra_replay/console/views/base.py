"""What every view has, and what it is given to answer with."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Generic, TypeVar

from msgspec import Meta, Struct

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.errors import InputError
from tephra_events.model.times import exact_time
from tephra_replay.console.index import Index
from tephra_replay.console.replica import Replica
from tephra_replay.console.viewer import Viewer
from tephra_replay.formatting import main_resource
from tephra_replay.points import HistoryPoint
from tephra_replay.seeker import Moment, Span

_Row = TypeVar("_Row")
Offset = Annotated[int, Meta(ge=0)]
PageSize = Annotated[int, Meta(ge=1, le=500)]


class When(Struct, frozen=True):
    """The moment that an answer is about. `at` is its permanent name, and is None for the present."""

    at: str | None
    session: int
    session_us: int
    time_us: int
    """At or after the session's time."""


class Page(Struct, Generic[_Row], frozen=True):
    """Some rows of a list."""

    total: int
    rows: Sequence[_Row]


class Scope:
    """The history, the moment and the user that a view answers for. With no `when`, the moment is the present."""

    def __init__(
        self, replica: Replica, viewer: Viewer, when: When | None, now_us: int | None, time_limit_s: float
    ) -> None:
        self.viewer, self.seeker, self._replica = viewer, replica.seeker(now_us), replica
        self.time_limit_s = time_limit_s
        closed = replica.session.closed
        self.when = when or When(None, closed.session, closed.time_us, max(closed.time_us, now_us or 0))

    @cached_property
    def engine(self) -> Engine:
        return self.seeker.engine_after(self.when.session)

    @property
    def index(self) -> Index:
        self._replica.close_session()
        assert self._replica.index  # such views go to the worker that has one
        return self._replica.index

    @property
    def latest(self) -> Engine:
        """The state at the end of the index."""
        return self._replica.close_session()

    @property
    def moment(self) -> Moment:
        return Moment(self.when.session, self.when.time_us if self.when.at else 0)

    def since(self, text: str) -> HistoryPoint:
        """The start of a period. A relative time counts back from the chosen moment."""
        return HistoryPoint.parse(text, "since").counted_from(self.when.time_us)

    def span(self, since: str) -> Span:
        """The sessions from `since` to the chosen moment. The span always includes the chosen session."""
        point, last = self.since(since), self.when.session
        is_later = (point.time_us or 0) > self.when.session_us or (point.session or 0) > last
        return Span(last if is_later else self.seeker.first(point), last)


class View(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A request to the API. Its fields are the request's parameters."""

    is_heavy: ClassVar[bool] = False
    """Whether it reads the history or runs sessions."""
    reads_index: ClassVar[bool] = False
    """Whether it needs the index. If so, the worker at the end of the log answers it for any moment."""

    def answer(self, scope: Scope) -> object:
        raise NotImplementedError


class Locate(View, frozen=True):
    """The moment that a user's text names."""

    reads_index = True
    at: str

    def answer(self, scope: Scope) -> When:
        seeker = scope.seeker
        point = seeker.absolute(HistoryPoint.parse(self.at, "at"))
        number, asked_us = seeker.moment(point)
        session_us = seeker.closed(number).time_us
        if point.time_us is None:
            return When(str(number), number, session_us, session_us)
        time_us = max(asked_us, session_us)
        return When(exact_time(time_us), number, session_us, time_us)


def page_of(rows: Sequence[_Row], offset: int, limit: int) -> Page[_Row]:
    return Page(len(rows), rows[offset : offset + limit])


def resources_of(engine: Engine) -> list[str]:
    """The resources that the nodes offer. The GPU resource that the most nodes have comes first."""
    nodes = without_pods(Counter(name for node in engine.cluster.nodes.values() for name in node.allocatable))
    gpus = {name: count for name, count in nodes.items() if "gpu" in name}
    first = main_resource({name: count for name, count in gpus.items() if count == max(gpus.values())} or nodes)
    return [first, *sorted(nodes.keys() - {first})]


def chosen(resource: str, resources: Sequence[str]) -> str:
    if resource and resource not in resources:
        raise InputError(f"resource: no node offers {resource!r} at this moment; choose from {', '.join(resources)}")
    return resource or resources[0]
