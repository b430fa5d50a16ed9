"""The console's routes: its pages, its probes, and version 1 of its JSON API."""

from collections.abc import Collection
from functools import partial
from http import HTTPStatus

import msgspec
from aiohttp import web

from tephra_events.errors import InputError
from tephra_replay.console import views
from tephra_replay.console.access import Access
from tephra_replay.console.assets import read_assets
from tephra_replay.console.errors import RefusedError
from tephra_replay.console.follower import Follower
from tephra_replay.console.guards import add_headers, guard, response_of
from tephra_replay.console.health import Health
from tephra_replay.console.questions import Questions
from tephra_replay.console.source import Source
from tephra_replay.console.viewer import Viewer
from tephra_replay.console.views.base import View
from tephra_replay.console.worker import JSON, Reply

API = "/api/v1"
PAGES = ("", "queues", "queue", "jobs", "job", "nodes", "node", "evictions", "usage", "what-if")
MOST_BODY_BYTES = 2**20


class Sessions(msgspec.Struct, frozen=True):
    """The first and last session that the console can show."""

    first: int
    first_us: int
    last: int
    last_us: int


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """The console's status. It is cheap, so a client may poll it and refresh when `sessions.last` changes."""

    name: str
    live: bool
    sessions: Sessions | None
    indexing: bool
    problem: str | None
    notes: list[str]
    health: Health | None
    authentication: str
    user: str
    namespaces: list[str] | None
    queues: list[str]
    """New queues are only appended, so a queue's position can determine its color."""


def application(
    source: Source, follower: Follower, access: Access, hosts: Collection[str], time_limit_s: float
) -> web.Application:
    app = web.Application(middlewares=[guard(hosts)], client_max_size=MOST_BODY_BYTES)
    app.on_response_prepare.append(add_headers)
    api, assets = _Api(source, follower, access, time_limit_s), read_assets()
    app.add_routes(
        [
            *(web.get(f"/{page}", assets["console.html"].serve) for page in PAGES),
            *(web.get(f"/static/{name}", asset.serve) for name, asset in assets.items()),
            web.get("/healthz", api.alive),
            web.get("/readyz", api.ready),
            web.get(f"{API}/status", api.status),
            web.get(f"{API}/moment", api.moment),
            *(web.get(f"{API}/{name}", partial(api.view, view)) for name, view in views.GET.items()),
            *(web.post(f"{API}/{name}", partial(api.view, view)) for name, view in views.POST.items()),
        ]
    )
    return app


class _Api:
    def __init__(self, source: Source, follower: Follower, access: Access, time_limit_s: float) -> None:
        self._source, self._follower, self._access = source, follower, access
        self._questions = Questions(follower, time_limit_s)

    async def alive(self, _request: web.Request) -> web.Response:
        return web.Response(text="OK\n")

    async def ready(self, _request: web.Request) -> web.Response:
        """The console stays ready while Redis is unreachable, since it then says so and shows what it has."""
        status = HTTPStatus.OK if self._follower.has_tried.is_set() else HTTPStatus.SERVICE_UNAVAILABLE
        return web.Response(status=status, text=f"{status.phrase}\n")

    async def status(self, request: web.Request) -> web.Response:
        viewer, follower = await self._viewer(request), self._follower
        extent = follower.extent
        status = Status(
            name=self._source.name,
            live=self._source.redis is not None,
            sessions=extent and Sessions(extent.first_session, extent.first_us, extent.last_session, extent.last_us),
            indexing=follower.is_indexing,
            problem=follower.problem,
            notes=extent.notes if extent else [],
            health=follower.health,
            authentication=self._access.mode,
            user=viewer.name,
            namespaces=None if viewer.namespaces is None else sorted(viewer.namespaces),
            queues=extent.queues if extent else [],
        )
        return _json(viewer.redacted(msgspec.to_builtins(status)))

    async def moment(self, request: web.Request) -> web.Response:
        viewer = await self._viewer(request)
        if not (at := request.query.get("at")):
            raise InputError("the parameter `at` is required")
        found = await self._questions.locate(at, viewer)
        return _json(msgspec.structs.asdict(found.data) | {"notes": found.notes})

    async def view(self, kind: type[View], request: web.Request) -> web.Response:
        viewer, query = await self._viewer(request), {name: value for name, value in request.query.items() if value}
        at = query.pop("at", "")
        try:
            given = query | await _body(request) if request.method == "POST" else query
            view = msgspec.convert(given, kind, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"the parameters are not valid: {error}") from None
        return response_of(await self._questions.ask(view, viewer, at))

    async def _viewer(self, request: web.Request) -> Viewer:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        extent, token = self._follower.extent, token.strip() if scheme.lower() == "bearer" else ""
        return await self._access.viewer(token, request.remote or "", extent.namespaces if extent else ())


async def _body(request: web.Request) -> dict[str, str]:
    if request.content_type != JSON:
        raise RefusedError(f"the body must be {JSON}", HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
    return msgspec.json.decode(await request.read(), type=dict[str, str])


def _json(value: object) -> web.Response:
    return response_of(Reply(HTTPStatus.OK, JSON, msgspec.json.encode(value)))
