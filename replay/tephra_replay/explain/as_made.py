"""The findings that need a session run again. Each comes from the release that ran it, and must match the log."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from tephra_daemon.cache.model import Job, Task
from tephra_daemon.engine import Engine
from tephra_events.encoding.codec import decode_decision
from tephra_events.encoding.history import RecordedSession
from tephra_events.model.decisions import Bind, Evict, PodDecision, Reserve
from tephra_replay.delegation import ask, note_missing
from tephra_replay.explain import waiting
from tephra_replay.explain.adjustments.adjustment import CONDITION_TAINTS
from tephra_replay.explain.adjustments.nodes import most_nodes
from tephra_replay.explain.answer import Answer, Explanation
from tephra_replay.explain.eviction import Eviction, Spared, eviction
from tephra_replay.explain.fairness import shifts_behind
from tephra_replay.explain.placement import Placement, placement
from tephra_replay.explain.remedies import Remedy
from tephra_replay.explain.trace import Trace
from tephra_replay.other_plugins import OtherPlugin, note_other_plugins, other_plugins
from tephra_replay.releases import Maker
from tephra_replay.seeker import HistorySeeker, Span, close_as_recorded
from tephra_replay.subjects import Subject

ONLY_FACTS = "only recorded facts are shown"
_Decision = TypeVar("_Decision", bound=PodDecision)
_Finding = TypeVar("_Finding")


def their_explanation(
    seeker: HistorySeeker, maker: Maker, subject: Subject, number: int, *, suggest: bool = False
) -> Explanation | None:
    words = ["explain", f"--{subject.kind}={subject.key}", f"--at={number}", *["--no-suggestions"] * (not suggest)]
    return ask(seeker, maker, Span(number, number), words, Explanation)


def limit_to_recorded_facts(seeker: HistorySeeker, found: Answer, others: Sequence[OtherPlugin]) -> None:
    """Mark the answer and say what to install, if there are any such plugins."""
    found.other_plugins = list(others)
    found.recorded_only |= bool(others)
    note_other_plugins(seeker, others, ONLY_FACTS)


def sensible(remedies: Sequence[Remedy], engine: Engine, job: Job) -> list[Remedy]:
    """Without the bad advice that older releases give: to tolerate a cordon, or to add hundreds of nodes."""
    most, nodes = most_nodes(engine.cluster, max(job.gap(), 1), 1), engine.cluster.nodes
    return [
        remedy
        for remedy in remedies
        if not ("tolerate" in remedy.text and any(taint in remedy.text for taint in CONDITION_TAINTS))
        and sum(m.get("kind") == "Node" and m["metadata"]["name"] not in nodes for m in remedy.manifests) <= most
    ]


def trace_wait(engine: Engine, recorded: RecordedSession, found: Explanation, job: Job, task: Task | None) -> None:
    """Fill in why the job waits. The engine has applied the session's changes, and is left in that state."""
    decisions, trace = list(map(decode_decision, recorded.decisions)), Trace(engine, recorded.closed, job)
    if trace.repeats(decisions, job) and waiting.is_waiting(task) and (why := waiting.why_waiting(trace, job, task)):
        found.waiting, found.attempts = why, waiting.failed_attempts(trace, job)
        situation = waiting.situation(trace, job, task, why)
        found.situation = situation if trace.repeats(decisions) else replace(situation, ahead=[], ahead_count=0)
    trace.rewind(0)


def _eviction_with_shifts(trace: Trace, decision: Evict) -> Eviction | None:
    found = eviction(trace, decision)
    return found and replace(found, shifts=shifts_behind(trace, decision))


class PastDecisions:
    """The reasons for recorded decisions. Ask in the order of the log, so that one engine can go on to the next."""

    def __init__(self, seeker: HistorySeeker) -> None:
        self._seeker = seeker
        self._engine: Engine | None = None

    def why_evicted(self, decision: Evict) -> Eviction:
        found = self._again(decision, _eviction_with_shifts, lambda theirs: theirs.eviction)
        if not (found and found.decision.id == decision.id):
            return Eviction(decision)
        return replace(found, spared=self._that_stayed(found.spared, decision.session))

    def why_placed(self, decision: Bind | Reserve) -> Placement | None:
        found = self._again(decision, placement, lambda theirs: theirs.placement)
        if not (found and found.decision.id == decision.id):
            return None
        return replace(found, elsewhere=self._that_stayed(found.elsewhere, decision.session))

    def _that_stayed(self, spared: Sequence[Spared], number: int) -> list[Spared]:
        """A pod that one search spared may have been evicted for another job in the same session."""
        if not spared:
            return []
        decisions = map(decode_decision, next(self._seeker.sessions(Span(number, number))).decisions)
        evicted = {decision.pod for decision in decisions if isinstance(decision, Evict)}
        return [one for one in spared if one.pod not in evicted]

    def _again(
        self,
        decision: _Decision,
        ours: Callable[[Trace, _Decision], _Finding | None],
        pick: Callable[[Explanation], _Finding | None],
    ) -> _Finding | None:
        seeker, maker = self._seeker, self._seeker.maker(decision.session)
        what = f"the {type(decision).__name__} of {decision.pod}"
        if theirs := their_explanation(seeker, maker, Subject("pod", decision.pod), decision.session):
            note_other_plugins(seeker, theirs.other_plugins, ONLY_FACTS)
            return pick(theirs)
        if not maker.has_this_engine:
            note_missing(seeker, maker, "the sessions in question", ONLY_FACTS)
            return None
        self._engine, recorded = seeker.engine_before(decision.session, self._engine)
        if others := other_plugins(self._engine, recorded.closed):
            close_as_recorded(self._engine, recorded)
            note_other_plugins(seeker, others, ONLY_FACTS)
            return None
        trace = Trace(self._engine, recorded.closed)
        finding = ours(trace, decision) if trace.repeats(map(decode_decision, recorded.decisions)) else None
        trace.rewind(0)
        close_as_recorded(self._engine, recorded)
        if finding is None:
            cause = f"running session {decision.session} again does not reproduce {what}"
            seeker.notes.append(f"{cause}, so its details are left out; run `tephra replay verify` to see why")
        return finding
