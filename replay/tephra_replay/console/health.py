"""Whether the daemon and the bridge are at work, from a few small reads of Redis."""

from msgspec import Struct

from tephra_daemon.kube.checked_lease import LEASE_NAME
from tephra_daemon.service.log.health import lag_s
from tephra_daemon.service.log.lease import lease_holder
from tephra_daemon.service.log.status import bridge_observes
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.streams import Log


class Health(Struct, frozen=True):
    """The holders of the two leases, and how far behind each is. The fields mean the same as in `tephra status`."""

    now_us: int
    leader: str | None
    lag_s: float
    bridge: str | None
    bridge_observes: str | None
    bridge_lag_sessions: int | None
    """None if no bridge has ever acted."""


def read_health(log: Log, closed: SessionClosed | None) -> Health:
    """`closed` is the end of the last session."""
    pinned = log.pins().get(LEASE_NAME)
    return Health(
        now_us=log.now_us(),
        leader=lease_holder(log),
        lag_s=lag_s(log, closed),
        bridge=lease_holder(log, LEASE_NAME),
        bridge_observes=bridge_observes(log),
        bridge_lag_sessions=None if pinned is None else max(0, (closed.session if closed else 0) - pinned),
    )
