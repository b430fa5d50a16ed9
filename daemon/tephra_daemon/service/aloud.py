"""The log gives a reason's numbers only when the reason changes. Trying a session gives them afresh."""

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_events.model.decisions import Decision


def decide_aloud(engine: Engine, time_us: int) -> list[Decision]:
    """What a session would decide now, with every waiting job's reason spelt out. The state is left as it was."""
    position = engine.position
    reasons = {job: job.reason for job in engine.cluster.waiting}
    for job in reasons:
        job.reason = None
    draft = engine.decide(Stamp(position.log_id, position.session + 1, max(time_us, position.time_us)))
    draft.undo()
    for job, reason in reasons.items():
        job.reason = reason
    return draft.decisions
