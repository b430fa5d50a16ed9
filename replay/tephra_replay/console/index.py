"""What the console remembers of a history, so that charts and lists of evictions need no replay."""

from collections.abc import Sequence
from itertools import pairwise

from tephra_daemon.engine import Engine
from tephra_events.encoding.history import RecordedSession
from tephra_events.model.decisions import Decision, JobDecision
from tephra_replay.console.eviction_log import EvictionLog
from tephra_replay.console.mentions import Mentions
from tephra_replay.releases import Maker
from tephra_replay.samples import Samples

_LEAST_STEP_MS = 1000
_AGES_PER_STEP = 500
"""Samples are their age divided by this apart, so a year needs about 6,000 samples."""
_THIN_EVERY = 2000


class Index:
    """Samples, evictions, mentions and the names of namespaces and queues, from `first_session` on."""

    def __init__(self, engine: Engine, end_us: int) -> None:
        """`end_us` is where the history ends for now, from which the age of a sample counts."""
        self.first_session = engine.position.session + 1
        self.samples, self.evictions = Samples(), EvictionLog()
        self.mentions = Mentions(engine.cluster, self.first_session)
        self.namespaces = {key.partition("/")[0] for key in engine.cluster.jobs}
        self.queues = dict.fromkeys(sorted(name for name, queue in engine.cluster.queues.items() if queue.jobs))
        """The queues that have had jobs, in the order in which they got their first job."""
        self._end_ms, self._taken = end_us // 1000, 0

    def add(self, engine: Engine, session: RecordedSession, decisions: Sequence[Decision], next_us: int | None) -> None:
        """The engine is just after the session. Only the last session of each step of time is sampled."""
        self.mentions.add_decisions(decisions, engine.cluster)
        self.evictions.add(session.changes, decisions, engine.cluster)
        of_jobs = [decision for decision in decisions if isinstance(decision, JobDecision)]
        self.namespaces.update(decision.job.partition("/")[0] for decision in of_jobs)
        self.queues |= dict.fromkeys(sorted({decision.queue for decision in of_jobs}))
        time_ms, xs = engine.position.time_us // 1000, self.samples.xs
        self._end_ms = max(self._end_ms, time_ms)
        if next_us is None or not xs or next_us // 1000 - xs[-1] >= self._step_ms(time_ms):
            self.samples.take(engine, time_ms, with_deserved=Maker.of(session.closed).has_this_engine)
            self._taken += 1
            if not self._taken % _THIN_EVERY:
                self._thin()

    def _step_ms(self, time_ms: int) -> int:
        return max(_LEAST_STEP_MS, (self._end_ms - time_ms) // _AGES_PER_STEP)

    def _thin(self) -> None:
        xs = self.samples.xs
        kept = xs[:1]
        for x, following in pairwise(xs[1:]):
            if following - kept[-1] >= self._step_ms(x):
                kept.append(x)
        self.samples.keep_only([*kept, *xs[1:][-1:]])
