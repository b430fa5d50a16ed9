"""The answer of `explain` for a pod or job, on one screen."""

from collections import Counter
from collections.abc import Iterator

from tephra_cli.output import Part, Table
from tephra_cli.render import explanation_detail as detail
from tephra_cli.render.policies import fairness_section, move_lines, shift_lines
from tephra_cli.screen import BAD, GOOD, WAITING, Screen, Section
from tephra_events.model.describe import devices_text
from tephra_events.model.protections import describe_protections
from tephra_events.model.quantity import format_amounts
from tephra_events.model.reasons import Reason
from tephra_events.text import counted, counts_text
from tephra_replay.explain.answer import Answer, Explanation
from tephra_replay.explain.node_states import HAPPENED
from tephra_replay.explain.outlook import Outlook
from tephra_replay.explain.remedies import Remedy
from tephra_replay.explain.verdict import outcome_text, pod_state_text
from tephra_replay.explain.waiting import Why
from tephra_replay.formatting import clock, session_at, some

MORE = "Times are in UTC. Use --all to see more."
_RESULTS = {"bound": "bind {pods}", "reserved": "pipeline {pods}", "admitted": "admit the job"}
_MOST_SHOWN = 3


def print_explanation(found: Explanation, *, show_all: bool) -> None:
    tone = BAD if found.cause else WAITING if found.waiting else GOOD
    Screen().show(found.verdict, tone, _sections(found, show_all), None if show_all else MORE)


def state_title(found: Answer) -> str:
    return f"After {session_at(found.session, found.time_us)}:"


def recorded_only(found: Answer) -> list[Part]:
    return [f"  Only recorded facts are shown, because {found.why_recorded_only}."] * found.recorded_only


def afterwards_section(found: Answer) -> Section:
    rows = [(clock(event.time_us, found.asked_us), event.text) for event in found.afterwards]
    return Section([Table(rows)], 1, "Shortly after:", _MOST_SHOWN) if rows else Section(())


def _sections(found: Explanation, show_all: bool) -> Iterator[Section]:
    """What bears on the verdict goes first. An eviction that it has recovered from is only counted."""
    yield Section([*_current_state(found, show_all), *recorded_only(found)], 0, state_title(found))
    if why := found.waiting:
        yield Section(list(_waiting(found, why, show_all)), 2, f"Why it waits: {why.reason}")
    yield fairness_section(found)
    if show_all:
        yield from detail.wait_in_detail(found)
    yield from detail.device_sections(found, in_detail=show_all)
    if found.remedies is not None:
        yield _remedies(found.remedies)
    if found.eviction and show_all:
        yield from detail.eviction_in_detail(found, found.eviction)
    elif (eviction := found.eviction) and _bears_on_verdict(found, eviction.decision.time_us):
        parts: list[Part] = [
            f"  {eviction.decision.cause}: {eviction.decision.message}",
            *detail.freed_cards(eviction, short=True),
            *shift_lines(eviction),
        ]
        parts += [detail.candidates_text(eviction)] * bool(eviction.claimed_pods and not found.waiting)
        yield Section(parts, 6 if found.waiting else 2, detail.eviction_title(found, eviction))
    yield _evictions(found)
    if found.placement and (show_all or not (found.cause or (found.waiting and found.placement.basis != "eviction"))):
        yield detail.placement_section(found.placement, 7, found.pod.devices if found.pod else (), in_detail=show_all)
    yield _refusals(found)
    yield afterwards_section(found)
    if show_all:
        yield detail.decisions_section(found)


def _bears_on_verdict(found: Explanation, evicted_us: int) -> bool:
    return found.cause == "eviction" or (found.cause == "lost-node" and evicted_us >= found.lost_nodes[0].time_us)


def _current_state(found: Explanation, show_all: bool) -> Iterator[Part]:
    if pod := found.pod:
        uid = f" (UID {_short(pod.uid, show_all)})" * bool(found.namesakes)
        requests = f", and requests {format_amounts(pod.requests)}" * show_all
        cards = f", with {devices_text(pod.devices, short=not show_all)}" if pod.devices else ""
        yield f"  Pod {pod.name}{uid} {pod_state_text(pod)}{cards}{requests}."
    earlier = [one for one in found.namesakes if not one.exists]
    for one in earlier if show_all else earlier[-1:]:
        fate = f"was evicted from {one.node}" if one.evicted_us else f"ran on {one.node}" if one.node else "never ran"
        yield f"  An earlier pod of that name (UID {_short(one.uid, show_all)}) {fate}."
    if job := found.job:
        name, queue = f"Job {job.name}" if pod else "It", f" in queue {job.queue}" if job.queue else ""
        terms = f"priority {job.priority}, minMember {job.min_member}"
        yield f"  {name} is {job.phase}{queue} ({terms}). Pods: {counts_text(job.pods) or 'none'}."
    if (until_us := found.protected_until_us) and (found.waiting or found.cause or found.afterwards):
        until = clock(until_us, found.asked_us)
        yield f"  Its minimum run time protects it until {until}, except for pods above minMember."
    if not (pod or job):
        yield f"  {found.kind.capitalize()} {found.name} has been deleted."
    for lost in found.lost_nodes[:_MOST_SHOWN]:
        happened = f"{HAPPENED[lost.state]} at {clock(lost.time_us, found.asked_us)}"
        yield f"  Node {lost.node} {happened}, with {some(lost.pods)} on it."


