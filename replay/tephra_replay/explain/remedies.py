"""What would let a job start. Each change is applied to a copy of the state, and the next sessions are run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import combinations, islice
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.features.searches import SEARCHES, Searches
from tephra_daemon.cache.model import PENDING, RESERVED, Job, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT
from tephra_events.manifests.writers import to_manifest
from tephra_events.model.changes import Change, Configure
from tephra_events.model.decisions import Bind, Decision, Evict, Reserve
from tephra_events.model.objects import AnyObject
from tephra_events.model.reasons import Reason
from tephra_replay.devices.copies import NodeDevices
from tephra_replay.explain.adjustments import adjustments
from tephra_replay.explain.adjustments.adjustment import CONFIG, QUOTA, Adjustment, Document, Step
from tephra_replay.explain.supposing import SOURCE, put, sessions_after
from tephra_replay.explain.waiting import Why
from tephra_replay.forks import cores, in_order
from tephra_replay.seeker import HistorySeeker
from tephra_replay.state_manifests import with_config

_PRECISION = 20
_MOST_AT_ONCE = 4
"""Each fork ends up with its own copy of much of the state."""
_MOST_PAIRS_TRIED = 16
_MOST_PAIRS_SHOWN = 2
_ADD_UP = (QUOTA, CONFIG)
"""The kinds of which it may take two."""

Result = Literal["bound", "reserved", "admitted"]


class Remedy(Struct, frozen=True):
    """A change that was tried and lets the job start. With no `kinds`, the next session starts it as things are."""

    kinds: list[str]
    text: str
    result: Result
    """What the session did for the job. One with no pods yet can only be admitted."""
    pods: int
    evictions: int
    """All that follow the change, for whichever job."""
    placed_first: int
    """Pods of other jobs, which may take the new capacity and then have to be evicted from it."""
    manifests: list[dict[str, Any]]


class _Proof(NamedTuple):
    result: Result
    pods: int
    evictions: int
    placed_first: int = 0
    load: dict[str, int] = {}
    """What was placed until the job was, its own pods included."""


class _Trials:
    def __init__(self, engine: Engine, job: Job, task: Task | None, seeker: HistorySeeker) -> None:
        self._engine, self._job, self._seeker = engine, job, seeker
        self._task = task if task and not job.gap() else None
        """If the job is below `minMember`, the whole gang has to start and not just this pod."""
        self._has_no_pods = job.phase == "Pending" and job.gap(RESERVED, PENDING) > 0
        self._known: dict[tuple[str, ...], _Proof | None] = {}

    def run(self, *steps: Step) -> _Proof | None:
        key = tuple(step.text for step in steps)
        if key not in self._known:
            self._seeker.show_progress(lambda: f"looking for what would let it start: trial {len(self._known) + 1}")
            trial = partial(self._with, _changes(self._engine, steps))
            changes_something = all(step.objects or step.config for step in steps)
            try:
                self._known[key] = self._seeker.patience.result_of(trial) if changes_something else None
            except TimeoutError:
                self._known[key] = None
        return self._known[key]

    def _with(self, changes: Sequence[Change]) -> _Proof | None:
        Searches.of(self._engine.cluster).forget_job(self._job)  # its backoff would pass by itself
        decisions, proof = list[Decision](), None
        for decided in sessions_after(self._engine, changes):
            decisions += decided
            proof = proof or self._judge(decisions)
        # Other jobs may use the change to evict, too. One that costs the job its own pods is no help.
        evicted = [decision.job for decision in decisions if isinstance(decision, Evict)]
        return proof._replace(evictions=len(evicted)) if proof and self._job.key not in evicted else None

    def _judge(self, decisions: Sequence[Decision]) -> _Proof | None:
        job = self._job
        if self._has_no_pods:
            return _Proof("admitted", 0, 0) if job.phase != "Pending" and job.reason != Reason.NEVER_FITS else None
        placed = {d.pod: d for d in decisions if isinstance(d, Bind | Reserve) and d.job == job.key}
        if not placed or job.gap(RESERVED) or (self._task and self._task.key not in placed):
            return None
        bound, load = sum(isinstance(d, Bind) for d in placed.values()), Resources()
        last = max(decision.id for decision in placed.values())
        so_far = {d.pod for d in decisions if isinstance(d, Bind | Reserve) and d.id <= last}
        for key in so_far:
            load.add(self._engine.cluster.tasks[key].shape.request)
        if bound and not job.gap():
            return _Proof("bound", bound, 0, len(so_far) - len(placed), dict(load))
        return _Proof("reserved", len(placed), 0, len(so_far) - len(placed), dict(load))


def remedies(
    engine: Engine, job: Job, task: Task | None, why: Why, attempts: Sequence[Why], seeker: HistorySeeker
) -> list[Remedy]:
    """The least of each change that is enough, or else of pairs."""
    trials, session = _Trials(engine, job, task, seeker), engine.survey()
    tasks = sorted(job.pending, key=lambda other: (other is not task or job.gap() > 0, session.policy.task_key(other)))
    choices = adjustments(session, job, tasks, why, attempts, NodeDevices(stored.object for stored in engine.store))
    backs_off = any(Searches.of(engine.cluster).backs_off(job, one, engine.position.time_us) for one in SEARCHES)
    if (engine.position.progressed or backs_off) and (proof := trials.run()):
        return [Remedy([], "nothing", *proof[:4], [])]
    searches = (partial(_alone, engine, trials, adjustment) for adjustment in choices)
    found = [remedy for remedy in in_order(searches, min(cores(), _MOST_AT_ONCE)) if remedy]
    return found or list(islice(_in_pairs(engine, trials, choices), _MOST_PAIRS_SHOWN))


def _alone(engine: Engine, trials: _Trials, adjustment: Adjustment) -> Remedy | None:
    for one in (*adjustment.narrower, adjustment):
        if size := _least(one, trials.run):
            return _remedy(engine, trials, (one, size))
    return None


def _in_pairs(engine: Engine, trials: _Trials, choices: list[Adjustment]) -> Iterator[Remedy]:
    pairs = (pair for pair in combinations(choices, 2) if pair[0].kind != pair[1].kind or pair[0].kind in _ADD_UP)
    for first, second in islice(pairs, _MOST_PAIRS_TRIED):
        if sizes := _least_of_both(trials, first, second):
            yield _remedy(engine, trials, (first, sizes[0]), (second, sizes[1]))


def _least_of_both(trials: _Trials, first: Adjustment, second: Adjustment) -> tuple[int, int] | None:
    utmost = first.sized(first.most)
    if not trials.run(utmost, second.sized(second.most)):
        return None
    size = _least(second, lambda step: trials.run(utmost, step)) or second.most
    return _least(first, lambda step: trials.run(step, second.sized(size))) or first.most, size


def _least(adjustment: Adjustment, run: Callable[[Step], _Proof | None]) -> int | None:
    """A size that is enough, where one less is not; or for a large size, where a twentieth less is not."""
    low, high = 0, min(adjustment.guess, adjustment.most)
    if run(adjustment.sized(high)):
        size = high - 1
    elif utmost := run(adjustment.sized(adjustment.most)):
        low, high, size = high, adjustment.most, max(high + 1, adjustment.size_for(utmost.load))
    else:
        return None
    stride = max(1, size // _PRECISION)
    while high - low > max(1, high // _PRECISION):
        # Steps that grow lead away from the first size tried, until the answer is bracketed and they are halved.
        size = size if low < size < high else (low + high) // 2
        low, high, size = (low, size, size - stride) if run(adjustment.sized(size)) else (size, high, size + stride)
        stride *= 4
    return high


def _remedy(engine: Engine, trials: _Trials, *sizes: tuple[Adjustment, int]) -> Remedy:
    steps = [adjustment.sized(size) for adjustment, size in sizes]
    proof = trials.run(*steps)
    assert proof  # these sizes have been run before
    objects, config = _merged(engine, steps), _config_with(engine, steps)
    manifests = with_config(objects, config) if config else list(map(to_manifest, objects))
    return Remedy(
        [adjustment.kind for adjustment, _ in sizes], ", and ".join(step.text for step in steps), *proof[:4], manifests
    )


def _changes(engine: Engine, steps: Sequence[Step]) -> list[Change]:
    config = _config_with(engine, steps)
    return [*([Configure(source=SOURCE, config=config)] if config else ()), *map(put, _merged(engine, steps))]


def _config_with(engine: Engine, steps: Sequence[Step]) -> Document | None:
    """None if they leave the configuration as it is."""
    edits = [step.config for step in steps if step.config]
    return reduce(lambda document, edit: edit(document), edits, engine.config or HELM_DEFAULT) if edits else None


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
