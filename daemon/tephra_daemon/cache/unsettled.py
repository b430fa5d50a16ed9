"""Decisions whose outcome the log has not shown yet."""

from tephra_daemon.cache.model import Task
from tephra_events.model.decisions import Reserve


class UnsettledDecisions(dict[tuple[str, int, int], Task]):
    """The task of each Bind and Evict that may still be refused, by decision id."""

    def __init__(self) -> None:
        super().__init__()
        self.lapsed: dict[tuple[str, str], Reserve] = {}
        """Reservations whose pod no longer waits, by pod and UID, until their Release is written."""

    def forget_bind(self, task: Task) -> None:
        if task.bind:
            self.pop(task.bind.id, None)
            task.bind = None

    def forget_eviction(self, task: Task) -> None:
        if task.eviction:
            self.pop(task.eviction.id, None)
            task.eviction = None

    def lapse_reservation(self, task: Task) -> None:
        if reservation := task.reservation:
            self.lapsed[reservation.pod, reservation.pod_uid] = reservation
            task.reservation = None
