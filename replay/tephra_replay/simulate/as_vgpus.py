"""A workload that counts in GPUs, as a cluster with the vGPU device plugin would have it."""

from collections.abc import Mapping

from msgspec.structs import replace

from tephra_daemon.cache.cards import ALL_CORES
from tephra_events.errors import InputError
from tephra_events.model.devices import MOST_CARDS, Card
from tephra_events.model.objects import AnyObject, ConfigMap, Node, Queue
from tephra_replay.simulate.cards import CardReader
from tephra_replay.simulate.workload import GPU, GPU_MODEL, ONE_GPU, Job, Member, Workload, gpus_on

_THOUSANDTHS = Card(name="card", memory=1000, shares=1000, type="NVIDIA")
"""The GPU of a node that gives no GPU size. Its memory is in thousandths, and its shares set no limit."""


def as_vgpus(workload: Workload, reader: CardReader) -> Workload:
    """The workload with every GPU shareable, so that fractional and whole requests compete for the same GPUs."""
    config = reader.config
    workload = workload._replace(nodes=[with_cards(node, _THOUSANDTHS, config) for node in workload.nodes])
    writer = _VgpuWriter(config, [card.memory for node in workload.nodes for card in node.vgpu_cards])
    return workload._replace(
        jobs=list(map(writer.job, workload.jobs)), objects=list(map(writer.other, workload.objects))
    )


def with_cards(node: Node, like: Card, config: ConfigMap) -> Node:
    """The node with a shared GPU in place of each whole GPU, unless it has an inventory."""
    if node.vgpu_cards or not (count := gpus_on(node, GPU)):
        return node
    if count > MOST_CARDS:
        raise InputError(f"the node {node.name} has {count:,} GPUs, and at most {MOST_CARDS} can be shared on one node")
    card = replace(like, type=f"NVIDIA-{node.labels[GPU_MODEL]}") if GPU_MODEL in node.labels else like
    each = {config.count_resource: card.shares, config.memory_resource: card.memory, config.cores_resource: ALL_CORES}
    return replace(
        node,
        allocatable=_without_gpus(node.allocatable) | {name: count * amount for name, amount in each.items()},
        vgpu_cards=tuple(replace(card, name=f"GPU-{node.name}-{index}") for index in range(count)),
    )


class _VgpuWriter:
    """A converter of requests and quotas, for GPUs with the given amounts of memory."""

    def __init__(self, config: ConfigMap, memories: list[int]) -> None:
        self._config = config
        self._least, self._mean = min(memories, default=0), sum(memories) // max(len(memories), 1)

    def job(self, job: Job) -> Job:
        group = job.group
        if group and group.min_resources and GPU in group.min_resources:
            parts = (_part(member) * member.pod.requests.get(GPU, 0) for member in job.members[: job.minimum])
            memory = sum(part * self._least // ONE_GPU for part in parts)
            amounts = _without_gpus(group.min_resources) | {self._config.memory_resource: memory}
            group = replace(group, min_resources=amounts)
        return job._replace(group=group, members=list(map(self._member, job.members)))

    def other(self, found: AnyObject) -> AnyObject:
        if not isinstance(found, Queue):
            return found
        capability, guarantee, deserved = map(self._quota, (found.capability, found.guarantee, found.deserved))
        return replace(found, capability=capability, guarantee=guarantee, deserved=deserved)

    def _member(self, member: Member) -> Member:
        """The member with vGPU requests. Fractions are rounded down, so those that add up to 1 fit on one GPU."""
        if not (count := member.pod.requests.get(GPU)):
            return member
        config, one_size = self._config, self._least == self._mean
        name, whole = (config.memory_resource, self._least) if one_size else (config.percentage_resource, 100)
        size = {name: max(whole * _part(member) // ONE_GPU, 1)} if _part(member) < ONE_GPU else {}
        requests = _without_gpus(member.pod.requests) | {config.count_resource: count} | size
        return member._replace(pod=replace(member.pod, requests=requests))

    def _quota(self, amounts: Mapping[str, int]) -> Mapping[str, int]:
        if GPU not in amounts:
            return amounts
        return {self._config.memory_resource: amounts[GPU] * self._mean} | _without_gpus(amounts)


def _part(member: Member) -> int:
    """The fraction of each of its GPUs that the member needs, in ONE_GPU's units."""
    return min(member.gpus or ONE_GPU, ONE_GPU)


def _without_gpus(amounts: Mapping[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if name != GPU}
