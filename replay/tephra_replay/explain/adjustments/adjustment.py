"""What a change that might let a job start looks like."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tephra_daemon.cache.model import Job, Task
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.dra import CLASS_PREFIX
from tephra_events.model.objects import AnyObject

QUOTA, NODES, CONSTRAINT, GANG, CONFIG = "quota", "nodes", "constraint", "gang", "config"
MOST_OF_A_SORT = 3
CORDON_TAINT = "node.kubernetes.io/unschedulable"
CONDITION_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedByClusterAutoscaler")
"""The key prefixes of the taints that describe a node's condition rather than its purpose."""

Document = Mapping[str, Any]
"""A configuration, as it is logged."""


class Step(NamedTuple):
    """One change to try, as words and as the objects to put or the edit of the configuration."""

    text: str
    objects: Sequence[AnyObject]
    config: Callable[[Document], Document] | None = None


class Adjustment(NamedTuple):
    """A change that comes in sizes from 1 to `most`. The search for the least that helps starts at `guess`."""

    kind: str
    sized: Callable[[int], Step]
    most: int = 1
    guess: int = 1
    unit: Mapping[str, int] = {}
    """The capacity that each step adds, where that is known."""
    narrower: Sequence["Adjustment"] = ()
    """Parts of it. The first that is enough by itself is suggested in its place."""

    def size_for(self, load: Mapping[str, int]) -> int:
        return max((math.ceil(load.get(name, 0) / amount) for name, amount in self.unit.items() if amount), default=0)


def once(kind: str, text: str, *objects: AnyObject) -> Adjustment:
    return Adjustment(kind, lambda _: Step(text, objects))


def most_devices(tasks: Sequence[Task]) -> dict[str, int]:
    """What one could be charged of each device class. Under `All` and `firstAvailable`, it asks only for the least."""
    demands = (pair for task in tasks for pair in task.shape.demand if pair[0].startswith(CLASS_PREFIX))
    return dict(sorted(demands))  # the largest of each comes last


def pod_size(job: Job, tasks: Sequence[Task]) -> dict[str, int]:
    if tasks:
        return {
            name: max(t.shape.amounts[name] for t in tasks) for t in tasks for name in without_pods(t.shape.amounts)
        }
    wanted = without_pods((job.group and job.group.min_resources) or {})
    return {name: math.ceil(amount / max(job.min_member, 1)) for name, amount in wanted.items()}
