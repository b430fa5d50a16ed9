"""What every request must pass, and what every response carries."""

import ipaddress
from collections.abc import Collection
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from tephra_events.errors import TephraError
from tephra_replay.console.errors import RefusedError
from tephra_replay.console.viewer import Viewer
from tephra_replay.console.worker import Reply, failure

PROBES = ("/healthz", "/readyz")
# Plotly adds an empty style element and fills it through the CSSOM. The hash is that of no text.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Server": "tephra",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def response_of(reply: Reply) -> web.Response:
    headers = {"Cache-Control": "no-store"}
    headers |= {"WWW-Authenticate": "Bearer"} if reply.status == HTTPStatus.UNAUTHORIZED else {}
    return web.Response(status=reply.status, body=reply.body, content_type=reply.content_type, headers=headers)


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def guard(hosts: Collection[str]) -> Middleware:
    """The middleware that checks a request's host and origin, and turns an error into a response."""

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in PROBES:
                _check_host(request, hosts)
                _check_site(request)
            return await handler(request)
        except web.HTTPClientError as error:
            refusal: TephraError = RefusedError(error.text or error.reason, error.status)
        except TephraError as error:
            refusal = error
        return response_of(failure(refusal, Viewer("")))

    return guarded


def _check_host(request: web.Request, hosts: Collection[str]) -> None:
    """Another site could otherwise point its own name at this address, and read the console as its own."""
    try:
        host = URL.build(scheme="http", authority=request.headers.get("Host", "")).host or ""
    except ValueError:
        host = ""
    own_address = (request.get_extra_info("sockname") or ("",))[0]
    if not (host and (is_loopback(host) or host == own_address or host in hosts)):
        advice = "start it with --allow-host NAME for each host name that it is reached by"
        raise RefusedError(f"the console does not answer to that Host header; {advice}", HTTPStatus.MISDIRECTED_REQUEST)


def _check_site(request: web.Request) -> None:
    """Another site may link to a page, but not have a visitor's browser ask questions."""
    if request.path.startswith("/api/") and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise RefusedError("the API does not accept cross-site requests")
