"""One run: the world and the engine take turns until all is done."""

from collections.abc import Callable
from typing import Literal

from tephra_daemon.offline import OfflineRun
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.session.queue_shares import queue_shares
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import InputError
from tephra_events.model.changes import Configure
from tephra_events.model.checkpoint import Checkpoint
from tephra_replay.simulate.workload import DAY_US, Conditions, Workload
from tephra_replay.simulate.world import SOURCE, World

Ending = Literal["finished", "stuck", "stopped"]
_MOST_SESSIONS_AT_ONCE = 1000


class _Unrecorded(OfflineRun):
    def append(self, part: RecordedSession | Checkpoint) -> None:
        """No archive will be written, so memory need not grow with the log."""


class Simulation:
    def __init__(self, workload: Workload, config: Config, conditions: Conditions, *, record: bool = False) -> None:
        self.world = World(workload, conditions, config.settings)
        self.world.changes.insert(0, Configure(source=SOURCE, config=config.document))
        self.log = OfflineRun() if record else _Unrecorded()
        self.faults: list[str] = []
        self._start_us, self._stop_us = workload.start_us, conditions.stop_after_us
        self._ideal_end_us = workload.ideal_end_us
        longest_us = max(member.run_us for job in workload.jobs for member in job.members)
        delays_us = (
            conditions.start_delay_us + conditions.stop_delay_us + conditions.repair_time_us + conditions.tick_us
        )
        self._patience_us = 2 * (longest_us + delays_us) + DAY_US

    def run(self, on_step: Callable[[World], None] = lambda _: None) -> Ending:
        world, agenda = self.world, self.world.agenda
        while True:
            agenda.run_due()
            self._decide()
            if world.last_advance_us == agenda.now_us:
                world.meter.mark()
            on_step(world)
            due_us = self.log.engine.next_session_us() if self._is_pressing() else None
            next_us = agenda.next_us(None if due_us is None else max(due_us - self._start_us, agenda.now_us + 1))
            if not world.jobs_left or next_us is None or self._is_futile():
                return self._close("stuck" if world.jobs_left else "finished")
            stopped = 0 < self._stop_us < next_us
            agenda.now_us = self._stop_us if stopped else next_us
            world.meter.advance(agenda.now_us)
            if stopped:
                return self._close("stopped")

    def _decide(self) -> None:
        """As many sessions as the daemon would run at this moment, but for one that would find nothing to do."""
        world, engine, now_us = self.world, self.log.engine, self._start_us + self.world.agenda.now_us
        ran = False
        for _ in range(_MOST_SESSIONS_AT_ONCE):
            due_us = engine.next_session_us() if self._is_pressing() else None
            if not world.changes and (due_us is None or due_us > now_us):
                break
            self._run_session(now_us)
            ran = True
        if ran and world.meter.waiting:
            world.meter.set_deserved(queue_shares(engine.survey()))

    def _is_pressing(self) -> bool:
        cluster = self.log.engine.cluster
        return bool(cluster.waiting or cluster.damaged or cluster.lapsed)

    def _run_session(self, now_us: int) -> None:
        changes, self.world.changes = self.world.changes, []
        if skipped := self.log.fold(changes, now_us):
            raise InputError(f"an object cannot be logged: {skipped[0].message}")
        outcome = self.log.run_session(now_us)
        self.faults += [f"{fault.action} for {fault.job}: {fault.error!r}" for fault in outcome.faults]
        for decision in outcome.decisions:
            self.world.carry_out(decision)

    def _is_futile(self) -> bool:
        """Pods keep being moved, and long after the last arrival none finishes."""
        return self.world.agenda.now_us > max(self.world.last_advance_us, self._ideal_end_us) + self._patience_us

    def _close(self, ending: Ending) -> Ending:
        self.world.close()
        if ending == "stuck":
            self.world.meter.drop_idle_end()
        return ending
