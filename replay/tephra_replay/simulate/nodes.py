"""The nodes: those that the workload brings and takes away, and their failures."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from tephra_events.model.objects import Node
from tephra_events.model.times import SECOND_US
from tephra_replay.simulate.clock import VirtualClock
from tephra_replay.simulate.seeded_random import SeededRandom, whole_seconds
from tephra_replay.simulate.workload import Conditions, Workload


class NodeController:
    """The simulated nodes, which it fails and repairs."""

    def __init__(self, clock: VirtualClock, conditions: Conditions, report: Callable[[Node, bool], None]) -> None:
        """`report` is given each node that changes, and whether it is still there."""
        self._clock, self._conditions, self._report = clock, conditions, report
        self.failures = 0
        self._nodes: dict[str, Node] = {}
        self._failed: set[str] = set()
        self._failures_end_us = 0

    def set_node(self, node: Node, present: bool) -> None:
        if present:
            known = self._nodes.get(node.name)
            self.failures += bool(known and known.ready and not node.ready)
            self._nodes[node.name] = node
            self._report_state(node.name)
        else:
            self._nodes.pop(node.name, None)
            self._report(node, False)

    def plan_failures(self, workload: Workload) -> None:
        """Schedule node failures. They end at a time that no policy affects, so every configuration gets the same."""
        self._failures_end_us = workload.ideal_end_us
        for node in workload.all_nodes if self._conditions.node_mtbf_us else ():
            self._plan_failure(node.name, SeededRandom(self._conditions.seed, f"failures of {node.name}"))

    def _report_state(self, name: str) -> None:
        if node := self._nodes.get(name):
            self._report(replace(node, ready=False) if name in self._failed else node, True)

    def _plan_failure(self, name: str, random: SeededRandom) -> None:
        span_us = max(whole_seconds(random.exponential(self._conditions.node_mtbf_us)), SECOND_US)
        if self._clock.now_us + span_us < self._failures_end_us:
            self._clock.after(span_us, partial(self._fail, name, random))

    def _fail(self, name: str, random: SeededRandom) -> None:
        self._failed.add(name)
        self.failures += name in self._nodes
        self._report_state(name)
        self._clock.after(self._conditions.repair_time_us, partial(self._repair, name, random))

    def _repair(self, name: str, random: SeededRandom) -> None:
        self._failed.remove(name)
        self._report_state(name)
        self._plan_failure(name, random)
