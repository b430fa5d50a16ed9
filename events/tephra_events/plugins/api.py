"""What a plugin subclasses, and the read-only views that it is given.

A view has no name, age or time in it. A hook is called once for all jobs or pods that have equal views.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ENTRY_POINT_GROUP = "tephra.plugins"


@dataclass(frozen=True, kw_only=True)
class JobView:
    """A PodGroup with its pods. Amounts are in millicores for CPU, and in whole units for all else."""

    namespace: str
    queue: str
    priority: int
    min_member: int
    pods: int
    requests: Mapping[str, int]
    """The sum over all its pods or, while it has none, its minResources."""
    labels: Mapping[str, str]
    """The labels that the plugin's `labels` lists, and on which all the job's pods agree."""


@dataclass(frozen=True, kw_only=True)
class PodView:
    """A pod. The priority is that of its job."""

    namespace: str
    queue: str
    priority: int
    role: str
    requests: Mapping[str, int]
    labels: Mapping[str, str]
    """The pod's labels that the plugin's `labels` lists."""


@dataclass(frozen=True, kw_only=True)
class NodeView:
    """A node, without what runs on it."""

    name: str
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]


class SchedulingPlugin:
    """The base of a plugin. Override some of the hooks. Each must answer from its views and the arguments alone."""

    labels: tuple[str, ...] = ()
    """The keys of the pod labels that it reads. Its views have no others."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        """`arguments` are those of its entry in the configuration. Raise ValueError to refuse them."""

    def job_order(self, job: JobView) -> float:
        """The job with the smaller number goes first in its queue. Later plugins break ties."""
        return 0

    def refuse_admission(self, job: JobView) -> str | None:
        """Why the job is not admitted, in words for its owner. None admits it, as far as this plugin goes."""
        return None

    def node_fits(self, pod: PodView, node: NodeView) -> bool:
        """Whether the pod may be placed on the node."""
        return True

    def node_score(self, pod: PodView, node: NodeView) -> float:
        """A score that is added to those of the other plugins, most of which give from 0 to 100."""
        return 0

    def protects(self, pod: PodView) -> bool:
        """Whether the running pod is protected from eviction."""
        return False
