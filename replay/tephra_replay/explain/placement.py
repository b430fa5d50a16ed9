"""Why a pod went to its node: every scoring plugin is asked again, in the state from just before the choice."""

from typing import Literal

import numpy as np
from msgspec import Struct

from tephra_daemon.cache.model import HOLDING, Task
from tephra_daemon.cache.table import Floats
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.rejections import explain_rejections
from tephra_daemon.scheduler.placement.views import NO_ROOM
from tephra_daemon.scheduler.session import Session
from tephra_events.decisions import Bind, Evict, Reserve
from tephra_replay.explain.trace import Trace

_RUNNERS_UP = 4

Basis = Literal["score", "tie", "only", "eviction", "nominated", "job"]


class Score(Struct, frozen=True):
    node: str
    total: float
    plugins: dict[str, float]


class Placement(Struct, frozen=True):
    """`scores` starts with the chosen node. The basis `job` means that the job's other pods or its plan decided."""

    decision: Bind | Reserve
    basis: Basis
    fitting: int
    rejected: dict[str, int]
    scores: list[Score]
    evicted: list[str]
    """The pods that were evicted from that node for its job."""


def placement(trace: Trace, decision: Bind | Reserve) -> Placement | None:
    """None if the session now comes out differently. Rewinds the trace."""
    session, task = trace.session, trace.session.cluster.tasks.get(decision.pod)
    if task is None or task.node is None or task.node.name != decision.node:
        return None
    node, now = task.node, task.status is HOLDING
    step = max((index for index, step in enumerate(session.staging.steps) if step.task is task), default=None)
    if step is None:
        return None
    trace.rewind(step)
    fit = session.placer.fit(task)
    totals = fit.scores(now).copy()
    if totals[node.row] == NO_ROOM:
        return None
    rejected = dict(explain_rejections(fit, task, pods_needed=1, pods_found=0).rejected)
    ranked = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals > NO_ROOM)].tolist()
    rows = [node.row, *[row for row in ranked[: _RUNNERS_UP + 1] if row != node.row][:_RUNNERS_UP]]
    parts, nodes = _by_plugin(session, task, now), session.cluster.table.nodes
    scores = [Score(nodes[r].name, float(totals[r]), {name: float(p[r]) for name, p in parts.items()}) for r in rows]
    victims = (d for d in trace.decisions if isinstance(d, Evict) and d.for_job == decision.job)
    evicted = [victim.pod for victim in victims if victim.node == decision.node]
    basis = "eviction" if evicted else _basis(task, scores, best=ranked[0] == node.row)
    return Placement(decision, basis, len(ranked), rejected, scores, evicted)


def _by_plugin(session: Session, task: Task, now: bool) -> dict[str, Floats]:
    """A placer with one scorer gives that scorer's part. The filters stay, since some scale over the nodes that fit."""
    parts = {}
    for plugin in session.policy.scorers:
        placer = Placer(session.cluster, session.policy.filters, [plugin])
        placer.note_reservations()
        parts[plugin.name] = placer.fit(task).scores(now)
    return parts


def _basis(task: Task, scores: list[Score], *, best: bool) -> Basis:
    if len(scores) == 1:
        return "only"
    if task.pod.nominated_node == scores[0].node:
        return "nominated"
    if not best:
        return "job"
    return "tie" if scores[0].total == scores[1].total else "score"
