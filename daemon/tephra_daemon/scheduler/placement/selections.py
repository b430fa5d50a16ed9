"""The ways to choose just enough of a job's tasks to reach its minimum."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest
from itertools import islice
from typing import NamedTuple

from tephra_daemon.cache.model import Status, SubJob, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.sub_groups import MOST_CHOICES, by_sub_job, sub_job_choices


class Need(NamedTuple):
    """How many more tasks a job needs, and how many of those must have each role."""

    pods: int
    roles: Mapping[str, int] = {}
    groups: Mapping[int, int] = {}
    """How many sub-groups of each policy must start."""
    counted: tuple[Status, ...] = ()
    """The statuses that count toward a sub-group's size, beside running."""

    def met_by(self, tasks: Sequence[Task]) -> bool:
        roles = Counter(task.pod.role for task in tasks) if self.roles else Counter()
        return len(tasks) >= self.pods and all(roles[role] >= gap for role, gap in self.roles.items())


def total_request(tasks: Sequence[Task]) -> Resources:
    total = Resources()
    for task in tasks:
        total.add(task.shape.request)
    return total


def selections(placer: Placer, tasks: Sequence[Task], need: Need) -> Iterator[list[Task]]:
    """Earlier tasks first. Of tasks that can take each other's place, only the first few are ever chosen."""
    job = tasks[0].job if tasks else None
    if job and job.group and job.group.sub_groups:
        return _with_sub_groups(placer, tasks, need)
    return _among(placer, tasks, need)


def _with_sub_groups(placer: Placer, tasks: Sequence[Task], need: Need) -> Iterator[list[Task]]:
    """The first tasks of the sub-groups that start, and then any others of those or of the ones that run."""
    sub_jobs = by_sub_job(tasks)
    for starting in islice(sub_job_choices(sub_jobs, dict(need.groups), need.pods, need.counted), MOST_CHOICES):
        gaps = {
            sub_job: sub_job.gap(*need.counted)
            for sub_job in sub_jobs
            if sub_job in starting or not sub_job.gap(*need.counted)
        }
        core = [task for sub_job, gap in gaps.items() for task in sub_jobs[sub_job][:gap]]
        others = [task for sub_job, gap in gaps.items() for task in sub_jobs[sub_job][gap:]]
        roles = Counter(need.roles) - Counter(task.pod.role for task in core)
        pods = max(need.pods - len(core), roles.total())
        yield from (core + more for more in (_among(placer, others, Need(pods, roles)) if pods else [[]]))


def _among(placer: Placer, tasks: Sequence[Task], need: Need) -> Iterator[list[Task]]:
    grouped: dict[tuple[Fit, str, SubJob | None], list[Task]] = {}
    for task in tasks:
        grouped.setdefault((placer.fit(task), task.pod.role, task.sub_job), []).append(task)
    groups = [members[: fit.view.slots_when_empty()] for (fit, _, _), members in grouped.items()]
    groups = [members for members in groups if members]
    if len(groups) == 1 and not need.roles:
        yield from [groups[0][: need.pods]] if len(groups[0]) >= need.pods else ()
        return
    rank = {task: i for i, task in enumerate(tasks)}
    for counts in _counts([(members[0].pod.role, len(members)) for members in groups], need):
        chosen = (task for members, count in zip(groups, counts, strict=True) for task in members[:count])
        yield sorted(chosen, key=rank.__getitem__)


def _counts(groups: list[tuple[str, int]], need: Need) -> Iterator[list[int]]:
    """Every list of counts that meets the need, in descending order. The bounds leave no dead ends."""
    ahead: Counter[str] = Counter()
    for role, size in groups:
        ahead[role] += size
    if ahead.total() < need.pods or any(ahead[role] < gap for role, gap in need.roles.items()):
        return
    wanted, pods = Counter(need.roles), need.pods
    chosen: list[tuple[int, int]] = []  # each group's count, and the least that it may be

    def take(index: int, count: int, step: int) -> None:
        nonlocal pods
        role, size = groups[index]
        ahead[role] -= size * step
        wanted[role] -= count * step
        pods -= count * step

    while True:
        for index in range(len(chosen), len(groups)):
            role, size = groups[index]
            most = min(size, pods - sum(gap for other, gap in wanted.items() if other != role and gap > 0))
            chosen.append((most, max(0, wanted[role] - (ahead[role] - size), pods - (ahead.total() - size))))
            take(index, most, 1)
        yield [count for count, _ in chosen]
        while chosen:
            count, least = chosen.pop()
            take(len(chosen), count, -1)
            if count > least:
                take(len(chosen), count - 1, 1)
                chosen.append((count - 1, least))
                break
        else:
            return


def least_request(tasks: Sequence[Task], count: int) -> dict[str, int]:
    """No `count` of the tasks request less than this."""
    shape = tasks[0].shape
    if all(task.shape is shape for task in tasks):
        return {name: amount * count for name, amount in shape.request}
    return {name: sum(nsmallest(count, (task.shape.amounts[name] for task in tasks))) for name in total_request(tasks)}
