"""What is simulated: a cluster, jobs that arrive at it, and the conditions. Times are microseconds from the start."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tephra_events.model.objects import AnyObject, Node, Pod, PodGroup, PriorityClass, Queue
from tephra_events.model.times import HOUR_US, SECOND_US

GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
ONE_GPU = 1_000_000
"""GPUs are counted in millionths, so that shares add up without the errors of floats."""
HOSTNAME = "kubernetes.io/hostname"
START_US = 1_767_225_600_000_000  # 2026-01-01, for a workload that has no dates


class Member(NamedTuple):
    """A pod, and the work that it has to do. One that names a node is running there when it arrives."""

    pod: Pod
    run_us: int
    after_us: int = 0
    """How long after its job it arrives."""
    gpus: int = 0
    """In ONE_GPU's units, what it needs of the whole GPUs that its pod asks for. 0 is all of them."""
    as_given: Pod | None = None
    """Its pod while that still asked for shared GPUs, if it now asks for whole GPUs in their place."""


class Behavior(NamedTuple):
    """What a job and its controller do, beyond what its objects say. It restarts if it loses an essential pod."""

    after_admission: bool = False
    """Its pods are made only while its PodGroup is admitted."""
    elastic: bool = False
    """Its pods share their work, so any of them can do what another has left."""
    driver: bool = False
    """No work is done without its first pod."""
    max_retry: int | None = None
    save_every_us: int | None = None
    """This and `max_retry` are None where the conditions decide."""


class Job(NamedTuple):
    """A PodGroup and its members, or with no group a single pod."""

    group: PodGroup | None
    members: Sequence[Member]
    arrives_us: int
    behavior: Behavior = Behavior()

    @property
    def queue(self) -> str:
        return self.group.queue if self.group else self.members[0].pod.queue

    @property
    def namespace(self) -> str:
        return (self.group or self.members[0].pod).namespace

    @property
    def minimum(self) -> int:
        """How many of its pods must be up for any of them to get work done."""
        return max(1, min(self.group.min_member if self.group else 1, len(self.members)))

    @property
    def longest_us(self) -> int:
        """The longest that one of its pods works, if none is interrupted. An elastic job is slowest at its minimum."""
        runs_us = [member.run_us for member in self.members]
        return sum(runs_us) // self.minimum if self.behavior.elastic else max(runs_us)

    def request(self, resource: str) -> int:
        return sum(member.pod.requests.get(resource, 0) for member in self.members)


class Event(NamedTuple):
    """Something that happens whatever the scheduler does, such as a node that joins."""

    time_us: int
    object: AnyObject
    present: bool = True


class Workload(NamedTuple):
    """The input of a simulation."""

    nodes: Sequence[Node]
    jobs: Sequence[Job]
    objects: Sequence[AnyObject] = ()
    """Queues, priority classes and whatever else is there from the start."""
    events: Sequence[Event] = ()
    notes: Sequence[str] = ()
    """What a reader of the results should know about how the input was understood."""
    start_us: int = START_US
    config: Mapping[str, Any] | None = None

    @property
    def pod_count(self) -> int:
        return sum(len(job.members) for job in self.jobs)

    @property
    def ideal_end_us(self) -> int:
        """When it would be over if nothing ever waited."""
        return max(job.arrives_us + m.after_us + m.run_us for job in self.jobs for m in job.members)

    @property
    def node_versions(self) -> list[Node]:
        """Every version of every node, in the order in which they appear."""
        return [*self.nodes, *(event.object for event in self.events if isinstance(event.object, Node))]

    @property
    def all_nodes(self) -> list[Node]:
        """Every node, as it first appears."""
        first: dict[str, Node] = {}
        for node in self.node_versions:
            first.setdefault(node.name, node)
        return list(first.values())

    @property
    def gpu(self) -> str:
        """The resource that counts whole GPUs."""
        names = Counter(name for node in self.all_nodes for name in node.allocatable if name.endswith("/gpu"))
        return min(names, key=lambda name: (-names[name], name), default=GPU)


class Conditions(NamedTuple):
    """The behaviour of the simulated cluster: its delays, its failures and its clock."""

    seed: int = 0
    start_delay_us: int = 10 * SECOND_US
    stop_delay_us: int = 30 * SECOND_US
    save_every_us: int = 0
    """How often a job saves its work. 0 is never."""
    node_mtbf_us: int = 0
    """A node's mean time between failures. 0 is never."""
    repair_time_us: int = HOUR_US
    tick_us: int = SECOND_US
    stop_after_us: int = 0
    """0 is when all is done."""
    max_retry: int = 3
    """The restart at which a job has failed, as with Volcano's `maxRetry`."""
    hide_saves: bool = False
    """Whether the scheduler is never told that a pod has saved its work."""


def gpus_on(node: Node, gpu: str) -> int:
    """The number of the node's healthy shared GPUs, or of its whole GPUs if it has no inventory."""
    cards = node.vgpu_cards or node.gpushare_cards
    return sum(card.healthy for card in cards) if cards else node.allocatable.get(gpu, 0)


def priority_class(value: int) -> PriorityClass:
    return PriorityClass(name=f"priority-{value}".replace("--", "-minus-"), value=value)


def implied_objects(jobs: Sequence[Job]) -> list[AnyObject]:
    """A queue of weight 1 for each that is named, and a class for each priority."""
    queues = sorted({job.queue for job in jobs} - {""})
    priorities = sorted({m.pod.priority for job in jobs for m in job.members if m.pod.priority is not None})
    return [*(Queue(name=name) for name in queues), *map(priority_class, priorities)]
