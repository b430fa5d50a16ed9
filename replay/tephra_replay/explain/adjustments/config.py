"""Another configuration of the scheduler."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from tephra_daemon.cache.model import Job
from tephra_daemon.scheduler.session.session import DEFRAGMENT, Session
from tephra_daemon.scheduler.victims.units import LAST_RETRY
from tephra_daemon.scheduler.waits import EVICTIONS
from tephra_events.model.reasons import Reason
from tephra_replay.explain.adjustments.adjustment import CONFIG, Adjustment, Document, Step
from tephra_replay.explain.waiting import Why

_GANG_VOTES = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}
_MOST_SEARCH_BUDGET = 10**7


def other_config(session: Session, job: Job, met: Sequence[Why]) -> Iterator[Adjustment]:
    """Only those that bear on what the job has `met`: its reason, and what each action ran into."""
    yield from (
        _edit(f"set {name}: {str(value).lower()}", _setting, name, value) for name, value in _settings(session, met)
    )
    actions = session.policy.config.actions
    for action in _missing_actions(session, job, met):
        yield _edit(f"add the action {action}", _action, action)
    for why in met:
        if why.action in actions and why.action in _GANG_VOTES and "gang" in why.details.protected:
            flag = _GANG_VOTES[why.action]
            yield _edit(f"let whole gangs be evicted by setting {flag}: false for gang", _flag, "gang", flag)


def _settings(session: Session, met: Sequence[Why]) -> Iterator[tuple[str, object]]:
    settings, reasons = session.cluster.settings, {why.reason: why.details for why in met}
    if settings.pause:
        yield "pause", False
    if not settings.lend_shares and reasons.keys() & {Reason.QUEUE_SHARE, Reason.QUEUE_OVERUSED}:
        yield "lendShares", True
    if any(LAST_RETRY in why.details.protected for why in met):
        yield "protectLastRetry", False
    if (details := reasons.get(Reason.EVICTION_LIMIT)) and EVICTIONS in details.needed:
        yield "maxEvictionsPerMinute", details.limit[EVICTIONS] - details.free[EVICTIONS] + details.needed[EVICTIONS]
    if Reason.SEARCH_BUDGET_SPENT in reasons:
        yield "searchBudget", min(10 * settings.search_budget, _MOST_SEARCH_BUDGET)


def _missing_actions(session: Session, job: Job, met: Sequence[Why]) -> list[str]:
    """An action that evicts is worth a trial only if there are pods that it could take."""
    wanted = [why.details.subject for why in met if why.reason == Reason.NOT_TRIED]
    running = [other for other in session.cluster.jobs.values() if other.ready_count and other is not job]
    wanted += ["reclaim"] * any(other.queue is not job.queue for other in running)
    wanted += ["preempt"] * any(other.queue is job.queue and other.priority < job.priority for other in running)
    wanted += [DEFRAGMENT] * (bool(session.cluster.queue_tree.movable) or any(map(_says_movable, running)))
    actions = session.policy.config.actions
    return [action for action in dict.fromkeys(wanted) if action not in actions and f"gang{action}" not in actions]


def _says_movable(job: Job) -> bool:
    return bool(job.group and job.group.movable) or any(task.pod.movable for task in job.tasks)


def _edit(text: str, edit: Callable[..., Document], *arguments: object) -> Adjustment:
    return Adjustment(CONFIG, lambda _: Step(f"{text} in the configuration", (), partial(edit, *arguments)))


def _setting(name: str, value: object, document: Document) -> Document:
    return {**document, "tephra": {**document.get("tephra", {}), name: value}}


def _action(name: str, document: Document) -> Document:
    actions = document["actions"]
    return {**document, "actions": f"{name}, {actions}" if name == "enqueue" else f"{actions}, {name}"}


def _flag(plugin: str, flag: str, document: Document) -> Document:
    def edited(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {flag: False} if entry["name"] == plugin else entry

    return {**document, "tiers": [{"plugins": list(map(edited, tier["plugins"]))} for tier in document["tiers"]]}
