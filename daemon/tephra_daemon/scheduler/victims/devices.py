"""The victims that free a pod's devices on a node. Each choice of devices is a cover of its own."""

from collections.abc import Iterator, Sequence
from functools import partial

from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.devices.interface import Shortfall
from tephra_daemon.cache.model import BOUND, NodeState
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.victims.cover import Offered, Vector, cheapest_cover

Problem = tuple[Vector, Offered]
"""Some deficits, and what each victim gives toward them."""


def with_each_choice(node: NodeState, shape: Shape, problem: Problem) -> Iterator[Problem]:
    """The problem with what each choice of devices adds to it, unless that leaves nothing to cover."""
    victims = [victim for victim, _ in problem[1]]
    offered = {task for victim in victims for task in victim.tasks}
    for shortfall in device_fit(shape).shortfalls(node, partial(_weight, victims)):
        can_end = all(
            sum([n for task, n in lack.gives.items() if task in offered]) >= lack.amount for lack in shortfall
        )
        if can_end and (shortfall or problem[0]):
            yield with_shortfall(problem, shortfall)


def with_shortfall(problem: Problem, shortfall: Shortfall) -> Problem:
    def gives(victim: Victim) -> Iterator[int]:
        running = [task for task in victim.tasks if task.status is BOUND]
        return (sum([lack.gives.get(task, 0) for task in running]) for lack in shortfall)

    deficits, offered = problem
    return (*deficits, *(lack.amount for lack in shortfall)), [(v, (*given, *gives(v))) for v, given in offered]


def _weight(victims: Sequence[Victim], shortfall: Shortfall) -> int | None:
    found = cheapest_cover(*with_shortfall(((), [(v, ()) for v in victims]), shortfall), None) if shortfall else []
    return None if found is None else sum(victim.weight for victim in found)
