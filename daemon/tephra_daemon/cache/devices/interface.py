"""What the scheduler asks of any kind of device."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from tephra_daemon.cache.cards import Ask, CardUse
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_events.model.devices import Devices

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

    def node_rules(self, table: NodeTable) -> Iterator[tuple[str, Mask]]:
        """The tests that no placement changes, by name."""

    def slots_on(self, node: NodeState, when: Free, gone: Collection[Task] = ()) -> int:
        """How many more pods the node's devices can take, at most."""

    def slots(self, table: NodeTable, when: Free, rows: Ints | slice) -> Ints:
        """As `slots_on`, for many nodes."""

    def assignments(self, node: NodeState, when: Free, order: DeviceOrder | None) -> Iterator[Devices]:
        """The choices for one pod, the best first. Of those that leave the node alike, only the first."""

    def is_free(self, node: NodeState, when: Free, devices: Devices) -> bool:
        """Whether an earlier choice can be made again."""

    def shortfall(self, node: NodeState, devices: Devices) -> Shortfall:
        """What must end for this choice to be free later."""

    def shortfalls(self, node: NodeState, weigh: Callable[[Shortfall], int | None]) -> Iterator[Shortfall]:
        """Those of the choices that are worth comparing. `weigh` gives the cost of ending one, if it can be ended."""

    def node_class(self, node: NodeState) -> Hashable:
        """It is equal for nodes whose devices can take the same pods."""

    def most_free(self, table: NodeTable, among: Mask) -> dict[str, int]:
        """Of any one device that suits the shape."""
