"""A node after some session: what ran on it, why waiting jobs did not, and what a drain would do."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from tephra_daemon.cache.capacity import deficit_on
from tephra_daemon.cache.devices import kind_fits
from tephra_daemon.cache.model import ON_NODE_NOW, Free, NodeState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import PodDecision
from tephra_events.model.quantity import PODS
from tephra_events.model.times import DAY_US
from tephra_events.text import counted
from tephra_replay.delegation import ask, note_missing
from tephra_replay.explain.afterwards import afterwards
from tephra_replay.explain.answer import Answer
from tephra_replay.explain.as_made import ONLY_FACTS, limit_to_recorded_facts
from tephra_replay.explain.drain import Drain, drain
from tephra_replay.explain.node_states import DOWN, HAPPENED, Transition, state_of, transitions
from tephra_replay.formatting import amount_text, clock, main_resource, some
from tephra_replay.lines import IN_LINE
from tephra_replay.other_plugins import other_plugins_after
from tephra_replay.seeker import HistorySeeker, Moment, Span
from tephra_replay.subjects import Subject
from tephra_replay.views import NodeView, node_view, pod_state

_MOST_WAITING = 20


class Resident(Struct, frozen=True):
    """The pods that one job has on the node. Those of other schedulers have no job."""

    job: str | None
    queue: str | None
    pods: dict[str, int]
    requests: dict[str, int]


class KeptOff(Struct, frozen=True):
    """A waiting job, and what keeps its next pod off the node."""

    job: str
    why: str


class NodeExplanation(Answer, kw_only=True):
    """The answer of `explain --node`. A node that had been deleted by then, and has no pods left, is None."""

    node: NodeView | None = None
    last_change: Transition | None = None
    """When it last became ready, was cordoned, went NotReady or was deleted, if that was in the last day."""
    residents: list[Resident] = []
    pods_lost: list[str] = []
    """The pods that it had when it was lost, and no longer has."""
    kept_off: list[KeptOff] = []
    drain: Drain | None = None


def explain_node(
    seeker: HistorySeeker, name: str, moment: Moment, *, draining: bool
) -> tuple[NodeExplanation, Position]:
    engine, number, maker = seeker.engine_after(moment.session), moment.session, seeker.maker(moment.session)
    position, node = engine.position, engine.cluster.nodes.get(name)
    moment = Moment(number, max(moment.time_us, position.time_us))
    found = NodeExplanation(
        kind="node", name=name, session=number, time_us=position.time_us, asked_us=moment.time_us, made_by=maker
    )
    found.last_change = next(transitions(seeker, {name}, number, moment.time_us - DAY_US), None)
    if not (node or found.last_change):
        raise Subject("node", name).not_found(seeker, engine.cluster, number, f"up to session {number}")
    if node:
        found.node, found.residents = node_view(node, engine.cluster.settings.sharing), _residents(node)
    if (change := found.last_change) and change.state in DOWN:
        found.pods_lost = sorted(
            key for key, _ in _pods_on(seeker.engine_after(change.session - 1), name) - _pods_on(engine, name)
        )
    words = ["explain", f"--node={name}", f"--at={number}", *["--drain"] * draining]
    if maker.release and (theirs := ask(seeker, maker, Span(number, number), words, NodeExplanation)):
        found.kept_off, found.drain = theirs.kept_off, theirs.drain
        limit_to_recorded_facts(seeker, found, theirs.other_plugins)
    elif not maker.has_this_engine:
        found.recorded_only = True
        if maker.release:
            note_missing(seeker, maker, f"session {number}", ONLY_FACTS)
        else:
            seeker.notes.append(f"{maker} ran session {number} and cannot explain a node, so --engine does not help")
    elif others := other_plugins_after(seeker, engine):
        limit_to_recorded_facts(seeker, found, others)
    elif node:
        found.kept_off = list(_kept_off(engine, node)) if state_of(node.spec) == "Ready" else []
        found.drain = drain(engine, node, moment.time_us) if draining else None
    state = {name: state_of(node.spec if node else None)}
    found.afterwards = afterwards(seeker, moment, name, lambda d: isinstance(d, PodDecision) and d.node == name, state)
    found.verdict = _on_drain(name, found.drain, state[name]) if found.drain else _verdict(found)
    if draining and found.recorded_only:
        since = found.other_plugins[0] if found.other_plugins else f"{maker} ran that session"
        found.verdict[1:] = [f"What a drain would do is not known, since {since}."]
    return found, position


def _pods_on(engine: Engine, name: str) -> set[tuple[str, str]]:
    node = engine.cluster.nodes.get(name)
    return {(task.key, task.pod.uid) for task in (node.tasks if node else ()) if ON_NODE_NOW[task.status]}


def _residents(node: NodeState) -> list[Resident]:
    found = []
    for job in sorted({task.job for task in node.tasks}, key=lambda job: (job is None, job and job.key)):
        tasks, requests = [task for task in node.tasks if task.job is job], Resources()
        for task in tasks:
            requests.add(task.shape.request, ON_NODE_NOW[task.status])
        queue, pods = job.queue.name if job and job.queue else None, dict(Counter(map(pod_state, tasks)))
        found.append(Resident(job.key if job else None, queue, pods, without_pods(requests.present())))
    return found


def _kept_off(engine: Engine, node: NodeState) -> Iterator[KeptOff]:
    session = engine.survey()
    waiting = (job for job in engine.cluster.waiting if job.reason in IN_LINE and job.pending and not job.reserved)
    for job in sorted(waiting, key=session.policy.job_key)[:_MOST_WAITING]:
        task = min(job.pending, key=session.policy.task_key)
        failed = [rule.name for rule in session.placer.fit(task).view.rules if not rule.passed[node.row]]
        lacking = deficit_on(node, task.shape, 1)
        failed += [f"Insufficient {main_resource(lacking) if without_pods(lacking) else PODS}"] * bool(lacking)
        failed += [devices.rule for devices in kind_fits(task.shape) if not devices.slots_on(node, Free.LATER)]
        yield KeptOff(job.key, failed[0] if failed else f"one pod fits here, but the job is waiting: {job.reason}")


def _verdict(found: NodeExplanation) -> list[str]:
    node, change = found.node, found.last_change
    if change and change.state != "Ready":
        lost = f", and has lost {counted(len(found.pods_lost), 'pod')} since then" if found.pods_lost else ""
        first = f"Node {found.name} {HAPPENED[change.state]} at {clock(change.time_us, found.asked_us)}{lost}."
    elif node:
        resource = main_resource(node.allocatable)
        use = f"{amount_text(resource, node.used)} of its {amount_text(resource, node.allocatable)} {resource}"
        first = f"Node {node.name} is {node.state}, and {use} are in use by {counted(node.pods, 'pod')}."
    else:
        first = f"Node {found.name} has been deleted."
    if node and node.state != "Ready":
        to_do = "uncordon it" if node.state == "Cordoned" else "restore it"
        return [first, f"No pod will be placed on it until you {to_do}."]
    if node and node.cards_fault:
        return [first, f"No pod can get a shared GPU on it: {node.cards_fault}."]
    if node and node.pods_off_cards:
        pods = some(node.pods_off_cards, 2)
        return [first, f"Its GPUs may be fuller than shown, because Tephra cannot tell which are used by {pods}."]
    reasons = Counter(one.why for one in found.kept_off).most_common(1)
    return [first, *(f"Most waiting jobs are not on it for this reason: {why}." for why, _ in reasons)]


def _on_drain(name: str, outcome: Drain, state: str) -> list[str]:
    jobs, waiting = outcome.jobs, [one.job for one in outcome.jobs if one.outcome == "waits"]
    if not jobs:
        return [f"Draining {name} would evict no pod of Tephra's jobs."]
    evicted = sum(len(one.evicted) for one in jobs)
    fate = (
        f"{waiting[0] if len(waiting) == 1 else counted(len(waiting), 'job')} would have to wait"
        if waiting
        else "every pod would get another node"
    )
    fate += f", and {counted(evicted, 'other pod')} would be evicted for the replacements" if evicted else ""
    pods = f"{counted(sum(one.pods for one in jobs), 'pod')} of {counted(len(jobs), 'job')}"
    if failing := [one.job for one in jobs if one.last_retry]:
        advice = f"Wait if you can: {some(failing, 2)} has no retry left, and would fail."
    elif blocking := [one.job for one in jobs if one.budget_refuses]:
        advice = f"A PodDisruptionBudget of {some(blocking, 2)} would block the drain."
    elif waiting or evicted:
        advice = f"To avoid that, {'cordon the node and ' * (state == 'Ready')}let those pods end, or add a node first."
    else:
        advice = "Those pods would lose the work that they have not saved."
    return [f"Draining {name} would evict {pods}: {fate}.", advice]
