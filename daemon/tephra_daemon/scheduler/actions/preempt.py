"""preempt and gangpreempt: free capacity for starving jobs by evicting from their own queue."""

from tephra_daemon.scheduler.actions._evicting import evict_for_starving
from tephra_daemon.scheduler.session.session import Session


def preempt(session: Session) -> None:
    evict_for_starving(session, "preempt", reclaims=False)


def gangpreempt(session: Session) -> None:
    evict_for_starving(session, "gangpreempt", reclaims=False)
