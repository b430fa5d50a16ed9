"""Turning the state of pods into allocations."""

from collections.abc import Iterable

from msgspec.structs import replace

from tephra_events.allocations.allocation import Allocation
from tephra_events.allocations.state import TrackedPod


class Meters:
    """An open allocation for each pod on a node, and the closed allocations that have not been taken yet."""

    def __init__(self) -> None:
        self._open: dict[TrackedPod, Allocation] = {}
        self._closed: list[Allocation] = []
        self.unconfirmed: dict[TrackedPod, list[Allocation]] = {}
        """The allocations that were closed while the pod's Bind could still be refused."""
        self._period_ended = False

    def update(self, tracked: TrackedPod, now_us: int) -> None:
        """Open, close or split the pod's allocation to match its state."""
        pod, node, job, old = tracked.pod, tracked.node, tracked.job, self._open.get(tracked)
        if not (node and job) or self._period_ended:
            self.close(tracked, now_us)
        elif not old or (old.job, old.queue, old.node, old.requests) != (job.key, tracked.queue, node, tracked.used):
            self.close(tracked, now_us)
            self._open[tracked] = Allocation(
                pod=pod.key,
                pod_uid=pod.uid,
                job=job.key,
                queue=tracked.queue,
                node=node,
                requests=tracked.used,
                start_us=now_us,
                end_us=now_us,
            )

    def close(self, tracked: TrackedPod, now_us: int, *, ongoing: bool = False) -> None:
        found = self._open.pop(tracked, None)
        if found and (now_us > found.start_us or found.lost_us or ongoing):
            closed = self.unconfirmed.setdefault(tracked, []) if tracked.bind else self._closed
            closed.append(replace(found, end_us=now_us, ongoing=ongoing))

    def add_loss(self, tracked: TrackedPod, lost_us: int) -> None:
        if found := self._open.get(tracked):
            self._open[tracked] = replace(found, lost_us=found.lost_us + lost_us)

    def confirm(self, tracked: TrackedPod) -> None:
        self._closed += self.unconfirmed.pop(tracked, ())

    def cancel(self, tracked: TrackedPod) -> None:
        """Drop the allocations of a pod whose Bind was never carried out."""
        self._open.pop(tracked, None)
        self.unconfirmed.pop(tracked, None)

    def begin_period(self, time_us: int) -> None:
        """Forget all that came before."""
        self._open = {tracked: replace(found, start_us=time_us, lost_us=0) for tracked, found in self._open.items()}
        self._closed, self.unconfirmed = [], {}

    def end_period(self, time_us: int) -> None:
        for tracked in list(self._open):
            self.close(tracked, time_us, ongoing=True)
        self._period_ended = True

    def take(self) -> list[Allocation]:
        """Remove and return the allocations that are final."""
        closed, self._closed = self._closed, []
        return closed

    def left_unconfirmed(self) -> Iterable[Allocation]:
        return (replace(found, confirmed=False) for closed in self.unconfirmed.values() for found in closed)
