"""Writing a log's lost keys again, from the daemon's copy of its end."""

from collections.abc import Callable

import structlog
from msgspec.structs import replace

from tephra_daemon.release import this_release
from tephra_daemon.service.leader import takeover
from tephra_daemon.service.leader.context import Context
from tephra_daemon.service.log.lease import LEASE_MS, Lease, lease_holder
from tephra_daemon.service.log.lost_keys import lost_keys, replacement
from tephra_daemon.service.log.tail import Tail
from tephra_daemon.service.log.writer import Writer
from tephra_events.redis_log.streams import Log

_HEAD_START_S = LEASE_MS / 1000

logger = structlog.get_logger()


def repair_log(context: Context, log: Log, tail: Tail | None, *, led_last: bool, pause: Callable[[], None]) -> None:
    """Return once the log is whole, or if this daemon has no copy and no other has come to write one.

    The daemon that led last goes first, since its copy is the longest.
    """
    runtime = context.runtime
    start_at_s = runtime.monotonic() + (0 if led_last else _HEAD_START_S if tail else 2 * _HEAD_START_S)
    while not context.stopping and lost_keys(log, tail):
        context.heartbeat_s = now_s = runtime.monotonic()
        if now_s >= start_at_s and (_rewrite_with_lease(context, log, tail) if tail else not lease_holder(log)):
            return
        pause()


def _rewrite_with_lease(context: Context, log: Log, tail: Tail) -> bool:
    lease = Lease(log, runtime=context.runtime)
    try:
        if lease.acquire() and (lost := lost_keys(log, tail)):
            _rewrite(context, log, Writer(log, lease), tail, lost)
    finally:
        lease.release()
    return bool(lease.epoch)


def _rewrite(context: Context, log: Log, writer: Writer, tail: Tail, lost: list[str]) -> None:
    """Write the keys, with a leader record that tells the next leader what the loss calls for."""
    contents = replacement(log, tail, lost)
    record = takeover.last_record(log) or takeover.LeaderRecord(release=this_release().name, file=context.config.digest)
    if contents.decisions is not None:  # sessions that this daemon has not seen may have been read
        record = replace(record, log_id="", sync_cause=takeover.LOST)
    elif contents.changes is not None:
        record = replace(record, sync_cause=takeover.CHANGES_LOST)
    writer.rewrite(contents, record)
    context.metrics.losses.inc(contents.decisions is not None)
    report_rewritten_keys(context, lost, through_session=tail.end[0])


def report_rewritten_keys(context: Context, lost: list[str], *, through_session: int) -> None:
    context.metrics.keys_lost.inc(len(lost))
    logger.error("keys that Redis has lost are written again", keys=lost, through_session=through_session)
