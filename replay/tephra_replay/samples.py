"""The figures of the queues and of the waiting jobs, sampled over time."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.queue_shares import queue_shares
from tephra_daemon.scheduler.waits import without_pods
from tephra_replay.views import requested_by, with_descendants

Measure = Literal["requested", "allocated", "deserved", "guaranteed", "borrowed", "own", "capacity", "waiting"]
"""`own` is what a queue's own jobs use, without those of the queues below it."""


class Key(NamedTuple):
    """What one series measures. For `waiting`, the owner is a namespace and the resource is a reason."""

    measure: Measure
    owner: str
    resource: str


class Samples:
    """Series over an ascending x, such as a time. Each stores only its changes, and is 0 before the first."""

    def __init__(self) -> None:
        self.xs: list[int] = []
        self._series: dict[Key, tuple[array[int], array[float]]] = {}

    def __iter__(self) -> Iterator[Key]:
        return iter(self._series)

    def take(self, engine: Engine, x: int, *, with_deserved: bool) -> None:
        figures = dict(_figures(engine, with_deserved))
        for key in figures.keys() - self._series.keys():
            self._series[key] = array("q", [-1]), array("d", [0])
        for key, (xs, values) in self._series.items():
            if (value := figures.get(key, 0)) != values[-1]:
                xs.append(x)
                values.append(value)
        if not self.xs or self.xs[-1] != x:
            self.xs.append(x)

    def values(self, key: Key, xs: Sequence[int]) -> NDArray[np.float64]:
        changed, values = self._series.get(key, ([-1], [0.0]))
        return np.array(values)[np.searchsorted(changed, xs, "right") - 1]

    def keep_only(self, xs: Sequence[int]) -> None:
        """Forget what is not needed to give the values at these."""
        self.xs = list(xs)
        for key, (changed, values) in self._series.items():
            kept = np.unique([0, *np.searchsorted(changed, xs, "right") - 1]).tolist()
            self._series[key] = array("q", (changed[i] for i in kept)), array("d", (values[i] for i in kept))


def _figures(engine: Engine, with_deserved: bool) -> Iterator[tuple[Key, float]]:
    cluster, session = engine.cluster, engine.survey()
    for share in queue_shares(session):
        queue = cluster.queues[share.queue]
        measures: dict[Measure, dict[str, float]] = {
            "requested": {**requested_by(with_descendants(session, queue))},
            "allocated": {**share.allocated},
            "own": {**queue.allocated.present()},
            "guaranteed": {**queue.spec.guarantee} if queue.spec else {},
            "deserved": {**share.deserved} if with_deserved else {},
            "borrowed": {**share.borrowed} if with_deserved else {},
        }
        for measure, amounts in measures.items():
            yield from ((Key(measure, queue.name, name), amount) for name, amount in amounts.items())
    yield from ((Key("capacity", "", name), amount) for name, amount in without_pods(cluster.total()).items())
    waiting = Counter((job.key.partition("/")[0], job.reason) for job in cluster.waiting if job.reason)
    yield from ((Key("waiting", namespace, reason), count) for (namespace, reason), count in waiting.items())
