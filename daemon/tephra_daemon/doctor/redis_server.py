"""The check of Redis: whether a daemon could lead with it, and whether it could lose the log."""

from collections.abc import Iterator

from tephra_daemon.doctor.findings import REDIS, Finding, Level
from tephra_daemon.service.log.backlog import last_applied_change, newer_changes
from tephra_daemon.service.log.lease import lease_holder
from tephra_daemon.service.log.server import inspect_server
from tephra_events.errors import TephraError, UnreachableError
from tephra_events.redis_log.streams import Log

_STOP_THE_DAEMON = ("maxmemory-policy", "maxmemory")
"""The unsafe settings that are errors. After the losses that the others allow, a leader recovers from its sources."""
_EMPTY_SCRIPT = "#!lua flags=allow-oom\nreturn 1"
"""It does nothing, but Redis treats it as a write: a replica refuses it, as it does for a user who may not write."""


def check_redis(log: Log | None) -> list[Finding]:
    if log is None:
        return [REDIS.found(Level.WARNING, "no Redis was given, so none is checked", "Give --redis URL")]
    try:
        leader = lease_holder(log)
    except UnreachableError as error:
        advice = "Check the address, user and password in --redis, and that Redis can be reached from here"
        return [REDIS.found(Level.UNREACHABLE, str(error), advice)]
    findings = [*_on_settings(log), *_on_scripts(log), *_on_newer_format(log)]
    led = f"the daemon {leader} leads" if leader else "no daemon leads"
    return findings or [REDIS.ok(f"Redis at {log.connection.address} is set up correctly; {led} cluster {log.cluster}")]


def _on_settings(log: Log) -> Iterator[Finding]:
    try:
        server = inspect_server(log)
    except UnreachableError as error:
        yield REDIS.found(Level.UNREACHABLE, str(error), "Use Redis 7 or newer and connect as the daemon's user")
        return
    for setting, text in server.unsafe_settings.items():
        risk, _, advice = text.rpartition("; ")
        level = Level.ERROR if setting in _STOP_THE_DAEMON else Level.WARNING
        yield REDIS.found(level, f"{setting}: {risk}", advice.capitalize())


def _on_scripts(log: Log) -> Iterator[Finding]:
    try:
        log.connection.call("EVAL", _EMPTY_SCRIPT, 1, log.key("lease"))
    except UnreachableError as error:
        advice = "Give the primary's address, and a user who may run EVAL and write the cluster's keys"
        yield REDIS.found(Level.ERROR, f"a daemon could not take its lease: {error}", advice)


def _on_newer_format(log: Log) -> Iterator[Finding]:
    try:
        newer = next(newer_changes(log, last_applied_change(log.closing())), None)
    except TephraError as error:
        yield REDIS.found(Level.ERROR, f"the log cannot be read: {error}", "See the runbook")
        return
    if newer:
        message = f"the change {newer.id} has a newer format, so this release schedules nothing"
        yield REDIS.found(Level.ERROR, message, f"Upgrade Tephra, or run `tephra skip {newer.id}`")
