"""Finding tasks without looking at them all."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter

from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.cache.model import Task
from tephra_daemon.cache.podsets import PodSet, anchors_of, value_of
from tephra_daemon.cache.shapes import Shape

_FEW_PODS = 256


class TaskIndex:
    """The tasks by shape, cooldown and label. A label is indexed on first use, so unused ones cost nothing."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        self.by_shape: dict[Shape, dict[Task, None]] = {}
        self.with_cooldown: dict[Task, None] = {}
        self._by_key: dict[str, dict[str, dict[Task, None]]] = {}

    def add(self, tasks: Sequence[Task]) -> None:
        """The tasks have one shape and one cooldown."""
        of_shape = self.by_shape.get(tasks[0].shape) or self.by_shape.setdefault(tasks[0].shape, {})
        for task in tasks:
            of_shape[task] = None
        if tasks[0].pod.cooldown_until_us:
            self.with_cooldown |= dict.fromkeys(tasks)
        for key, index in self._by_key.items():
            _enter(index, key, tasks)

    def remove(self, task: Task) -> None:
        discard_from(self.by_shape, task.shape, task)
        self.with_cooldown.pop(task, None)
        for key, index in self._by_key.items():
            if (value := value_of(task.pod, key)) is not None:
                discard_from(index, value, task)

    def candidates(self, pods: PodSet) -> Iterable[Task]:
        """All the set's tasks are among them. A further anchor is tried only while the earlier ones leave many."""
        found = []
        for key, values in anchors_of(pods):
            if key not in self._by_key:
                _enter(self._by_key.setdefault(key, {}), key, self._tasks.values())
            groups = [self._by_key[key].get(value, {}) for value in values]
            found.append((sum(map(len, groups)), groups))
            if found[-1][0] <= _FEW_PODS:
                break
        return chain.from_iterable(min(found, key=itemgetter(0))[1]) if found else self._tasks.values()


def _enter(index: dict[str, dict[Task, None]], key: str, tasks: Iterable[Task]) -> None:
    for task in tasks:
        if (value := value_of(task.pod, key)) is not None:
            index.setdefault(value, {})[task] = None
