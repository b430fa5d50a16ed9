"""Choosing which of a job's sub-groups start. One starts whole or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, product

from tephra_daemon.cache.model import Job, Status, SubJob, Task

MOST_CHOICES = 64


def by_part(tasks: Iterable[Task]) -> dict[SubJob, list[Task]]:
    """Unstarted ones first, then by the highest pod priority, the first value as a number, and name."""
    parts: dict[SubJob, list[Task]] = {}
    for task in tasks:
        if task.part:
            parts.setdefault(task.part, []).append(task)
    if len(parts) < 2:
        return parts

    def order(part: SubJob) -> tuple[object, ...]:
        value = part.key[1][0] if part.policy else ""
        number = int(value) if value.isascii() and value.isdigit() and len(value) < 19 else 0
        return not part.gap(), -max(task.pod.priority or 0 for task in parts[part]), number, part.key

    return {part: parts[part] for part in sorted(parts, key=order)}


def lacking_groups(job: Job, *counted: Status) -> dict[int, int]:
    """How many more whole sub-groups each policy needs, by its index."""
    lacking = {index: policy.min_groups for index, policy in enumerate(job.group.sub_groups if job.group else ())}
    for part in job.parts.values():
        if part.policy and not part.gap(*counted):
            lacking[part.key[0]] -= 1
    return {index: count for index, count in lacking.items() if count > 0}


def part_choices(
    parts: dict[SubJob, list[Task]], lacking: dict[int, int], pods: int, counted: Sequence[Status]
) -> Iterator[list[SubJob]]:
    """Sets of sub-groups to start that give each policy what it lacks, and have enough pods with those that run."""
    unstarted = [part for part, members in parts.items() if 0 < part.gap(*counted) <= len(members)]
    running = sum(len(members) for part, members in parts.items() if not part.gap(*counted))
    of_policy = {index: [part for part in unstarted if part.key[0] == index] for index in lacking}
    if any(len(of_policy[index]) < count for index, count in lacking.items()):
        return
    for picks in islice(product(*(_some(of_policy[index], count) for index, count in lacking.items())), MOST_CHOICES):
        required = dict.fromkeys(part for pick in picks for part in pick)
        others = [part for part in unstarted if part not in required]
        largest = sorted((len(parts[part]) for part in others), reverse=True)
        enough = running + sum(len(parts[part]) for part in required)
        for count, size in enumerate((0, *largest)):
            enough += size
            if enough >= pods:
                yield from ([*required, *more] for more in _some(others, count))


def _some(parts: list[SubJob], count: int) -> Iterator[tuple[SubJob, ...]]:
    return islice(combinations(parts, count), MOST_CHOICES)
