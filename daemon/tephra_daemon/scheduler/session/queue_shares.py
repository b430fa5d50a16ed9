"""Each queue's figures, for people and for metrics."""

from collections.abc import Mapping

from msgspec import Struct

from tephra_daemon.cache.model import QueueState
from tephra_daemon.scheduler.plugins.queues.base import QueuePlugin
from tephra_daemon.scheduler.session.session import Session


class QueueShare(Struct, frozen=True):
    """With neither proportion nor capacity configured, a queue deserves nothing and has no share."""

    queue: str
    allocated: Mapping[str, int]
    requested: Mapping[str, int]
    deserved: Mapping[str, float]
    share: float | None
    """The highest of allocated ÷ deserved."""


def queue_shares(session: Session) -> list[QueueShare]:
    """Of the queues that exist, by name."""
    judge = next((entry.plugin for entry in session.policy.entries if isinstance(entry.plugin, QueuePlugin)), None)
    return [_standing(queue, judge) for _, queue in sorted(session.cluster.queues.items()) if queue.spec]


def _standing(queue: QueueState, judge: QueuePlugin | None) -> QueueShare:
    deserved = judge.deserved(queue) if judge else {}
    held = judge.held(queue) if judge else queue.allocated
    return QueueShare(
        queue.name,
        held.present(),
        queue.requested.present(),
        {name: float(deserved[name]) for name in sorted(deserved)},
        judge.share(queue, held) if judge and deserved else None,
    )
