"""The outcome of `explain`."""

from collections.abc import Iterator

from tephra_cli.output import Part, Table, heading
from tephra_events.model.decisions import Bind, Grounds
from tephra_events.model.describe import HEADER, row_of
from tephra_events.model.quantity import format_amounts, format_quantity
from tephra_events.model.times import format_time
from tephra_events.text import counted
from tephra_replay.explain import Explanation
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.placement import Placement
from tephra_replay.explain.remedies import Remedy
from tephra_replay.explain.waiting import ELIGIBILITY, RESERVATION, Nodes, Situation, Why
from tephra_replay.formatting import counts_text, session_at, some, value_text
from tephra_replay.views import QueueView

_STAGES = {
    ELIGIBILITY: "It is not tried at all.",
    RESERVATION: "It has room held for it, which it cannot use yet.",
    "enqueue": "It is stopped at admission, by enqueue.",
}
_IN_THE_MESSAGE = (
    *("subject", "needed", "free", "limit", "used", "pods_needed", "pods_found", "nodes", "rejected", "protected"),
    *("until_us", "expected_start_us", "sub_group", "tier", "domain", "lacking", "left_out", "kept_for", "not_kept"),
    *("longest_run_us", "placed_on"),
)
_BASES = {
    "score": "It had the highest score.",
    "tie": "It shared the highest score, and a tie goes to the first name.",
    "only": "No other node had room and passed every rule.",
    "eviction": "The search for victims chose it, and evicted",
    "nominated": "The pod was nominated for it, which goes before scores.",
    "job": "Another node scored higher, but the job as a whole needed the pod there.",
}
_RESULTS = {"bound": "binds {pods}", "reserved": "holds room for {pods}", "admitted": "admits it"}


def explanation_parts(found: Explanation) -> Iterator[Part]:
    yield f"After {session_at(found.session, found.time_us)}:"
    yield from _current_state(found)
    if found.waiting:
        yield from _waiting(found.waiting, found.situation, found.pod.name if found.pod else None)
    if found.attempts:
        yield from heading("What was tried:")
        for attempt in found.attempts:
            same = found.waiting and attempt.message == found.waiting.message
            yield f"  {attempt.action}: {attempt.reason}{'' if same else f': {attempt.message}'}"
    if found.remedies is not None:
        yield from _remedies(found.remedies)
    if found.eviction:
        yield from _eviction(found.eviction)
    if found.placement:
        yield from _placement(found.placement)
    yield from _record(found)


def _current_state(found: Explanation) -> Iterator[Part]:
    if pod := found.pod:
        place = f" on {pod.node}" if pod.node else ""
        yield f"  pod {pod.name} is {pod.state}{place}, and requests {format_amounts(pod.requests)}"
    if job := found.job:
        pods = ", ".join(f"{count} {state}" for state, count in job.pods.items()) or "none"
        queue = f" in queue {job.queue}" if job.queue else ""
        terms = f"priority {job.priority}, minimum {job.min_member}"
        yield f"  job {job.name} is {job.phase}{queue} ({terms}); pods: {pods}"
    if not (pod or job):
        yield f"  {found.kind} {found.name} has been deleted"


def _waiting(why: Why, situation: Situation | None, pod: str | None) -> Iterator[Part]:
    yield from heading(f"Why it waits: {why.reason}")
    yield f"  {why.message}"
    for field in why.details.__struct_fields__:
        if field not in _IN_THE_MESSAGE and (value := getattr(why.details, field)):
            text = some([f"{pod} on {node}" for pod, node in value.items()]) if field == "kept" else value_text(value)
            yield f"  {field.replace('_', ' ').capitalize()}: {text}"
    if situation is None:
        return
    yield f"  {_STAGES.get(situation.stage, f'It is admitted, and stopped by {situation.stage}.')}"
    if pod and situation.nodes and situation.nodes.pod != pod:
        yield f"  Its job gets no further than {situation.nodes.pod}, so the figures are about that pod."
    if situation.terminating:
        yield f"  Still terminating there: {some(situation.terminating)}"
    if situation.nodes:
        yield from _nodes(situation.nodes)
    if situation.queue:
        yield from _queue(situation.queue)
    if situation.ahead:
        shown = f", of {situation.ahead_count}" if situation.ahead_count > len(situation.ahead) else ""
        yield from heading(f"Ahead of it in {situation.stage}{shown}:")
        rows = [(r.job, r.queue, str(r.priority), r.ahead_by, r.outcome) for r in situation.ahead]
        yield Table([("JOB", "QUEUE", "PRIORITY", "AHEAD BY", "OUTCOME"), *rows])


def _nodes(nodes: Nodes) -> Iterator[Part]:
    if nodes.room:
        yield from heading("Needed against free:")
        header = "RESOURCE", "ONE POD", "MOST FREE ON A NODE", "TO START", "FREE ON ALL ITS NODES", "LEFT TO ITS QUEUE"
        rows = [
            (name, *(_amount(name, getattr(room, field)) for field in room.__struct_fields__))
            for name, room in nodes.room.items()
        ]
        yield Table([header, *rows])
    if nodes.rejected:
        yield from heading(f"Nodes that reject {nodes.pod}, of {nodes.total}:")
        ranked = sorted(nodes.rejected.items(), key=lambda item: -item[1])
        examples = {rule: f"such as {', '.join(names)}" for rule, names in nodes.examples.items()}
        yield Table([(str(count), rule, examples.get(rule, "")) for rule, count in ranked])


