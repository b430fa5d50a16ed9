"""What would let a job start. Each change is put into the state, a session is run, and both are undone."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.model import PENDING, RESERVED, Job, Task
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.recorder import Stamp
from tephra_events.decisions import Bind, Decision, Evict, JobStatus, Reserve
from tephra_events.objects import AnyObject
from tephra_events.reasons import Reason
from tephra_replay.explain.levers import QUOTA, Lever, Step, levers
from tephra_replay.manifests import to_manifest

_SOURCE = "explain"
_MOST_PAIRS_TRIED = 16
_MOST_PAIRS_SHOWN = 2

Result = Literal["bound", "reserved", "admitted"]


class Remedy(Struct, frozen=True):
    """With no `kinds`, the next session starts the job as things are."""

    kinds: list[str]
    text: str
    result: Result
    """What the session did for the job. One with no pods yet can only be admitted."""
    pods: int
    evictions: int
    manifests: list[dict[str, Any]]


class _Proof(NamedTuple):
    result: Result
    pods: int
    evictions: int


class _Trials:
    def __init__(self, engine: Engine, job: Job, task: Task | None, show: Callable[[int], None]) -> None:
        self._engine, self._job, self._show = engine, job, show
        self._task = task if task and not job.gap() else None
        """Below its minimum, it is the job that has to start."""
        self._unborn = job.phase == "Pending" and job.gap(RESERVED, PENDING) > 0
        self._known: dict[tuple[str, ...], _Proof | None] = {}

    def run(self, *steps: Step) -> _Proof | None:
        key = tuple(step.text for step in steps)
        if key not in self._known:
            self._show(len(self._known) + 1)
            self._known[key] = self._with(_merged(self._engine, steps)) if all(s.objects for s in steps) else None
        return self._known[key]

    def _with(self, objects: Sequence[AnyObject]) -> _Proof | None:
        engine, position = self._engine, self._engine.position
        originals = [engine.store.get(found.kind, found.key) for found in objects]
        for found in objects:
            engine.store.put(found, _SOURCE, position.change_total + 1, position.time_us)
        draft = engine.decide(Stamp(position.log_id, position.session + 1, position.time_us))
        proof = self._judge(draft.decisions, whole=not draft.session.policy.hold_gap(self._job))
        draft.undo()
        for found, original in zip(objects, originals, strict=True):
            engine.store.put(original, _SOURCE, 0, 0) if original else engine.store.delete(found.kind, found.key)
        return proof

    def _judge(self, decisions: Sequence[Decision], *, whole: bool) -> _Proof | None:
        key = self._job.key
        if self._unborn:
            status = next((d for d in decisions if isinstance(d, JobStatus) and d.job == key), None)
            admitted = status and status.phase != "Pending" and status.reason != Reason.NEVER_FITS
            return _Proof("admitted", 0, 0) if admitted else None
        placed = [d for d in decisions if isinstance(d, Bind | Reserve) and d.job == key]
        evictions = sum(isinstance(d, Evict) and d.for_job == key for d in decisions)
        if not (placed and whole) or (self._task and all(d.pod != self._task.key for d in placed)):
            return None
        bound = sum(isinstance(d, Bind) for d in placed)
        return _Proof("bound", bound, evictions) if bound else _Proof("reserved", len(placed), evictions)


def remedies(engine: Engine, job: Job, task: Task | None, show: Callable[[int], None]) -> list[Remedy]:
    """The least of each change that is enough, or else of pairs. The engine is good for nothing afterwards."""
    trials, session = _Trials(engine, job, task, show), engine.survey()
    tasks = sorted(job.pending, key=lambda other: (other is not task or job.gap() > 0, session.policy.task_key(other)))
    choices = levers(session, job, tasks)
    if engine.position.progressed and (proof := trials.run()):
        return [Remedy([], "nothing", *proof, [])]
    found = [_remedy(engine, trials, (lever, size)) for lever in choices if (size := _least(lever, trials.run))]
    return found or list(islice(_in_pairs(engine, trials, choices), _MOST_PAIRS_SHOWN))


def _in_pairs(engine: Engine, trials: _Trials, choices: list[Lever]) -> Iterator[Remedy]:
    pairs = (pair for pair in combinations(choices, 2) if pair[0].kind != pair[1].kind or pair[0].kind == QUOTA)
    for first, second in islice(pairs, _MOST_PAIRS_TRIED):
        if sizes := _least_of_both(trials, first, second):
            yield _remedy(engine, trials, (first, sizes[0]), (second, sizes[1]))


def _least_of_both(trials: _Trials, first: Lever, second: Lever) -> tuple[int, int] | None:
    utmost = first.pull(first.most)
    if not trials.run(utmost, second.pull(second.most)):
        return None
    size = _least(second, lambda step: trials.run(utmost, step)) or second.most
    return _least(first, lambda step: trials.run(step, second.pull(size))) or first.most, size


def _least(lever: Lever, run: Callable[[Step], _Proof | None]) -> int | None:
    """A size that is enough, where one less is not."""

    def enough(size: int) -> bool:
        return run(lever.pull(size)) is not None

    low, high = 0, min(lever.guess, lever.most)
    if enough(high):
        low, high = (0, high - 1) if high > 1 and enough(high - 1) else (high - 1, high)
    elif enough(lever.most):
        while not enough(high):
            low, high = high, min(2 * high, lever.most)
    else:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _remedy(engine: Engine, trials: _Trials, *pulls: tuple[Lever, int]) -> Remedy:
    steps = [lever.pull(size) for lever, size in pulls]
    proof = trials.run(*steps)
    assert proof
    manifests = [to_manifest(found) for found in _merged(engine, steps)]
    return Remedy([lever.kind for lever, _ in pulls], ", and ".join(step.text for step in steps), *proof, manifests)


def _merged(engine: Engine, steps: Sequence[Step]) -> list[AnyObject]:
    """Two changes may be to different fields of one object."""
    merged: dict[tuple[str, str], AnyObject] = {}
    for found in (found for step in steps for found in step.objects):
        key = found.kind, found.key
        if key in merged and (original := engine.store.get(*key)):
            fields = (name for name in found.__struct_fields__ if getattr(found, name) != getattr(original, name))
            merged[key] = replace(merged[key], **{name: getattr(found, name) for name in fields})
        else:
            merged[key] = found
    return list(merged.values())
