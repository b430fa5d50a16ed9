"""Which pods must end before a pod's claims can be allocated on a node."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from tephra_daemon.cache.devices.claim_uses import holders_of, in_use, stays
from tephra_daemon.cache.devices.interface import Lack, Shortfall
from tephra_daemon.cache.dra.allocator import Problem, first_solution, solutions, taken_by
from tephra_daemon.cache.dra.masks import members, union
from tephra_daemon.cache.model import Free, NodeState, Task

_MOST_SOLUTIONS, _MOST_SHORTFALLS = 512, 48
_NEVER = Lack(1, {})


def each_shortfall(
    node: NodeState, problem: Problem, joined: int, weigh: Callable[[Shortfall], int | None]
) -> Iterator[Shortfall]:
    """`joined` are the devices of the pod's claims that are allocated already."""
    used = in_use(node, Free.LATER) | joined
    if first_solution(problem, used) is not None:
        yield ()
        return
    holders = {index: _staying(node, index) for index in members(used & ~joined & ~node.dra.earmarked)}
    if (lack := _by_counting(problem, used, holders)) is not None:
        yield (lack,)
        return
    by_holders = {tasks: weigh([_all_of(tasks)]) for tasks in dict.fromkeys(holders.values()) if tasks}
    weights = {index: weight for index, tasks in holders.items() if (weight := by_holders.get(tasks)) is not None}
    fixed = used & ~union(1 << index for index in weights)
    order = sorted(range(problem.size), key=lambda index: weights.get(index, -1))
    traits = [holders.get(index) for index in range(problem.size)]
    found: dict[tuple[int, tuple[int, ...]], int] = {}
    for solution in islice(solutions(problem, fixed, traits, order), _MOST_SOLUTIONS):
        taken = taken_by(problem, solution)
        found.setdefault((taken & used, problem.counters.left(used | taken)), taken)

    def least_weight(taken: int) -> int:
        return sum({holders[index]: weights[index] for index in members(taken & used)}.values())

    yield from (shortfall_of(node, taken) for taken in sorted(found.values(), key=least_weight)[:_MOST_SHORTFALLS])


def shortfall_of(node: NodeState, taken: int) -> Shortfall:
    """The holders of these devices, and enough of those that draw on the same counters."""
    used, counters = in_use(node, Free.LATER), node.dra.counters
    holders = [_staying(node, index) for index in members(taken & used)]
    if not all(holders):
        return (_NEVER,)
    lacks = [_all_of(tuple(task for tasks in holders for task in tasks))] if holders else []
    for counter, amount in counters.overdrawn(used, taken).items():
        gives: Counter[Task] = Counter()
        for index in members(used & ~taken):
            for task in _staying(node, index)[:1]:  # the search checks that a shared device does come free
                gives[task] += dict(counters.draws[index]).get(counter, 0)
        lacks.append(Lack(amount, gives))
    return lacks


def _by_counting(problem: Problem, used: int, holders: dict[int, tuple[Task, ...]]) -> Lack | None:
    """For one plain request, among devices that no pods share, any that are enough in number will do."""
    if problem.constraints or problem.counters.draws or [len(one.choices) for one in problem.requests] != [1]:
        return None
    [choice] = problem.requests[0].choices
    held = [holders.get(index, ()) for index in members(choice.eligible & used)]
    if choice.admin_access or not choice.devices or any(len(tasks) > 1 for tasks in held):
        return None
    return Lack(choice.devices - (choice.eligible & ~used).bit_count(), Counter(tasks[0] for tasks in held if tasks))


def _staying(node: NodeState, index: int) -> tuple[Task, ...]:
    """By name. Empty if the device stays in use whichever pods end."""
    holders = [holder for holder in holders_of(node, index) if stays(holder)]
    tasks = [holder for holder in holders if isinstance(holder, Task)]
    return tuple(sorted(tasks, key=lambda task: task.key)) if len(tasks) == len(holders) else ()


def _all_of(tasks: tuple[Task, ...]) -> Lack:
    gives = dict.fromkeys(tasks, 1)
    return Lack(len(gives), gives)
