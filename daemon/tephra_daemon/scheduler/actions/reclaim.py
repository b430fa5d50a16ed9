"""reclaim and gangreclaim: free capacity for starving jobs by evicting from queues that hold more than they deserve."""

from tephra_daemon.scheduler.actions._evicting import evict_for_starving
from tephra_daemon.scheduler.session.session import Session


def reclaim(session: Session) -> None:
    evict_for_starving(session, "reclaim", reclaims=True)


def gangreclaim(session: Session) -> None:
    evict_for_starving(session, "gangreclaim", reclaims=True)
