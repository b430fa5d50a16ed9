"""The order in which waiting jobs have their turns. Every key ends in a unique name, so no two tie."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator
from enum import Enum, auto
from heapq import heapify, heappop, heappush

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.scheduler.framework.interface import Key
from tephra_daemon.scheduler.framework.job_classes import JobClass, Member
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_events.model.quantity import PODS


class Line:
    """The jobs of a class that have yet to have their turn, or one job by itself."""

    def __init__(self, job_class: JobClass, queue: QueueState, job: Job, absent: Container[Job] | None = None) -> None:
        """`absent` are the members that have lines of their own. With None, nobody is behind the job."""
        self.job_class, self.queue, self.job, self._absent = job_class, queue, job, absent
        self.has_moved = False
        """Whether one of its jobs has got somewhere in this session."""

    @property
    def is_whole_class(self) -> bool:
        return self._absent == () and not self.has_moved

    def behind(self) -> Iterator[Job]:
        members, absent, job = self.job_class.members, self._absent, self.job
        if absent is None or (len(members) < 2 and (not members or members[0][2] is job)):
            return
        # A name followed by the least character sorts just after that name.
        start: Member = ((job.group and job.group.created_us) or 0, job.key + "\0", job)
        for index in range(bisect_left(members, start[:2]), len(members)):
            if members[index][2] not in absent:
                yield members[index][2]

    def advance(self) -> bool:
        """False if there is no further job."""
        following = next(self.behind(), None)
        self.job = following or self.job
        return following is not None

    def split_off(self) -> "Line":
        """A line for the first job alone."""
        line = Line(self.job_class, self.queue, self.job)
        line.has_moved = True
        return line


def lines_of(classes: Iterable[JobClass], singled_out: dict[JobClass, list[Job]]) -> list[Line]:
    """In no stated order."""
    lines = []
    for job_class in classes:
        if queue := job_class.queue:
            if singles := singled_out.get(job_class, ()):
                lines += [Line(job_class, queue, job) for job in singles]
            if (
                first := next((job for job in job_class.jobs() if job not in singles), None)
                if singles
                else job_class.first
            ):
                lines.append(Line(job_class, queue, first, singles))
    return lines


class Turn(Enum):
    """How a line's turn ended."""

    SKIPPED = auto()
    """Nothing was tried. The line leaves, and its queue goes on with the next."""
    FAILED = auto()
    """The line leaves."""
    NEXT = auto()
    """The line's next job has a turn, in its own place in the order."""
    AGAIN = auto()
    """As NEXT, and this job wants another turn."""


class Turns:
    """One pass over some lines. The first job of the first queue has a turn, and both are ranked again."""

    def __init__(self, policy: Policy, lines: Iterable[Line], more_queues: Collection[QueueState] = ()) -> None:
        """Lines of the further queues may `join` later."""
        self._policy, self._more_queues = policy, more_queues
        self._lines: dict[QueueState, list[tuple[Key, Line]]] = {queue: [] for queue in more_queues}
        for line in lines:
            self._lines.setdefault(line.queue, []).append((policy.job_key(line.job), line))
        for waiting in self._lines.values():
            heapify(waiting)
        self._reached: dict[QueueState, Key] = {}

    def join(self, line: Line) -> bool:
        """False if the pass is beyond its place already."""
        key = self._policy.job_key(line.job)
        if line.queue in self._reached and key < self._reached[line.queue]:
            return False
        heappush(self._lines[line.queue], (key, line))
        return True

    def run(self, turn: Callable[[Line], Turn], before_turn: Callable[[QueueState], None] = lambda _: None) -> None:
        policy = self._policy
        queues = [(policy.queue_key(queue), queue) for queue in self._lines]
        heapify(queues)
        subtrees = {queue: policy.subtree_of(queue) for queue in self._lines} if policy.ranks_subtrees else {}
        while queues:
            _, queue = heappop(queues)
            before_turn(queue)
            before = queue.allocated[PODS]
            if not self._serve(queue, turn):
                continue
            if subtrees and queue.allocated[PODS] != before:
                queues = self._reordered(queues, subtrees, subtrees[queue])
            if self._lines[queue] or queue in self._more_queues:
                heappush(queues, (policy.queue_key(queue), queue))

    def _serve(self, queue: QueueState, turn: Callable[[Line], Turn]) -> bool:
        """False if all its lines were skipped."""
        waiting, job_key = self._lines[queue], self._policy.job_key
        while waiting:
            key, line = heappop(waiting)
            if (outcome := turn(line)) is Turn.SKIPPED:
                continue
            self._reached[queue] = max(key, self._reached.get(queue, key))
            if outcome is Turn.AGAIN:
                heappush(waiting, (job_key(line.job), line.split_off()))
            if outcome is not Turn.FAILED and line.advance():
                heappush(waiting, (job_key(line.job), line))
            return True
        return False

    def _reordered(
        self, queues: list[tuple[Key, QueueState]], subtrees: dict[QueueState, Hashable], served: Hashable
    ) -> list[tuple[Key, QueueState]]:
        queues = [(self._policy.queue_key(queue) if subtrees[queue] == served else key, queue) for key, queue in queues]
        heapify(queues)
        return queues
