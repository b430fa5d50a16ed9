"""One run: the simulated cluster and the engine take turns until all is done."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.engine import Outcome
from tephra_daemon.offline import OfflineRun
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.session.queue_shares import deserved_of
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import InputError
from tephra_events.model.changes import Configure
from tephra_events.model.checkpoint import Checkpoint
from tephra_replay.simulate.cluster import SOURCE, SimulatedCluster
from tephra_replay.simulate.limits import DAY_US
from tephra_replay.simulate.sharing import adapted_to
from tephra_replay.simulate.workload import Conditions, Workload

Ending = Literal["finished", "stuck", "stopped"]
_MOST_SESSIONS_AT_ONCE = 1000


class _Unrecorded(OfflineRun):
    def append(self, part: RecordedSession | Checkpoint) -> None:
        """No archive will be written, so memory need not grow with the log."""


class Simulation:
    """One workload under one configuration. With `record`, `log` keeps the whole history."""

    def __init__(self, workload: Workload, config: Config, conditions: Conditions, *, record: bool = False) -> None:
        workload, self.notes = adapted_to(workload, config.settings.sharing)
        self.cluster = SimulatedCluster(workload, conditions, config)
        self.cluster.changes.insert(0, Configure(source=SOURCE, config=config.document))
        self.log = OfflineRun() if record else _Unrecorded()
        self.faults: list[str] = []
        self._start_us, self._stop_us = workload.start_us, conditions.stop_after_us
        self._ideal_end_us = workload.ideal_end_us
        longest_us = max(job.longest_us for job in workload.jobs)
        delays_us = conditions.start_delay_us, conditions.stop_delay_us, conditions.repair_time_us, conditions.tick_us
        self._stall_timeout_us = 2 * (longest_us + sum(delays_us)) + DAY_US

    def run(self, on_step: Callable[[SimulatedCluster], None] = lambda _: None) -> Ending:
        cluster, clock = self.cluster, self.cluster.clock
        while True:
            clock.run_due()
            due_us = self._decide()
            if cluster.controller.last_progress_us == clock.now_us:
                cluster.usage.mark_progress()
            on_step(cluster)
            next_us = clock.next_us(None if due_us is None else max(due_us - self._start_us, clock.now_us + 1))
            if not cluster.jobs_left or next_us is None or self._is_stalled():
                return self._close("stuck" if cluster.jobs_left else "finished")
            stopped = 0 < self._stop_us < next_us
            clock.now_us = self._stop_us if stopped else next_us
            cluster.usage.advance(clock.now_us)
            if stopped:
                return self._close("stopped")

    def _decide(self) -> int | None:
        """Run the sessions that the daemon would run now, skipping idle ones. Returns when the next is due."""
        cluster, engine, now_us = self.cluster, self.log.engine, self._start_us + self.cluster.clock.now_us
        last = None
        for left in reversed(range(_MOST_SESSIONS_AT_ONCE + 1)):
            due_us = now_us if cluster.changes else engine.next_session_us() if self._has_work() else None
            if due_us is None or due_us > now_us or not left:
                break
            last = self._run_session(now_us)
        if last and cluster.usage.waiting:
            session = engine.survey() if engine.position.progressed else last.session
            cluster.usage.set_deserved(partial(deserved_of, session))
        return due_us

    def _has_work(self) -> bool:
        cluster = self.log.engine.cluster
        return bool(cluster.waiting or ShortGangs.of(cluster).disrupted or cluster.unsettled.lapsed)

    def _run_session(self, now_us: int) -> Outcome:
        changes = self.cluster.take_changes()
        if skipped := self.log.fold(changes, now_us):
            raise InputError(f"an object cannot be logged: {skipped[0].message}")
        outcome = self.log.run_session(now_us)
        self.faults += [f"{fault.action} for {fault.job}: {fault.error!r}" for fault in outcome.faults]
        for decision in outcome.decisions:
            self.cluster.carry_out(decision)
        return outcome

    def _is_stalled(self) -> bool:
        """Pods keep being moved, and long after the last arrival none finishes."""
        stalled_us = self.cluster.clock.now_us - max(self.cluster.controller.last_progress_us, self._ideal_end_us)
        return stalled_us > self._stall_timeout_us

    def _close(self, ending: Ending) -> Ending:
        self.cluster.close()
        if ending == "stuck":
            self.cluster.usage.drop_idle_end()
        return ending
