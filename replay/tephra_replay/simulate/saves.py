"""Telling the scheduler when pods saved their work.

An update for every save would be most of the log, and each would start a session. The scheduler reads the time only to
choose victims, so updates are delayed until just before a session that may evict, and only the latest is sent.
"""

from collections.abc import Callable

from msgspec.structs import replace

from tephra_events.model.objects import Pod
from tephra_replay.simulate.clock import VirtualClock
from tephra_replay.simulate.jobs import Replica


class SaveReporter:
    """The saves that the scheduler has not heard of. Unless `enabled`, it never does."""

    def __init__(self, clock: VirtualClock, start_us: int, report: Callable[[Pod], None], enabled: bool) -> None:
        self._clock, self._start_us, self._report, self._enabled = clock, start_us, report, enabled
        self._timers = VirtualClock(tick_us=1)
        """Separate from the run's clock, so that a save starts no session."""

    def watch(self, worker: Replica) -> None:
        """Wait for its next save."""
        if (since_us := self._last_save_or_start_us(worker)) is not None:
            self._timers.at(since_us + worker.job.save_every_us, worker.unless_changed(self._send_and_watch))

    def catch_up(self) -> None:
        self._timers.now_us = self._clock.now_us
        self._timers.run_due()

    def send(self, worker: Replica) -> None:
        """Report its latest save, if that is news."""
        saved_us = self._last_save_or_start_us(worker)
        if saved_us is None or saved_us == worker.working_since_us:
            return
        if worker.pod.checkpointed_us != self._start_us + saved_us:
            worker.pod = replace(worker.pod, checkpointed_us=self._start_us + saved_us)
            self._report(worker.pod)

    def _send_and_watch(self, worker: Replica) -> None:
        self.send(worker)
        self.watch(worker)

    def _last_save_or_start_us(self, worker: Replica) -> int | None:
        """None if it has no saves to report."""
        if not (self._enabled and worker.job.save_every_us) or worker.working_since_us is None:
            return None
        return self._clock.now_us - (self._clock.now_us - worker.working_since_us) % worker.job.save_every_us
