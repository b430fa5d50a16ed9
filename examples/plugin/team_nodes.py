"""Dedicates each node with a team's label to that team's pods, which prefer it to other nodes."""

from collections.abc import Mapping
from typing import Any

from tephra_events import JobView, NodeView, PodView, SchedulingPlugin

TEAM = "example.com/team"


class TeamNodes(SchedulingPlugin):
    labels = (TEAM,)

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.most_gpus = arguments.get("mostGpusWithoutTeam", 8)
        if not isinstance(self.most_gpus, int):
            raise ValueError("mostGpusWithoutTeam must be a whole number")

    def refuse_admission(self, job: JobView) -> str | None:
        if TEAM not in job.labels and job.requests.get("nvidia.com/gpu", 0) > self.most_gpus:
            return f"a job with more than {self.most_gpus} GPUs needs the label {TEAM}"
        return None

    def node_fits(self, pod: PodView, node: NodeView) -> bool:
        return node.labels.get(TEAM) in (None, pod.labels.get(TEAM))

    def node_score(self, pod: PodView, node: NodeView) -> float:
        return 1000 if TEAM in node.labels else 0
