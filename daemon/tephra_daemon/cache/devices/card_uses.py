"""What is in use on each card, for one node and for columns of nodes."""

from collections.abc import Callable, Collection, Hashable

import numpy as np

from tephra_daemon.cache.cards import AWAITS_A_CORE, NO_CARD, SAME_JOB, Ask, CardUse, Inventory
from tephra_daemon.cache.model import ALLOCATED, IN_TRANSIT, ON_NODE_NOW, RESERVED, Free, NodeState, Task
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_events.model.devices import Device

Uses = tuple[CardUse, ...]
_UNKNOWN = -(2**63)
_MOST_USES, _MOST_FIGURES = 50_000, 256


def uses_on(node: NodeState, when: Free, gone: Collection[Task] = (), job: str = "") -> Uses:
    """As they are without the tasks that are `gone`. Those with a pod of `job` are marked."""
    if node.cards is None:
        return ()
    if when is Free.WHEN_EMPTY:
        return node.cards.unused
    return NodeCards.of(node, node.cards).uses(when, gone, job)


def marks_of(task: Task, job: str) -> int:
    rules = task.shape.cards.asks[0].marks & ~SAME_JOB if task.shape.cards else 0
    return rules | SAME_JOB if job and task.job and task.job.key == job else rules


class NodeCards:
    """The devices on each of a node's cards, at one version of the node."""

    def __init__(self, node: NodeState, cards: Inventory) -> None:
        self.version, self._unused = node.version, cards.unused
        self._on_card: list[list[tuple[Task, Device]]] = [[] for _ in cards.names]
        for task in node.tasks:
            for device in task.devices:
                if (index := cards.index_of(device)) is not None:
                    self._on_card[index].append((task, device))
        self._later = self._now = tuple(self._added_up(index, ALLOCATED) for index in range(len(cards.names)))
        if any(IN_TRANSIT[task.status] for task in node.tasks):
            self._now = tuple(use.and_also(self._added_up(i, ON_NODE_NOW)) for i, use in enumerate(self._later))

    @staticmethod
    def of(node: NodeState, cards: Inventory) -> "NodeCards":
        known: NodeCards | None = cards.use
        if known is None or known.version != node.version:
            known = cards.use = NodeCards(node, cards)
        return known

    def staying(self, index: int) -> list[tuple[Task, Device]]:
        """Those that will be on the card later."""
        return [(task, device) for task, device in self._on_card[index] if ALLOCATED[task.status]]

    def uses(self, when: Free, gone: Collection[Task], job: str) -> Uses:
        known = self._now if when is Free.NOW else self._later
        if not (gone or job):
            return known
        uses = list(known)
        for index, held in enumerate(self._on_card):
            if any(task in gone or (task.job and task.job.key == job) for task, _ in held):
                uses[index] = self._added_up(index, ALLOCATED, gone, job)
                if when is Free.NOW:
                    uses[index] = uses[index].and_also(self._added_up(index, ON_NODE_NOW, gone, job))
        return tuple(uses)

    def _added_up(self, index: int, counted: tuple[int, ...], gone: Collection[Task] = (), job: str = "") -> CardUse:
        use = self._unused[index]
        for task, device in self._on_card[index]:
            if counted[task.status] and task not in gone:
                awaits = AWAITS_A_CORE if task.status is RESERVED and not device.cores else 0
                use = use.plus(device, marks_of(task, job) | awaits)
        return use


class CardColumns:
    """The cards of all nodes, as a number for each distinct use. A figure is worked out once for each such number."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._depth = max([1, *(len(node.cards.names) for node in table.nodes if node.cards)])
        self._start_afresh()

    @staticmethod
    def of(table: NodeTable) -> "CardColumns":
        return table.derived("cards", lambda: CardColumns(table))

    def _start_afresh(self) -> None:
        self._uses, self._numbers = [NO_CARD], {NO_CARD: 0}
        self._figures: dict[Hashable, Ints] = {}
        self._cards: dict[Free, Ints] = {}
        self._versions: dict[Free, int] = {}

    def figures(self, key: Hashable, figure: Callable[[CardUse], int], when: Free, rows: Ints | slice) -> Ints:
        """A row for each card's index, and a column for each node. Equal keys must stand for equal figures."""
        cards = self._synced(when)
        numbers = cards[:, rows] if isinstance(rows, slice) else cards.take(rows, axis=1)
        known = self._figures.get(key)
        if known is None or len(known) < len(self._uses):
            known = self._grown(key, known)
        found: Ints = known.take(numbers)
        if found.min(initial=0) == _UNKNOWN:
            for number in set(numbers[found == _UNKNOWN].tolist()):
                known[number] = figure(self._uses[number])
            found = known.take(numbers)
        return found

    def suited(self, ask: Ask) -> Mask:
        """The nodes with a card of a type and mode that it takes."""
        suits = self.figures((ask, "suits"), lambda use: ask.suits(use.kind), Free.WHEN_EMPTY, slice(None))
        suited: Mask = suits.sum(axis=0) > 0
        return suited

    def _grown(self, key: Hashable, known: Ints | None) -> Ints:
        grown = self._figures[key] = np.full(2 * len(self._uses), _UNKNOWN, np.int64)
        if known is not None:
            grown[: len(known)] = known
        if len(self._figures) > _MOST_FIGURES:
            del self._figures[next(iter(self._figures))]
        return grown

    def _synced(self, when: Free) -> Ints:
        if len(self._uses) > _MOST_USES + self._depth * self._table.size * len(Free):
            self._start_afresh()
        table, seen = self._table, self._versions.get(when)
        if seen is None or (seen != table.version and when is not Free.WHEN_EMPTY):
            rows = None if seen is None else table.touched_since(seen)
            if rows is None:
                self._cards[when] = np.zeros((self._depth, table.size), np.int64)
            for row in range(table.size) if rows is None else set(rows):
                uses = uses_on(table.nodes[row], when)
                self._cards[when][: len(uses), row] = list(map(self._number, uses))
            self._versions[when] = table.version
        return self._cards[when]

    def _number(self, use: CardUse) -> int:
        number = self._numbers.setdefault(use, len(self._uses))
        if number == len(self._uses):
            self._uses.append(use)
        return number
