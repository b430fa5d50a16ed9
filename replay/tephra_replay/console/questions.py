"""Taking a request to the worker that can answer it soonest, within the limits."""

from http import HTTPStatus

import msgspec

from tephra_replay.console.errors import RefusedError
from tephra_replay.console.follower import Follower
from tephra_replay.console.limits import Limit
from tephra_replay.console.viewer import Viewer
from tephra_replay.console.views.base import Locate, View, When
from tephra_replay.console.worker import Reply, Request

_MOST_MOMENTS = 1000


class Located(msgspec.Struct):
    """A moment, with a note if it is not quite the one that was asked for."""

    data: When
    notes: list[str]


class Questions:
    """The router that sends each view to the worker for its moment."""

    def __init__(self, follower: Follower, time_limit_s: float) -> None:
        self._follower, self._time_limit_s = follower, time_limit_s
        self._quick, self._heavy = Limit(6, 3, time_limit_s), Limit(3, 2, time_limit_s)
        self._loading = Limit(2, 1, time_limit_s)
        self._moments: dict[tuple[int, str], When] = {}

    async def ask(self, view: View, viewer: Viewer, at: str) -> Reply:
        """Answer a view for the moment `at`, or for the present if `at` is empty."""
        when = (await self.locate(at, viewer)).data if at else None
        health, extent = self._follower.health, self._follower.extent
        request = Request(view, viewer, when, health.now_us if health else None, self._time_limit_s)
        limit = self._heavy if view.is_heavy else self._quick
        if when is None or view.reads_index or (extent and when.session == extent.last_session):
            async with limit.slot(viewer.name):
                return await self._follower.worker.ask(request)
        past = self._follower.past
        if not past.has_loaded(when.session):
            async with self._loading.slot(viewer.name), past.at(when.session, self._follower.worker):
                pass
        async with limit.slot(viewer.name), past.at(when.session, self._follower.worker) as worker:
            return await worker.ask(request)

    async def locate(self, at: str, viewer: Viewer) -> Located:
        generation = self._follower.log_generation
        if when := self._moments.get((generation, at)):
            return Located(when, [])
        reply = await self.ask(Locate(at=at), Viewer(viewer.name), "")
        if reply.status != HTTPStatus.OK:
            raise RefusedError(msgspec.json.decode(reply.body)["error"], reply.status)
        found = msgspec.json.decode(reply.body, type=Located)
        if len(self._moments) >= _MOST_MOMENTS:
            self._moments.clear()
        self._moments[generation, found.data.at or ""] = found.data
        return found