def _queue(queue: QueueView) -> Iterator[Part]:
    share = "" if queue.share is None else f", share {queue.share:.2f}"
    jobs = counted(queue.jobs, "job")
    yield from heading(f"Its queue {queue.name} ({queue.state}, weight {queue.weight}, {jobs}{share}):")
    columns = {name: getattr(queue, name) for name in ("allocated", "requested", "deserved", "guarantee", "capability")}
    columns = {title: amounts for title, amounts in columns.items() if amounts or title == "allocated"}
    names = sorted({name for amounts in columns.values() for name in amounts})
    blank = {"allocated": 0, "requested": 0}
    rows = [(name, *(_amount(name, c.get(name, blank.get(t))) for t, c in columns.items())) for name in names]
    yield Table([("RESOURCE", *map(str.upper, columns)), *rows]) if rows else "  it holds and asks for nothing"


def _remedies(remedies: list[Remedy]) -> Iterator[Part]:
    yield from heading("What would let it start (each was proved by running the next sessions with it):")
    for remedy in remedies:
        outcome = _RESULTS[remedy.result].format(pods=counted(remedy.pods, "pod"))
        cost = f", by evicting {remedy.evictions}" if remedy.evictions else ""
        if remedy.placed_first:
            cost += f"; {counted(remedy.placed_first, 'pod')} of other jobs would be placed first"
        yield f"  - {remedy.text}: {'that' if remedy.kinds else 'a coming session'} {outcome}{cost}"
    if not remedies:
        yield "  nothing that was tried: more quota, more nodes, one constraint fewer, a smaller gang, or two of these"


def _eviction(eviction: Eviction) -> Iterator[Part]:
    evict = eviction.decision
    yield from heading(f"Why {evict.pod} was evicted from {evict.node}, in {session_at(evict.session, evict.time_us)}:")
    yield f"  {evict.cause}: {evict.message}"
    yield f"  The rule is {evict.rule}, and the victim is in queue {evict.queue}: {'; '.join(_numbers(evict.grounds))}"
    if eviction.claimed_pods:
        demand = f"{counted(eviction.claimed_pods, 'pod')} ({format_amounts(eviction.claimed)})"
        yield f"  The claim was for {demand}, and evicted {len(eviction.victims)}: {some(eviction.victims)}"
        yield from heading("Why not another pod:")
        more = (
            f", and {sum(eviction.protected.values())} more were protected: {counts_text(eviction.protected, ' by ')}"
        )
        protected = more if eviction.protected else ""
        yield f"  {counted(eviction.candidates, 'pod')} could have been evicted{protected}"
    if eviction.spared:
        rows = [(s.pod, s.node, s.queue or "-", _amount("", s.priority), s.why) for s in eviction.spared]
        yield Table([("POD", "NODE", "QUEUE", "PRIORITY", "WHY IT STAYED"), *rows])


def _numbers(grounds: Grounds) -> Iterator[str]:
    for field in grounds.__struct_fields__:
        if (value := getattr(grounds, field)) not in (None, {}):
            yield f"{field.replace('_', ' ')} {value_text(value)}"


def _placement(placement: Placement) -> Iterator[Part]:
    decision = placement.decision
    verb = "went to" if isinstance(decision, Bind) else "had room held on"
    yield from heading(
        f"Why {decision.pod} {verb} {decision.node}, in {session_at(decision.session, decision.time_us)}:"
    )
    yield f"  {_BASES[placement.basis]}{f' {some(placement.evicted)}' if placement.evicted else ''}"
    if placement.elsewhere:
        yield Table(
            [("OTHER NODE", "POD THERE", "WHY IT STAYED"), *((s.node, s.pod, s.why) for s in placement.elsewhere)]
        )
    rejected = f"; rejected: {counts_text(placement.rejected)}" if placement.rejected else ""
    when = "With the victims gone, " if placement.evicted else ""
    yield f"  {when}{counted(placement.fitting, 'node')} fitted{rejected}"
    plugins = list(placement.scores[0].plugins)
    rows = [(s.node, f"{s.total:.2f}", *(f"{s.plugins[name]:.2f}" for name in plugins)) for s in placement.scores]
    yield Table([("NODE", "TOTAL", *plugins), *rows])


def _record(found: Explanation) -> Iterator[Part]:
    if found.refusals:
        yield from heading("Refused:")
        for refusal in found.refusals:
            what = f"the {refusal.type} of {refusal.pod} in session {refusal.session}"
            yield f"  {format_time(refusal.time_us)}  {what}: {refusal.message or 'no message'}"
    if found.history:
        yield from heading(f"Decisions{f' (without the first {found.history_omitted})' * bool(found.history_omitted)}:")
        rows = [(format_time(decision.time_us), *row) for decision in found.history if (row := row_of(decision))]
        yield Table([("TIME", *HEADER), *rows])


def _amount(name: str, amount: int | None) -> str:
    return "-" if amount is None else format_quantity(name, amount)
