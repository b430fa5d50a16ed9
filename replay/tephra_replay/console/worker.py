"""A worker's process: it holds a replica, and forks for each request.

The server sends one byte and a new socket for each request. Messages are pickled, as both ends are our own processes.
"""

import gc
import os
import pickle
import resource
import signal
import socket
import threading
import traceback
import warnings
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple, NoReturn

import msgspec

from tephra_events.errors import TephraError
from tephra_replay.console.errors import RefusedError, status_of
from tephra_replay.console.replica import Extent, Replica, Start
from tephra_replay.console.source import Source
from tephra_replay.console.viewer import Viewer
from tephra_replay.console.views.base import Scope, View, When

FOLLOW, MENTIONS, ASK = b"f", b"m", b"a"
JSON, CSV = "application/json", "text/csv"
MOST_ANSWER_BYTES = 32 * 2**20
MOST_EXTRA_BYTES = 4 * 2**30
"""The memory that a request may take, beyond the worker's."""
_HEAVY_NICENESS = 10


class Request(NamedTuple):
    """A view to answer. `now_us` is Redis's clock, if the history is live."""

    view: View
    viewer: Viewer
    when: When | None
    now_us: int | None
    time_limit_s: float


class Reply(NamedTuple):
    """An HTTP response."""

    status: int
    content_type: str
    body: bytes


def failure(error: TephraError, viewer: Viewer) -> Reply:
    return Reply(status_of(error), JSON, msgspec.json.encode({"error": viewer.redacted(str(error))}))


def serve(control: socket.socket, source: Source, start: Start) -> None:
    """Answer requests until the server closes the socket."""
    os.setpgid(0, 0)  # Ctrl-C is for the server, which ends its workers
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for a fork
    gc.set_threshold(200_000, 20, 50)
    state: Replica | TephraError
    try:
        state = Replica(source, start)
    except TephraError as error:
        state = error
    while descriptors := (received := socket.recv_fds(control, 1, 1))[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            if isinstance(state, TephraError):
                _send(channel, state)
            elif received[0] != ASK:
                _send(channel, _followed(state) if received[0] == FOLLOW else state.mentions)
            elif not _fork():
                control.close()
                _answer_and_exit(channel, state)
    os._exit(0)  # freeing the state object by object would take seconds


def _followed(replica: Replica) -> Extent | TephraError:
    try:
        return replica.follow()
    except TephraError as error:
        return error


def _fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # numpy's threads hold no lock
        return os.fork()


def _answer_and_exit(channel: socket.socket, replica: Replica) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.freeze()  # a collection would touch, and so copy, every page
        with channel.makefile("rb") as incoming:
            request: Request = pickle.load(incoming)
        threading.Thread(target=_end_when_closed, args=[channel], daemon=True).start()
        if request.view.is_heavy:
            os.nice(_HEAVY_NICENESS)
        _limit_memory()
        _send(channel, reply_to(request, replica))
    except EOFError:
        pass  # the request was called off before it was sent
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _end_when_closed(channel: socket.socket) -> None:
    """The server hangs up when the time is over or the user has left. The request's own forks end with it."""
    with suppress(OSError):
        channel.recv(1)
    os.killpg(0, signal.SIGKILL)


def _limit_memory() -> None:
    """Linux gives the resident size in KiB. Where it is in bytes, the limit is too high to matter."""
    most = 2 * 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + MOST_EXTRA_BYTES
    with suppress(ValueError, OSError):  # there is a lower one already
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def reply_to(request: Request, replica: Replica) -> Reply:
    """Answer a request. This changes the replica, so call it only in a fork."""
    viewer, scope = request.viewer, Scope(replica, request.viewer, request.when, request.now_us, request.time_limit_s)
    try:
        data = request.view.answer(scope)
        if isinstance(data, bytes):
            return _within_limit(Reply(HTTPStatus.OK, CSV, data))
        answer = {"when": scope.when, "notes": list(dict.fromkeys(scope.seeker.notes)), "data": data}
        shown = answer if viewer.namespaces is None else viewer.redacted(msgspec.to_builtins(answer))
        return _within_limit(Reply(HTTPStatus.OK, JSON, msgspec.json.encode(shown)))
    except MemoryError:
        return failure(RefusedError("this request needs too much memory", HTTPStatus.UNPROCESSABLE_ENTITY), viewer)
    except TephraError as error:
        return failure(error, viewer)


def _within_limit(reply: Reply) -> Reply:
    if len(reply.body) > MOST_ANSWER_BYTES:
        limit = f"the answer is over the limit of {MOST_ANSWER_BYTES // 2**20} MiB; the command line has no limit"
        raise RefusedError(limit, HTTPStatus.UNPROCESSABLE_ENTITY)
    return reply


def _send(channel: socket.socket, value: object) -> None:
    with suppress(OSError):  # nobody waits for it any more
        channel.sendall(pickle.dumps(value))
        channel.shutdown(socket.SHUT_WR)
