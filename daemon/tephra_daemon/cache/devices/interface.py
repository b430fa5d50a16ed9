"""What the scheduler asks of any kind of device."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

from tephra_daemon.cache.cards import Ask, CardUse
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, Mask, NodeTable
from tephra_events.model.devices import DeviceKind, Devices
from tephra_events.model.reasons import Details

DeviceOrder = Callable[[Ask, CardUse], tuple[int, ...]]
"""The plugins' key for a card that can take a container. The least is best."""


class Lack(NamedTuple):
    """An amount of something that a device is short of, and how much of it each task's end would give."""

    amount: int
    gives: Mapping[Task, int]


Shortfall = Sequence[Lack]
"""All that keeps a pod off one choice of devices."""


class DeviceFit(Protocol):
    """The devices that one shape asks for, set against those of the nodes. `Free.NOW` is now and also later."""

    @property
    def counts_exactly(self) -> bool:
        """Whether slots are exact, and placing pods one by one reaches them. If not, only zero and one are exact."""

    @property
    def resources(self) -> tuple[str, ...]:
        """Those that its devices can be short of."""

    def node_rules(self, table: NodeTable, admitted: Mask) -> Iterator[tuple[str, Mask]]:
        """The tests that no placement changes, by name. `admitted` are the nodes that pass the pod's others."""

    def preferences(self, table: NodeTable) -> Iterator[Callable[[Ints], Floats]]:
        """Scores that hold whichever plugins are configured."""
        return iter(())

    def slots_on(self, node: NodeState, when: Free, gone: Collection[Task] = ()) -> int:
        """How many more pods the node's devices can take, at most."""

    def slots(self, table: NodeTable, when: Free, rows: Ints | slice) -> Ints:
        """As `slots_on`, for many nodes."""

    def assignments(
        self, node: NodeState, when: Free, order: DeviceOrder | None, beside: Sequence[Shape] = ()
    ) -> Iterator[Devices]:
        """The choices for one pod, the best first. Of those that are alike to these shapes, only the first."""

    def is_free(self, node: NodeState, when: Free, devices: Devices) -> bool:
        """Whether an earlier choice can be made again."""

    def shortfall(self, node: NodeState, devices: Devices) -> Shortfall:
        """What must end for this choice to be free later."""

    def shortfalls(self, node: NodeState, weigh: Callable[[Shortfall], int | None]) -> Iterator[Shortfall]:
        """Those of the choices that are worth comparing. `weigh` gives the cost of ending one, if it can be ended."""

    def node_class(self, node: NodeState) -> Hashable:
        """It is equal for nodes whose devices can take the same pods."""


class KindFit(DeviceFit, Protocol):
    """The same, for one kind of device."""

    rule: ClassVar[str]
    """The name of the test that its devices in use make a node fail."""
    kinds: ClassVar[tuple[DeviceKind, ...]]

    def with_figures(self, details: Details, table: NodeTable, among: Mask) -> Details:
        """With its own numbers, if it is what rules out some of these nodes."""
