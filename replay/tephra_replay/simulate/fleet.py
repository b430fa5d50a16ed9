"""The nodes: those that the workload brings and takes away, and their failures."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from tephra_events.model.objects import Node
from tephra_events.model.times import SECOND_US
from tephra_replay.simulate.agenda import Agenda
from tephra_replay.simulate.chance import Chance, whole_seconds
from tephra_replay.simulate.workload import Conditions, Workload


class Fleet:
    def __init__(self, agenda: Agenda, conditions: Conditions, report: Callable[[Node, bool], None]) -> None:
        """`report` is given each node that changes, and whether it is still there."""
        self._agenda, self._conditions, self._report = agenda, conditions, report
        self.failures = 0
        self._nodes: dict[str, Node] = {}
        self._broken: set[str] = set()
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
        """They end at a time that no policy moves, so that every configuration meets the same ones."""
        self._failures_end_us = workload.ideal_end_us
        for node in workload.all_nodes if self._conditions.node_mtbf_us else ():
            self._plan_failure(node.name, Chance(self._conditions.seed, f"failures of {node.name}"))

    def _report_state(self, name: str) -> None:
        if node := self._nodes.get(name):
            self._report(replace(node, ready=False) if name in self._broken else node, True)

    def _plan_failure(self, name: str, chance: Chance) -> None:
        span_us = max(whole_seconds(chance.exponential(self._conditions.node_mtbf_us)), SECOND_US)
        if self._agenda.now_us + span_us < self._failures_end_us:
            self._agenda.after(span_us, partial(self._fail, name, chance))

    def _fail(self, name: str, chance: Chance) -> None:
        self._broken.add(name)
        self.failures += name in self._nodes
        self._report_state(name)
        self._agenda.after(self._conditions.repair_time_us, partial(self._repair, name, chance))

    def _repair(self, name: str, chance: Chance) -> None:
        self._broken.remove(name)
        self._report_state(name)
        self._plan_failure(name, chance)
