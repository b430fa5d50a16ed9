"""The verdict's advice to a job that waits because of fairshare, a minimum run time, defragment or a Python plugin."""

from tephra_daemon.scheduler.actions.defragment.movable import NOT_MOVABLE
from tephra_events.manifests.annotations import MOVABLE
from tephra_events.model.reasons import Reason
from tephra_replay.explain.answer import Explanation
from tephra_replay.explain.waiting import Why
from tephra_replay.formatting import clock

_BY_REASON: dict[str, str] = {
    Reason.FAIR_SHARE: "It is admitted once its namespace holds less, or the others want less.",
    Reason.PLUGIN_REFUSED: "Change the job as the plugin asks, or ask whoever runs the scheduler.",
    Reason.PLUGIN_FAILED: "Mend the plugin, or take it out of the configuration; the daemon has logged its error.",
}


def advice_in_place_of_remedies(found: Explanation, why: Why) -> str:
    """What time or its owner will do for it goes before what more nodes would."""
    if until_us := why.details.protected_until_us:
        return f"A minimum run time protects the pods that it would evict until {clock(until_us, found.asked_us)}."
    if found.defragmenting and (at_us := found.defragmenting.moves_at_us):
        return f"The pods in its way may not move yet; defragment will move them at {clock(at_us, found.asked_us)}."
    return _BY_REASON.get(why.reason, "")


def advice_on_moves(found: Explanation) -> str:
    """It goes before a remedy."""
    state = found.defragmenting
    if state is None or state.lacking or state.moves_at_us:
        return ""
    if state.due_us > found.time_us:
        return f"From {clock(state.due_us, found.asked_us)}, defragment may move pods for it."
    if not (state.attempt and state.attempt.reason == Reason.NO_MOVES):
        return ""
    if NOT_MOVABLE in (protected := state.attempt.details.protected):
        return f'Enough is free in total: give the pods in its way {MOVABLE}: "true".'
    return f"Enough is free in total, but the pods in its way {'are protected' if protected else 'fit nowhere else'}."
