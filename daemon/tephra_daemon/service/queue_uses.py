"""What each queue has used under fairshare and how that shifts its share, for metrics and listings."""

from msgspec import Struct

from tephra_daemon.cache.features.past_use import PastUses
from tephra_daemon.scheduler.plugins.queues.base import QueuePlugin
from tephra_daemon.scheduler.plugins.queues.shifts import UNSHIFTED
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.quantity import CPU

_HOUR_S = 3600


class QueueUse(Struct, frozen=True):
    """A queue's decayed use of fairshare's resource. In a queue tree, that of the queues below it counts too."""

    queue: str
    resource: str
    hours: float
    """Cores, bytes or units, times hours."""
    allocated: int
    factor: float | None
    """The factor on the queue's weight. None unless `queueShift` is set and the queue competes with a sibling."""
    deserved: float | None
    unshifted: float | None = None
    """What it would deserve without `queueShift`, where that has been worked out."""


def resource_hours(resource: str, seconds: float) -> float:
    return seconds / _HOUR_S / (1000 if resource == CPU else 1)


def queue_uses(session: Session, now_us: int) -> list[QueueUse]:
    """The use of each queue that exists, by name. The list is empty without fairshare."""
    cluster, policy = session.cluster, session.policy
    if (settings := cluster.settings.fair_share) is None:
        return []
    resource, uses, found = settings.resource, PastUses.of(cluster), []
    below, allocated = cluster.queue_tree.below if policy.config.has_queue_tree else {}, uses.allocated()
    sharer = next((entry.plugin for entry in policy.entries if isinstance(entry.plugin, QueuePlugin)), None)
    for name, queue in sorted(cluster.queues.items()):
        if queue.spec:
            tenants = [(one.name, "") for one in below.get(queue, (queue,))]
            hours = resource_hours(resource, sum(uses.seconds(tenant, now_us) for tenant in tenants))
            deserved = float(sharer.deserved(queue).get(resource, 0)) if sharer else None
            percent = sharer.shifts.factors.get(queue) if sharer else None  # known once a deserved has been asked for
            factor = None if percent is None else percent / UNSHIFTED
            found.append(
                QueueUse(name, resource, hours, sum(allocated.get(one, 0) for one in tenants), factor, deserved)
            )
    return found