def _short(uid: str, show_all: bool) -> str:
    """A UUID's first group tells it apart."""
    return uid[:8] if not show_all and len(uid) == 36 and uid[8] == "-" else uid


def _waiting(found: Explanation, why: Why, show_all: bool) -> Iterator[Part]:
    """The attempts' figures are left out: they assume evictions, and would seem to contradict the reason's."""
    if why.message:
        recorded_us = found.reason_recorded_us
        recorded = f"As recorded at {clock(recorded_us, found.asked_us)}: " if recorded_us else ""
        yield f"  {recorded}{_message(found, why)}"
    nodes = found.situation.nodes if found.situation else None
    if found.pod and nodes and nodes.pod != found.name:
        yield f"  Its job is blocked by {nodes.pod}, which does not fit."
    moving = found.defragmenting and found.defragmenting.attempt
    others = [one for one in found.attempts if one.reason != why.reason and one != moving]
    if others and not show_all:
        rules = Counter[str]()
        for one in () if why.details.protected else others:
            rules |= Counter(one.details.protected)  # not added, since two actions can count the same pods
        protected = f" It may not evict these protected pods: {describe_protections(rules)}." * bool(rules)
        yield f"  Tephra also tried {' and '.join(f'{one.action} ({one.reason})' for one in others)}.{protected}"
    yield from move_lines(found)
    if found.situation and found.situation.terminating:
        yield f"  These pods are still terminating there: {some(found.situation.terminating, 2)}."
    if found.situation and found.situation.releasing_claims:
        yield f"  These claims are not deallocated yet: {some(found.situation.releasing_claims, 2)}."
    if (outlook := found.outlook) and outlook.place:
        yield f"  It is number {outlook.place} of {outlook.of} in its queue.{_estimate(found, outlook, show_all)}"


def _message(found: Explanation, why: Why) -> str:
    """Without its count of devices, if the section on those has the same."""
    claims = found.situation.claims if found.situation else None
    is_repeated = claims and any(one.devices == why.details.devices for one in claims.requests)
    return why.message.partition("; devices for the request ")[0] if is_repeated else why.message


def _estimate(found: Explanation, outlook: Outlook, show_all: bool) -> str:
    if outlook.start_us is None:
        cause = f": {outlook.text}" * show_all
        return "" if outlook.basis == "reservation" else f" There is no estimate of its start{cause}."
    time = clock(outlook.start_us, found.asked_us)
    if outlook.basis == "pod-ages":  # a guess, which seconds would make look exact
        time = f"about {time.rpartition(':')[0]}"
    return f" It may start at {time}, {outlook.text}."


def _remedies(remedies: list[Remedy]) -> Section:
    lines = []
    for remedy in remedies:
        outcome = _RESULTS[remedy.result].format(pods=counted(remedy.pods, "pod"))
        cost = f" and evict {counted(remedy.evictions, 'pod')}" if remedy.evictions else ""
        if remedy.placed_first:
            cost += f", after placing {counted(remedy.placed_first, 'pod')} of other jobs"
        change = remedy.text if remedy.kinds else "just wait"
        lines.append(("-", f"{change}: Tephra would {outcome}{cost}"))
    nothing = "  Nothing helped: more quota, a few more nodes, other settings, fewer constraints or a smaller gang."
    return Section(
        [Table(lines) if lines else nothing],
        3 if lines else 8,
        "What would let it start (each change was simulated):",
        _MOST_SHOWN,
    )


def _evictions(found: Explanation) -> Section:
    if not found.times_evicted:
        return Section(())
    rows = [
        (
            clock(one.time_us, found.asked_us),
            counted(len(one.pods), "pod"),
            f"{one.cause} to {some(one.destinations, 2)}" if one.destinations else one.cause,
            _served(one.for_job, outcome_text(one, clock(found.asked_us, found.asked_us))),
        )
        for one in reversed(found.evictions)
    ]
    times = "once" if found.times_evicted == 1 else f"{found.times_evicted} times"
    title = f"{'It' if found.kind == 'job' else 'Its job'} was evicted {times}:"
    return Section([Table(rows)], 4, title, _MOST_SHOWN)


def _served(job: str | None, outcome: str) -> str:
    return f"for {job}, which {outcome}" if job else "not for another job"


def _refusals(found: Explanation) -> Section:
    rows = [
        (
            clock(one.time_us, found.asked_us),
            f"the {one.type} of {one.pod} in session {one.session}: {one.message or 'no message'}",
        )
        for one in reversed(found.refusals)
    ]
    rank = 2 if found.waiting and found.waiting.reason == Reason.BACKOFF else 6
    return Section([Table(rows)], rank, "Decisions that the cluster refused:", 2) if rows else Section(())
