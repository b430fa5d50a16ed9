"""Why a pod went to its node: every scoring plugin is asked again, in the state from just before the choice."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct

from tephra_daemon.cache.model import BOUND, PENDING, SubJob, Task
from tephra_daemon.cache.table import Floats
from tephra_daemon.scheduler.packing.rejections import explain_rejections
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.views import NO_FIT
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.topology.domains import Region
from tephra_events.model.decisions import Bind, Decision, Evict, Reserve
from tephra_replay.explain.eviction import Spared, eviction
from tephra_replay.explain.trace import Trace, move_of

_RUNNERS_UP = 4

Basis = Literal["score", "tie", "only", "eviction", "nominated", "job"]
BASIS_TEXTS: dict[Basis, str] = {
    "score": "that node had the highest score",
    "tie": "that node tied for the highest score, and is first by name",
    "only": "no other node had enough free capacity and passed every rule",
    "eviction": "pods were evicted from that node for it",
    "nominated": "the pod was nominated for that node, which overrides scores",
    "job": "another node scored higher, but the job as a whole needed the pod there",
}


class Score(Struct, frozen=True):
    """A node's score, in total and by plugin."""

    node: str
    total: float
    plugins: dict[str, float]


class Placement(Struct, frozen=True):
    """Why a pod got its node, which comes first in `scores`. The basis `job` means that its job's plan decided."""

    decision: Bind | Reserve
    basis: Basis
    fitting: int
    rejected: dict[str, int]
    scores: list[Score]
    evicted: list[str]
    """The pods that were evicted from that node for its job. The counts and scores are those with them gone."""
    elsewhere: list[Spared]
    """What evicting from other nodes would have done."""


def placement(trace: Trace, decision: Bind | Reserve) -> Placement | None:
    """None if the session now comes out differently. Rewinds the trace."""
    session, steps = trace.session, trace.session.staging.steps
    attempt = next(
        (attempt for attempt in trace.attempts for made in attempt.decisions if _is_the_same(made, decision)), None
    )
    if attempt is None:
        return None
    task, node = session.cluster.tasks[decision.pod], session.cluster.nodes[decision.node]
    # A later step may have pipelined the pod instead of binding it, as when a volume must be bound first.
    chosen = max(index for index in attempt.steps if steps[index].task is task and steps[index].status is PENDING)
    trace.rewind(chosen + 1)
    now = task.status is BOUND
    trace.rewind(chosen, attempt)
    with session.placer.confined(regions := trace.regions[chosen]):
        fit = session.placer.fit(task)
    totals = fit.scores(now).copy()
    if totals[node.row] == NO_FIT:
        return None
    rejected = dict(explain_rejections(fit, task, pods_needed=1, pods_found=0).rejected)
    ranked = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals > NO_FIT)].tolist()
    rows = [node.row, *[row for row in ranked[: _RUNNERS_UP + 1] if row != node.row][:_RUNNERS_UP]]
    by_plugin, nodes = _by_plugin(session, task, regions, now), session.cluster.table.nodes
    scores = [
        Score(nodes[r].name, float(totals[r]), {name: float(p[r]) for name, p in by_plugin.items()}) for r in rows
    ]
    victims = [d for d in attempt.decisions if isinstance(d, Evict) and d.node == decision.node]
    basis = "eviction" if victims else _basis(task, scores, best=ranked[0] == node.row)
    evicting = eviction(trace, victims[0]) if victims else None
    elsewhere = [spared for spared in (evicting.spared if evicting else ()) if spared.node != decision.node]
    return Placement(decision, basis, len(ranked), rejected, scores, [victim.pod for victim in victims], elsewhere)


def _is_the_same(made: Decision, recorded: Bind | Reserve) -> bool:
    return isinstance(made, type(recorded)) and move_of(made) == move_of(recorded)


def _by_plugin(session: Session, task: Task, regions: Mapping[SubJob, Region], now: bool) -> dict[str, Floats]:
    """A placer with one scorer gives that scorer's part. The filters stay, since some scale over the nodes that fit."""
    by_plugin = {}
    for plugin in session.policy.scorers:
        placer = Placer(session.cluster, session.policy.filters, [plugin])
        placer.note_reservations()
        with placer.confined(regions):
            by_plugin[plugin.name] = placer.fit(task).scores(now)
    return by_plugin


def _basis(task: Task, scores: list[Score], *, best: bool) -> Basis:
    if len(scores) == 1:
        return "only"
    if task.pod.nominated_node == scores[0].node:
        return "nominated"
    if not best:
        return "job"
    return "tie" if scores[0].total == scores[1].total else "score"
