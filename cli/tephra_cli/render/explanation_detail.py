"""All that `explain --all` knows about a pod or job."""

from collections.abc import Iterator

from tephra_cli.output import Part, Table
from tephra_cli.render.devices import claim_sections, numa_section
from tephra_cli.render.policies import shift_lines
from tephra_cli.screen import Section
from tephra_events.model.decisions import Bind, Grounds, PodDecision
from tephra_events.model.describe import HEADER, brief_detail, devices_text, short_card
from tephra_events.model.devices import Devices
from tephra_events.model.protections import describe_protections
from tephra_events.model.quantity import format_amounts, format_quantity
from tephra_events.text import counted, counts_text
from tephra_replay.explain.answer import Explanation
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.placement import BASIS_TEXTS, Placement
from tephra_replay.explain.waiting import ELIGIBILITY, RESERVATION, Nodes, Situation, Why
from tephra_replay.formatting import clock, session_at, some, value_text
from tephra_replay.subjects import AboutJob
from tephra_replay.views import QueueView

_STAGES = {
    ELIGIBILITY: "Tephra does not try to schedule it at all.",
    RESERVATION: "Its pods are pipelined: they have nodes, but cannot be bound yet.",
    "enqueue": "The enqueue action does not admit it.",
}
_IN_THE_MESSAGE = (
    *("subject", "needed", "free", "limit", "used", "pods_needed", "pods_found", "nodes", "rejected", "protected"),
    *("until_us", "expected_start_us", "sub_group", "tier", "domain", "lacking", "left_out", "kept_for", "not_kept"),
    *("longest_run_us", "placed_on", "card_free", "devices", "request", "protected_until_us"),
)
_FEW_CARDS = 4
_LABELS = {
    "kept": "Capacity is reserved for",
    "claimant_priority": "preemptor's priority",
    "claimant_share": "preemptor's share",
}
"""For the logged fields whose own names would not be understood."""


def wait_in_detail(found: Explanation) -> Iterator[Section]:
    why, situation = found.waiting, found.situation
    if why:
        yield Section(list(_further_details(why, situation)))
    if situation and situation.nodes:
        yield from _nodes(situation.nodes, why)
    if situation and situation.queue:
        yield _queue(situation.queue)
    if situation and situation.ahead:
        shown = (
            f" ({len(situation.ahead)} of {situation.ahead_count})"
            if situation.ahead_count > len(situation.ahead)
            else ""
        )
        rows = [(r.job, r.queue, str(r.priority), r.ahead_by, r.outcome) for r in situation.ahead]
        table = Table([("JOB", "QUEUE", "PRIORITY", "AHEAD BECAUSE OF", "OUTCOME"), *rows])
        yield Section([table], title=f"Jobs of all queues that {situation.stage} tried before it{shown}:")
    if found.attempts:
        yield Section([_attempt(attempt, why) for attempt in found.attempts], title="What each action found:")


def _attempt(attempt: Why, why: Why | None) -> str:
    same = why and attempt.message == why.message
    return f"  {attempt.action}: {attempt.reason}{'' if same else f': {attempt.message}'}"


def _further_details(why: Why, situation: Situation | None) -> Iterator[Part]:
    for field in why.details.__struct_fields__:
        if field not in _IN_THE_MESSAGE and (value := getattr(why.details, field)):
            text = some([f"{pod} on {node}" for pod, node in value.items()]) if field == "kept" else value_text(value)
            yield f"{_label(field).capitalize()}: {text}"
    if situation is None:
        return
    yield _STAGES.get(situation.stage, f"It is admitted, but the {situation.stage} action cannot place it.")


def _label(field: str) -> str:
    return _LABELS.get(field, field.replace("_", " "))


