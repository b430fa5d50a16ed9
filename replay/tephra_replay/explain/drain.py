"""What draining a node would do: it is cordoned in a fork of the state, its pods come back, and sessions are run."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.claims import entries_of
from tephra_daemon.cache.model import BOUND, RELEASING, RESERVED, Job, NodeState, Task
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.plugins.pdb import Pdb
from tephra_events.model.changes import Change
from tephra_events.model.decisions import Decision, Evict
from tephra_replay.devices.claims import claim_named
from tephra_replay.explain.supposing import delete, put, sessions_after, with_claims_cleared
from tephra_replay.forks import ForkedCall


class DrainedJob(Struct, frozen=True):
    """What a drain would mean for one job."""

    job: str
    pods: int
    """Those on the node."""
    restarts_whole: bool
    """Whether one of them is essential, so that all the job's pods would be recreated."""
    outcome: Literal["moves", "waits"]
    nodes: list[str]
    """Where its new pods would go."""
    evicted: list[str]
    """The pods that would be evicted for them."""
    reason: str | None
    stalled_pods: int
    """Its pods on other nodes, if it would be left below `minMember`."""
    budget_refuses: bool
    """Whether a PodDisruptionBudget would block the drain."""
    last_retry: bool
    """Whether the job would fail, since it has no restart left."""


class Drain(Struct, frozen=True):
    """The outcome of `kubectl drain`, if every pod's controller replaces it at once."""

    jobs: list[DrainedJob]
    other_pods: list[str]
    """Those of other schedulers, which would go too. The pods of DaemonSets stay."""


def drain(engine: Engine, node: NodeState, now_us: int) -> Drain:
    return ForkedCall(lambda: _drained(engine, node, now_us)).result()


def _drained(engine: Engine, node: NodeState, now_us: int) -> Drain:
    going = [task for task in node.tasks if task.status is BOUND and not task.pod.owner.startswith("DaemonSet/")]
    by_job: dict[Job, list[Task]] = {}
    for task in sorted(going, key=lambda task: task.key):
        if task.job:
            by_job.setdefault(task.job, []).append(task)
    budgets = cast(Pdb, engine.survey().policy.config.disruption_budgets)
    refused = {
        job
        for job, tasks in by_job.items()
        if job.queue and budgets.protects(Victim(job, job.queue, tasks, whole=False), AssumedEvictions(()))
    }
    remade = {job.key: _remade(job, tasks) for job, tasks in by_job.items()}
    others = [task for task in going if not task.job]
    changes: list[Change] = [put(replace(node.spec, cordoned=True))] if node.spec else []
    changes += [delete(task.pod) for task in (*others, *(t for t in node.tasks if t.status is RELEASING))]
    changes += _replacements(engine, list(chain.from_iterable(remade.values())))
    decisions = list(chain.from_iterable(sessions_after(engine, with_claims_cleared(engine, changes), now_us)))
    jobs = [
        _outcome(engine, job.key, tasks, remade[job.key], decisions, job in refused) for job, tasks in by_job.items()
    ]
    return Drain(jobs, sorted(task.key for task in others))


def _remade(job: Job, tasks: Sequence[Task]) -> Sequence[Task]:
    return [task for task in job.tasks if task.status is BOUND] if any(t.pod.essential for t in tasks) else tasks


def _replacements(engine: Engine, tasks: Sequence[Task]) -> Iterator[Change]:
    """A pod of the same name with another UID takes the place of the old one, with new claims from its templates."""
    for pod in (task.pod for task in tasks):
        unplaced = replace(pod, node="", nominated_node="", devices=(), phase="Pending", started_us=None)
        yield put(replace(unplaced, uid=(uid := f"{pod.uid}-again")))
        for entry, key in entries_of(pod):
            if entry.template and (claim := claim_named(engine.cluster, key)):
                yield put(replace(claim, owner_uid=uid, allocation=None, reserved_for=()))


def _outcome(
    engine: Engine,
    key: str,
    there: Sequence[Task],
    remade: Sequence[Task],
    decisions: Sequence[Decision],
    refused: bool,
) -> DrainedJob:
    new = [engine.cluster.tasks[task.key] for task in remade]
    job, moves = new[0].job, all(task.node for task in new)
    return DrainedJob(
        job=key,
        pods=len(there),
        restarts_whole=len(remade) > len(there),
        outcome="moves" if moves else "waits",
        nodes=sorted({task.node.name for task in new if task.node}),
        evicted=[d.pod for d in decisions if isinstance(d, Evict) and job and d.for_job == job.key],
        reason=job.reason if job and not moves else None,
        stalled_pods=job.counts[BOUND] if job and job.gap(RESERVED) else 0,
        budget_refuses=refused,
        last_retry=any(task.pod.last_retry for task in there),
    )
