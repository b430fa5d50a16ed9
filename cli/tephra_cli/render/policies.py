"""What `explain` shows of fairshare, minimum run times and defragment."""

from collections.abc import Iterator

from tephra_cli.output import Part, Table
from tephra_cli.screen import Section
from tephra_events.model.protections import describe_protections
from tephra_events.model.quantity import format_quantity
from tephra_events.model.reasons import Reason
from tephra_replay.explain.answer import Explanation
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.moves import Defragmenting
from tephra_replay.explain.queues import QueueExplanation
from tephra_replay.formatting import clock, some
from tephra_replay.past_use import hours_text, shift_text, use_text

_MOST_SHOWN = 3


def fairness_section(found: Explanation) -> Section:
    if (fair := found.fairness) is None:
        return Section(())
    use, resource = fair.use, fair.use.resource
    allocated, is_same = format_quantity(resource, use.allocated), fair.place == fair.place_without
    place = "in the same place" if is_same else f"number {fair.place_without} instead of {fair.place}"
    parts: list[Part] = [
        f"  Namespace {use.namespace} has used {use_text(resource, use.hours)}, and has {allocated} allocated now.",
        f"  Without fairshare, the job would be {place}.",
    ]
    rows = [(one.namespace, hours_text(resource, one.hours), str(one.jobs), one.first) for one in fair.ahead]
    parts += [Table([("NAMESPACE AHEAD", "HOURS USED", "JOBS", "FIRST JOB"), *rows])] if rows else []
    return Section(parts, 2 if rows else 5, f"Past usage in queue {use.queue}:", _MOST_SHOWN)


def move_lines(found: Explanation) -> Iterator[str]:
    """For the section on why it waits."""
    for move in found.held_destinations[:_MOST_SHOWN]:
        until = clock(move.until_us, found.asked_us)
        yield f"  Capacity on {move.node} is reserved until {until} for the replacement of the moved pod {move.pod}."
    if found.defragmenting:
        yield f"  The defragment action {_why_no_moves(found, found.defragmenting)}."


def _why_no_moves(found: Explanation, state: Defragmenting) -> str:
    if (attempt := state.attempt) and attempt.reason != Reason.NO_MOVES:
        return f"failed with {attempt.reason}: {attempt.message}"
    if attempt and attempt.details.protected:
        protected = describe_protections(attempt.details.protected)
        return f"found no moves that let it fit. These pods are protected: {protected}"
    if attempt:
        return "found no moves that let it fit and give every moved pod a node"
    if state.lacking:
        return f"cannot help, because too little {some(state.lacking)} is free in total"
    if state.due_us > found.time_us:
        return f"will first consider it at {clock(state.due_us, found.asked_us)}"
    return "skipped it: a job must be unstarted, within its quota, allowed to preempt and not in backoff"


def shift_lines(eviction: Eviction) -> list[Part]:
    """For the section on why it was evicted."""
    lines: list[Part] = []
    for use in eviction.shifts:
        shift = shift_text(use, f"the deserved share of {use.queue}")
        lines.append(f"  Past usage ({hours_text(use.resource, use.hours)} hours) {shift}.")
    return [*lines, "  Without that shift, the pod would not have been evicted at that time."] if lines else []


def queue_use_section(found: QueueExplanation) -> Section:
    if (use := found.use) is None:
        return Section(())
    factor = "" if use.factor is None else f", and its shift factor is {use.factor:.2f}"
    parts: list[Part] = [f"  The queue has used {use_text(use.resource, use.hours)}{factor}."]
    rows = [
        (
            one.namespace,
            hours_text(one.resource, one.hours),
            format_quantity(one.resource, one.allocated),
            str(one.waiting),
            str(one.order or "-"),
        )
        for one in found.namespaces
    ]
    parts += [Table([("NAMESPACE", "HOURS", "ALLOCATED", "WAITING", "ORDER"), *rows])] if rows else []
    return Section(parts, 2, "Past usage:", _MOST_SHOWN)
