"""Changes that never happened, and the sessions that would follow them. Use these only on a fork of the state."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tephra_daemon.cache.features.searches import Searches
from tephra_daemon.engine import Engine
from tephra_events.encoding.codec import encode
from tephra_events.model.changes import Change, Delete, Put
from tephra_events.model.decisions import Decision
from tephra_events.model.objects import AnyObject

SOURCE = "explain"
_MOST_SESSIONS = 3
"""New capacity may be lent to another job first, and reclaimed only in the session after."""


def put(found: AnyObject) -> Put:
    return Put(source=SOURCE, object=found)


def delete(found: AnyObject) -> Delete:
    return Delete(source=SOURCE, kind=found.kind, key=found.key)


def with_claims_cleared(engine: Engine, changes: Iterable[Change]) -> Iterator[Change]:
    """After them, what Kubernetes does to claims whose pods have gone. Apply each before taking the next."""
    yield from changes
    releasing = [claim.spec for claim in engine.cluster.claims.by_key.values() if claim.spec and claim.is_releasing]
    yield from (put(replace(claim, allocation=None, reserved_for=())) for claim in releasing)


def sessions_after(engine: Engine, changes: Iterable[Change], now_us: int = 0) -> Iterator[list[Decision]]:
    """The decisions of each session, with the clock stopped, until nothing more is decided."""
    now_us = max(now_us, engine.position.time_us)
    for number, change in enumerate(changes):
        engine.fold(encode(change, f"{now_us // 1000}-{number}"))
    sessions_left = _MOST_SESSIONS
    while sessions_left:
        yield engine.run_session(now_us, engine.position.log_id, epoch=0).decisions
        if not engine.position.progressed:
            return
        sessions_left -= not Searches.of(engine.cluster).deferred  # the next one only finishes it
