"""A workload with shared GPUs, as a cluster that can only give whole GPUs would have it.

Without deviceshare, the scheduler would add up a node's GPU memory and place pods that fit on no GPU. That would
flatter the configuration, so each pod takes whole GPUs instead.
"""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from tephra_daemon.cache.cards import CardRequest
from tephra_events.model.constraints import Requirement
from tephra_events.model.objects import AnyObject, Node, Pod, Queue
from tephra_replay.simulate.cards import CardReader, part_asked
from tephra_replay.simulate.scaling import unplaced
from tephra_replay.simulate.workload import Job, Workload, gpus_on

_CARD_KIND = "simulator/card-kind"
"""A label that keeps a pod off the nodes whose GPUs are too small for it, or of the wrong type."""


def as_whole_gpus(workload: Workload, reader: CardReader) -> Workload:
    writer = _WholeGpuWriter(reader, workload.gpu)
    return workload._replace(
        nodes=list(map(writer.node, workload.nodes)),
        jobs=list(map(writer.job, workload.jobs)),
        objects=list(map(writer.other, workload.objects)),
        events=[event._replace(object=writer.other(event.object)) for event in workload.events],
    )


class _WholeGpuWriter:
    def __init__(self, reader: CardReader, gpu: str) -> None:
        self._reader, self._gpu = reader, gpu
        self._labels = {kind: str(number) for number, kind in enumerate(reader.kinds)}

    def node(self, node: Node) -> Node:
        """The node with whole GPUs, labelled by its largest kind. Its inventory stays, to measure fractions by."""
        inventory = self._reader.inventory(node)
        if not (kinds := [use.kind for use in inventory.unused if use.kind.healthy] if inventory else []):
            return node
        label = {_CARD_KIND: self._labels[max(kinds, key=lambda kind: kind.memory)]}
        allocatable = {**node.allocatable, self._gpu: gpus_on(node, self._gpu)}
        return replace(node, allocatable=allocatable, labels={**node.labels, **label})

    def job(self, job: Job) -> Job:
        """The job with whole GPUs. A running job goes back to waiting, since it may no longer fit on its nodes."""
        if not any(self._reader.request(member.pod) for member in job.members):
            return job
        job = unplaced(job)
        members, group = [m._replace(pod=self._pod(m.pod), as_given=m.pod) for m in job.members], job.group
        if group and group.min_resources:
            gpus = sum(member.pod.requests.get(self._gpu, 0) for member in members[: job.minimum])
            group = replace(group, min_resources=self._without_cards(group.min_resources) | {self._gpu: gpus})
        return job._replace(group=group, members=members)

    def other(self, found: AnyObject) -> AnyObject:
        if isinstance(found, Queue):
            capability, guarantee, deserved = map(self._quota, (found.capability, found.guarantee, found.deserved))
            return replace(found, capability=capability, guarantee=guarantee, deserved=deserved)
        return self.node(found) if isinstance(found, Node) else self._pod(found) if isinstance(found, Pod) else found

    def _pod(self, pod: Pod) -> Pod:
        if not (request := self._reader.request(pod)):
            return pod
        requests = self._without_cards(pod.requests) | {self._gpu: sum(ask.cards for ask in request.asks)}
        selector = *pod.constraints.node_selector, Requirement(key=_CARD_KIND, values=self._suited(request))
        constraints = replace(pod.constraints, node_selector=selector)
        return replace(pod, requests=requests, constraints=constraints, containers=(), devices=())

    def _suited(self, request: CardRequest) -> tuple[str, ...]:
        fitting = (text for kind, text in self._labels.items() if all(part_asked(ask, kind) for ask in request.asks))
        return tuple(fitting) or ("none",)

    def _quota(self, amounts: Mapping[str, int]) -> Mapping[str, int]:
        if (gpus := self._reader.gpus_in(amounts)) is None:
            return amounts
        rest = self._without_cards(amounts)
        return rest | {self._gpu: rest.get(self._gpu, 0) + math.ceil(gpus)}

    def _without_cards(self, amounts: Mapping[str, int]) -> dict[str, int]:
        return {name: amount for name, amount in amounts.items() if name not in self._reader.resources}
