"""A waiting job's place in its queue, and an estimate of its start."""

from collections.abc import Iterator
from statistics import median_low
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.model import BOUND, RELEASING, Job, Task
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.actions.reserve.ends import NO_END, planned_end_us
from tephra_events.model.changes import Change
from tephra_events.model.reasons import Reason
from tephra_events.model.times import MINUTE_US
from tephra_replay.explain.claim_holders import releasing_claims
from tephra_replay.explain.supposing import delete, put, sessions_after, with_claims_cleared
from tephra_replay.explain.waiting import Why
from tephra_replay.forks import Patience
from tephra_replay.lines import IN_LINE, line_of

_MOST_STEPS = 40
_MIN_USEFUL_AGE_US = MINUTE_US

Basis = Literal["reservation", "backoff", "run-times", "pod-ages", "min-run-time", "none"]
_Estimate = tuple[int | None, Basis, str]


class Outlook(Struct, frozen=True):
    """Where a job stands among those of its queue that wait for their turn, and when it may start."""

    place: int | None
    """From 1. None if it waits for something else than its turn."""
    of: int
    start_us: int | None
    basis: Basis
    text: str
    """What the estimate rests on, or why there is none."""
    others_hold: bool = True
    """Whether another job has a pod on a node, or one that is pipelined."""


def outlook(engine: Engine, job: Job, why: Why, now_us: int, trials: Patience | None) -> Outlook:
    """Without `trials` no session is run, so only what the scheduler has settled gives an estimate."""
    line = line_of(engine.survey(), job.queue) if job.queue else []
    others_hold = any(task.job not in (None, job) for node in engine.cluster.nodes.values() for task in node.tasks)
    if job not in line or why.reason not in IN_LINE:
        return Outlook(None, len(line), None, "none", "it will not start just by waiting", others_hold)
    estimate = _scheduled(job, why) or (
        _forecast(engine, job, now_us, trials) if trials else (None, "none", "none was sought")
    )
    until_us = why.details.protected_until_us
    if until_us and not (estimate[1] == "run-times" and (estimate[0] or 0) <= until_us):
        estimate = until_us, "min-run-time", "when the minimum run time of its victims ends"
    return Outlook(line.index(job) + 1, len(line), *estimate, others_hold)


def _scheduled(job: Job, why: Why) -> _Estimate | None:
    """An estimate from what the scheduler has already decided."""
    if why.reason == Reason.PAUSED:
        return None, "none", "scheduling is paused"
    if why.reason == Reason.BACKOFF:
        return why.details.until_us, "backoff", "when its backoff ends"
    if why.reason == Reason.VOLUME_BINDING:
        return None, "reservation", "it will start once its PersistentVolumeClaims are bound"
    if releasing_claims(job.reserved):
        return None, "reservation", "it will start once the claims that have its devices are deallocated"
    if job.reserved:
        return None, "reservation", "it will start once the terminating pods on its nodes have gone"
    if why.details.expected_start_us:
        return why.details.expected_start_us, "run-times", "if the pods on the nodes reserved for it end on time"
    return None


def _forecast(engine: Engine, job: Job, now_us: int, patience: Patience) -> _Estimate:
    """Sessions are run forward as pods end, so the order, the quotas and the job's size all count."""
    ends = _Ends(engine, now_us)
    if not ends.in_order():
        return None, "none", "no pod declares a run time, and no pod has run long enough to base a guess on"
    try:
        start_us = patience.result_of(lambda: _run_forward(engine, job, ends, now_us))
    except TimeoutError:
        return None, "none", "the forecast takes too long here, but `tephra explain` has no time limit"
    if start_us is None:
        return None, "none", "it did not start in a simulation that ended the pods whose end can be predicted"
    if ends.typical_us is None:
        return start_us, "run-times", "if pods end at their declared run times and no new job arrives"
    return start_us, "pod-ages", "if each pod runs as long again as it has so far and no new job arrives"


class _Ends:
    """When pods are taken to end. Run times have a long tail, so a pod's age is a fair guess at what it has left."""

    def __init__(self, engine: Engine, now_us: int) -> None:
        self._cluster, self._now_us = engine.cluster, now_us
        ages = [now_us - _started_us(task) for task in self._running() if planned_end_us(task) == NO_END]
        ages = [age_us for age_us in ages if age_us >= _MIN_USEFUL_AGE_US]
        self.typical_us = median_low(ages) if ages else None
        """The run time that is assumed for a pod that has only just started, or has not yet."""

    def in_order(self) -> list[tuple[int, Task]]:
        ends = ((self._end_us(task), task) for task in self._running())
        return sorted((end for end in ends if end[0] < NO_END), key=lambda end: end[0])

    def _running(self) -> Iterator[Task]:
        return (task for task in self._cluster.tasks.values() if task.status is BOUND and task.job)

    def _end_us(self, task: Task) -> int:
        if (planned_us := planned_end_us(task)) < NO_END or self.typical_us is None:
            return planned_us
        age_us = self._now_us - _started_us(task)
        return self._now_us + age_us if age_us >= _MIN_USEFUL_AGE_US else _started_us(task) + self.typical_us


def _started_us(task: Task) -> int:
    return task.bind.time_us if task.bind else task.pod.started_us or task.pod.created_us or 0


def _run_forward(engine: Engine, job: Job, ends: _Ends, now_us: int) -> int | None:
    """The first steps take one end each, and later ones ever more, so that a long wait takes few sessions."""
    pending = dict(job.pending)
    for step in range(_MOST_STEPS):
        if not (coming := ends.in_order()):
            break
        now_us = max(now_us, coming[min(int(1.25**step), len(coming)) - 1][0])
        ended = (task for end_us, task in coming if end_us <= now_us)
        changes: list[Change] = [put(replace(t.pod, node=t.node.name, phase="Succeeded")) for t in ended if t.node]
        for _ in range(2):  # the second time, for the victims of the first
            changes += [delete(task.pod) for task in engine.cluster.tasks.values() if task.status is RELEASING]
            if changes:
                list(sessions_after(engine, with_claims_cleared(engine, changes), now_us))
            changes = []
        has_started = not job.gap() and any(task.status is BOUND for task in pending)
        if has_started or (not pending and job.phase != "Pending"):
            return now_us
    return None
