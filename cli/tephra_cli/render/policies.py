"""What `explain` shows of fairshare, minimum run times and defragment."""

from collections.abc import Iterator

from tephra_cli.output import Part, Table
from tephra_cli.screen import Section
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
    held = format_quantity(resource, use.allocated)
    place = (
        "at the same place" if fair.place == fair.place_without else f"at place {fair.place_without}, not {fair.place}"
    )
    parts: list[Part] = [
        f"  namespace {use.namespace} has used {use_text(resource, use.hours)}, and holds {held}",
        f"  without fairshare it would be {place}",
    ]
    rows = [(one.namespace, hours_text(resource, one.hours), str(one.jobs), one.first) for one in fair.ahead]
    parts += [Table([("AHEAD BY FAIRSHARE", "HOURS", "JOBS", "FIRST"), *rows])] if rows else []
    return Section(parts, 2 if rows else 5, f"Past use in queue {use.queue}:", _MOST_SHOWN)


def move_lines(found: Explanation) -> Iterator[str]:
    """For the section on why it waits."""
    for move in found.held_destinations[:_MOST_SHOWN]:
        until = clock(move.until_us, found.asked_us)
        yield f"  room on {move.node} is held until {until} for the pod that replaces the moved {move.pod}"
    if found.defragmenting:
        yield f"  defragment: {_why_no_moves(found, found.defragmenting)}"


def _why_no_moves(found: Explanation, state: Defragmenting) -> str:
    if (attempt := state.attempt) and attempt.reason != Reason.NO_MOVES:
        return f"{attempt.reason}: {attempt.message}"
    if attempt and attempt.details.protected:
        staying = (f"{count} ({rule})" for rule, count in attempt.details.protected.items())
        return f"no moves let it fit; pods that must stay: {', '.join(staying)}"
    if attempt:
        return "no moves let it fit and give every moved pod a place"
    if state.lacking:
        return f"no move can help, since too little {some(state.lacking)} is free in total"
    if state.due_us > found.time_us:
        return f"it is first tried at {clock(state.due_us, found.asked_us)}"
    return "not tried; the job must be yet to start, within its quota, free to preempt and not backing off"


def shift_lines(eviction: Eviction) -> list[Part]:
    """For the section on why it was evicted."""
    lines: list[Part] = [
        f"  Past use ({hours_text(use.resource, use.hours)} hours) {shift_text(use, f'the deserved of {use.queue}')}"
        for use in eviction.shifts
    ]
    return [*lines, "  Without that shift, it would not have been evicted then"] if lines else []


def queue_use_section(found: QueueExplanation) -> Section:
    if (use := found.use) is None:
        return Section(())
    factor = "" if use.factor is None else f", and its shift factor is {use.factor:.2f}"
    parts: list[Part] = [f"  it has used {use_text(use.resource, use.hours)}{factor}"]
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
    parts += [Table([("NAMESPACE", "HOURS", "HELD", "WAITING", "ORDER"), *rows])] if rows else []
    return Section(parts, 2, "Past use:", _MOST_SHOWN)
