"""The queues and the waiting jobs at some hundreds of times, and the charts of them."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.queue_shares import QueueShare, queue_shares
from tephra_events.model.quantity import CPU, MEMORY, PODS
from tephra_replay.page.blocks import Axis, Block, Chart, Choice, Grid, Series, Text, Unit

_MOST_QUEUES = 24
_MOST_RESOURCES = 6
_MOST_REASONS = 9
_BLUE, _ORANGE, _GREY = 0, 1, 9


class _Sample(NamedTuple):
    x: float
    queues: dict[str, QueueShare]
    waiting: Counter[str]


class Samples:
    """A time series of the queues' shares and of the reasons why jobs wait."""

    def __init__(self, axis: Axis, extent: tuple[int, int]) -> None:
        self.axis, self.extent = axis, extent
        self._samples: list[_Sample] = []

    def take(self, engine: Engine, x: float, *, with_deserved: bool) -> None:
        shares = queue_shares(engine.survey())
        queues = {share.queue: share if with_deserved else replace(share, deserved={}) for share in shares}
        self._samples.append(_Sample(x, queues, Counter(job.reason for job in engine.cluster.waiting if job.reason)))

    def queue_charts(self) -> Block:
        """An accelerator is what a batch cluster is short of, so such resources come first."""
        uses = Counter(name for s in self._samples for queue in s.queues.values() for name in queue.requested)
        del uses[PODS]
        names = sorted(uses, key=lambda name: ("/" not in name, -uses[name], name))[:_MOST_RESOURCES]
        if not names:
            return Text("No queue asked for anything.")
        return Choice("Resource", {name: self._queues_of(name) for name in names})

    def waiting_chart(self) -> Block:
        totals = sum((sample.waiting for sample in self._samples), Counter[str]())
        if not totals:
            return Text("No job waited.")
        reasons = [reason for reason, _ in totals.most_common()]
        groups = {reason: [reason] for reason in reasons[:_MOST_REASONS]}
        if rest := reasons[_MOST_REASONS:]:
            groups["other"] = rest
        series = [
            Series(name, [sum(sample.waiting[reason] for reason in group) for sample in self._samples], "area")
            for name, group in groups.items()
        ]
        return Chart("", [sample.x for sample in self._samples], series, self.axis, height=150)

    def _queues_of(self, resource: str) -> Block:
        peaks = Counter[str]()
        for name, queue in (pair for sample in self._samples for pair in sample.queues.items()):
            peaks[name] = max(peaks[name], queue.requested.get(resource, 0), queue.allocated.get(resource, 0))
        names = sorted(+peaks, key=lambda name: (-peaks[name], name))
        charts: list[Block] = [self._queue_chart(name, resource) for name in sorted(names[:_MOST_QUEUES])]
        if len(names) > _MOST_QUEUES:
            charts.append(Text(f"{len(names) - _MOST_QUEUES} queues that asked for less are not shown."))
        return Grid(charts)

    def _queue_chart(self, name: str, resource: str) -> Chart:
        def values(field: str) -> list[float]:
            found = (getattr(s.queues[name], field).get(resource, 0) if name in s.queues else 0 for s in self._samples)
            return [round(amount / 1000 if resource == CPU else amount, 3) for amount in found]

        series = [
            Series("requested", values("requested"), "line", _GREY),
            Series("allocated", values("allocated"), "area", _BLUE),
            Series("deserved", values("deserved"), "dashed", _ORANGE),
        ]
        in_bytes = resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-")
        unit: Unit = "bytes" if in_bytes else "count"
        return Chart(name, [sample.x for sample in self._samples], series, self.axis, unit)