def _nodes(nodes: Nodes, why: Why | None) -> Iterator[Section]:
    if nodes.room:
        header = "RESOURCE", "POD NEEDS", "MOST FREE ON A NODE", "GANG NEEDS", "FREE IN TOTAL", "QUEUE MAY ADD"
        rows = [
            (name, *(_amount(name, getattr(fit, field)) for field in fit.__struct_fields__))
            for name, fit in nodes.room.items()
        ]
        partly = ", before any of its pods is placed" if why and why.details.pods_found else ""
        parts: list[Part] = [Table([header, *rows])]
        if any(fit.queue_has_left is not None for fit in nodes.room.values()):
            parts.append("  QUEUE MAY ADD is what is left under the queue's hard limit, including what it may borrow.")
        yield Section(parts, title=f"What it needs, and what is free on the eligible nodes{partly}:")
    if nodes.rejected:
        ranked = sorted(nodes.rejected.items(), key=lambda item: -item[1])
        examples = {rule: f"such as {', '.join(names)}" for rule, names in nodes.examples.items()}
        table = Table([(str(count), rule, examples.get(rule, "")) for rule, count in ranked])
        yield Section([table], title=f"Why {nodes.pod} does not fit, by number of nodes (of {nodes.total}):")


def device_sections(found: Explanation, *, in_detail: bool) -> Iterator[Section]:
    if not (found.waiting and found.situation):
        return
    nodes, claims = found.situation.nodes, found.situation.claims
    partly = ", before any of its pods is placed" if found.waiting.details.pods_found else ""
    if nodes and nodes.cards and (cards := nodes.cards.cards):
        rows = [(one.node, (one.card if in_detail else short_card(one.card)) or "-", one.why) for one in cards]
        yield Section([Table(rows)], 4, f"The GPUs of the nodes closest to fitting it{partly}:", _FEW_CARDS)
    if claims:
        yield from claim_sections(claims, partly, in_detail=in_detail)
    if nodes and nodes.numa and nodes.numa.nodes:
        yield numa_section(nodes.numa, partly)


def _queue(queue: QueueView) -> Section:
    about = f"{queue.state}, weight {queue.weight}, {counted(queue.jobs, 'job')}"
    return Section([queue_table(queue)], title=f"Its queue {queue.name} ({about}), when the job was tried:")


def queue_table(queue: QueueView) -> Part:
    fields = "allocated", "deserved", "borrowed", "requested", "guarantee", "capability"
    columns = {name: getattr(queue, name) for name in fields if getattr(queue, name) or name == "allocated"}
    names = sorted({name for amounts in columns.values() for name in amounts}, key=lambda name: ("/" not in name, name))
    columns |= {"deserved": dict.fromkeys(queue.borrowed, 0) | dict(queue.deserved)} if "deserved" in columns else {}
    blank = {"allocated": 0, "requested": 0, "borrowed": 0}
    rows = [(name, *(_amount(name, c.get(name, blank.get(t))) for t, c in columns.items())) for name in names]
    return Table([("RESOURCE", *map(str.upper, columns)), *rows]) if rows else "  The queue uses and requests nothing."


def eviction_title(found: Explanation, eviction: Eviction) -> str:
    evict = eviction.decision
    earlier = "the earlier " * bool(found.pod and found.pod.uid != evict.pod_uid)
    verb = "moved" if evict.destination else "evicted"
    return f"Why {earlier}{evict.pod} was {verb} from {evict.node}, at {clock(evict.time_us, found.asked_us)}:"


def eviction_in_detail(found: Explanation, eviction: Eviction) -> Iterator[Section]:
    evict = eviction.decision
    parts: list[Part] = [f"  {evict.cause}: {evict.message}", *freed_cards(eviction, short=False)]
    figures = "; ".join(_numbers(evict.grounds))
    parts += [f"  The rule `{evict.rule}` allowed it in session {evict.session}, with these figures: {figures}."]
    parts += shift_lines(eviction)
    if eviction.claimed_pods:
        demand = f"{counted(eviction.claimed_pods, 'pod')} ({format_amounts(eviction.claimed)})"
        victims = f"{counted(len(eviction.victims), 'pod')}: {some(eviction.victims)}"
        parts += [f"  The preemptor needed capacity for {demand}, so Tephra evicted {victims}."]
    yield Section(parts, title=eviction_title(found, eviction))
    if eviction.claimed_pods:
        rows = [(s.pod, s.node, s.queue or "-", _amount("", s.priority), s.why) for s in eviction.spared]
        table = [Table([("POD", "NODE", "QUEUE", "PRIORITY", "WHY IT STAYED"), *rows])] if rows else []
        yield Section([candidates_text(eviction), *table], title="Why not another pod:")


def freed_cards(eviction: Eviction, *, short: bool) -> list[Part]:
    return [f"  That freed {devices_text(eviction.freed_devices, short=short)}."] if eviction.freed_devices else []


def candidates_text(eviction: Eviction) -> str:
    more = f" Other pods were protected: {describe_protections(eviction.protected, 'the preemptor')}."
    return f"  Tephra chose among {counted(eviction.candidates, 'candidate pod')}.{more if eviction.protected else ''}"


def _numbers(grounds: Grounds) -> Iterator[str]:
    for field in grounds.__struct_fields__:
        if (value := getattr(grounds, field)) not in (None, {}):
            yield f"{_label(field)} {value_text(value)}"


def placement_section(placement: Placement, rank: int, shown: Devices, *, in_detail: bool) -> Section:
    """`shown` are the devices that the answer has named already."""
    decision = placement.decision
    verb = "went to" if isinstance(decision, Bind) else "was pipelined to"
    victims = f": {some(placement.evicted)}" if placement.evicted else ""
    parts: list[Part] = [f"  {BASIS_TEXTS[placement.basis].capitalize()}{victims}."]
    if (devices := decision.devices + decision.numa) and devices != shown:
        parts.append(f"  The pod was given {devices_text(devices, short=not in_detail)}.")
    if placement.elsewhere and in_detail:
        rows = [(s.node, s.pod, s.why) for s in placement.elsewhere]
        parts.append(Table([("OTHER NODE", "POD THERE", "WHY IT STAYED"), *rows]))
    rejected = f" The others were rejected: {counts_text(placement.rejected)}." if placement.rejected else ""
    when = "With the victims gone, " if placement.evicted else ""
    plugins = list(placement.scores[0].plugins)
    legend = " The table has each plugin's score." * bool(plugins)
    parts.append(f"  {when}{counted(placement.fitting, 'node')} fitted.{rejected}{legend}")
    scores = [(s.node, f"{s.total:.2f}", *(f"{s.plugins[name]:.2f}" for name in plugins)) for s in placement.scores]
    parts.append(Table([("NODE", "TOTAL", *plugins), *scores]))
    return Section(
        parts, rank, f"Why {decision.pod} {verb} {decision.node}, in {session_at(decision.session, decision.time_us)}:"
    )


def decisions_section(found: Explanation) -> Section:
    """Their figures were those of their time, and are left to `story`."""
    rows = [
        (clock(d.time_us, found.asked_us), str(d.session), type(d).__name__, _object_of(found, d), brief_detail(d))
        for d in found.history
    ]
    title = f"Decisions{f' (without the first {found.history_omitted})' * bool(found.history_omitted)}:"
    return Section([Table([("TIME", *HEADER[:3], "DETAIL"), *rows])], title=title) if rows else Section(())


def _object_of(found: Explanation, decision: AboutJob) -> str:
    if not isinstance(decision, PodDecision):
        return decision.job
    is_earlier = found.pod and decision.pod == found.name and decision.pod_uid != found.pod.uid
    return f"{decision.pod} (earlier)" if is_earlier else decision.pod


def _amount(name: str, amount: int | None) -> str:
    return "-" if amount is None else format_quantity(name, amount)
