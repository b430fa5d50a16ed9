"""The work that pods do: when it is complete, and how much of it is saved or lost."""

from collections.abc import Callable
from dataclasses import dataclass

from tephra_events.model.times import SECOND_US
from tephra_replay.simulate.clock import VirtualClock
from tephra_replay.simulate.jobs import Loss, Replica, SimulatedJob


@dataclass
class _SharedWork:
    """An elastic job's work, in the time that one pod would take."""

    left_us: int
    saved_us: int = 0
    workers: int = 0
    as_of_us: int = 0
    generation: int = 0
    """Rises whenever the pace changes, which voids the end that was scheduled."""

    def add_workers(self, step: int, now_us: int) -> None:
        self.left_us -= self.workers * (now_us - self.as_of_us)
        self.workers, self.as_of_us, self.generation = self.workers + step, now_us, self.generation + 1

    def remove_worker(self, worked_us: int, now_us: int) -> int:
        """Returns how much it got done, which is less than it worked if the work ran out between two ticks."""
        self.add_workers(-1, now_us)
        excess_us = min(worked_us, max(0, -self.left_us))
        self.left_us += excess_us
        return worked_us - excess_us


class WorkLedger:
    """The account of all pods' work. Each pod saves its own, at its job's interval from when it began."""

    def __init__(self, clock: VirtualClock, on_complete: Callable[[Replica], None]) -> None:
        self._clock, self._on_complete = clock, on_complete
        self._shared: dict[SimulatedJob, _SharedWork] = {}

    def begin(self, worker: Replica) -> None:
        worker.working_since_us, job = self._clock.now_us, worker.job
        if job.spec.behavior.elastic:
            self._shared_work(job).add_workers(1, self._clock.now_us)
            self._plan_end(job)
        else:
            self._clock.after(worker.spec.run_us - worker.saved_us, worker.unless_changed(self._complete))

    def interrupt(self, worker: Replica, loss: Loss) -> None:
        """It loses what it has not saved, if it was working."""
        if worker.working_since_us is None:
            return
        unsaved_us = self._settle(worker)
        _write_off(worker.job, worker.holding.gpus * unsaved_us, loss)
        worker.generation += 1
        if shared := self._shared.get(worker.job):
            shared.left_us += unsaved_us
            self._plan_end(worker.job)

    def restart(self, job: SimulatedJob) -> None:
        """Even the pods that were done go back to their last save."""
        for replica in job.pods:
            _write_off(job, replica.holding.gpus * replica.unsaved_us, job.restart_cause)
            replica.unsaved_us = 0

    def abandon(self, job: SimulatedJob) -> None:
        """Nothing will resume from what a failed job has saved."""
        for replica in job.pods:
            _write_off(job, replica.saved_gpu_us, job.restart_cause)

    def close(self, replica: Replica) -> None:
        """Work in progress when the run ends has not been lost."""
        if replica.working_since_us is not None:
            replica.job.useful_gpu_us += replica.holding.gpus * (self._clock.now_us - replica.working_since_us)

    def estimate_us(self, replica: Replica) -> int | None:
        """The longest that a new pod is expected to run. An elastic job is slowest at its minimum."""
        job, given_us = replica.job, replica.spec.pod.run_time_us
        if given_us and job.spec.behavior.elastic:
            return max((given_us * len(job.pods) - self._shared_work(job).saved_us) // job.spec.minimum, SECOND_US)
        return given_us and max(given_us - replica.saved_us, SECOND_US)

    def is_used_up(self, job: SimulatedJob) -> bool:
        """Whether an elastic job has nothing left for its pods to do, even those that never ran."""
        shared = self._shared.get(job)
        return shared is not None and shared.left_us <= 0 and not shared.workers

    def _shared_work(self, job: SimulatedJob) -> _SharedWork:
        if job not in self._shared:
            self._shared[job] = _SharedWork(sum(member.run_us for member in job.spec.members))
        return self._shared[job]

    def _plan_end(self, job: SimulatedJob) -> None:
        shared = self._shared[job]
        generation = shared.generation

        def end() -> None:
            for worker in job.pods if shared.generation == generation else ():
                if worker.working_since_us is not None:
                    self._complete(worker)

        if shared.workers:
            self._clock.after(max(0, -(-shared.left_us // shared.workers)), end)

    def _complete(self, worker: Replica) -> None:
        worker.unsaved_us = self._settle(worker)
        self._on_complete(worker)

    def _settle(self, worker: Replica) -> int:
        """Stop its work, and count all of it as useful. Returns the part that is not saved."""
        assert worker.working_since_us is not None
        worked_us, every_us = self._clock.now_us - worker.working_since_us, worker.job.save_every_us
        if shared := self._shared.get(worker.job):
            done_us = shared.remove_worker(worked_us, self._clock.now_us)
        else:
            done_us = min(worked_us, worker.spec.run_us - worker.saved_us)
        kept_us = done_us - done_us % every_us if every_us else 0
        if shared:
            shared.saved_us += kept_us
        worker.saved_us, worker.working_since_us = worker.saved_us + kept_us, None
        worker.saved_gpu_us += worker.holding.gpus * kept_us
        worker.job.useful_gpu_us += worker.holding.gpus * done_us
        return done_us - kept_us


def _write_off(job: SimulatedJob, gpu_us: int, loss: Loss) -> None:
    job.useful_gpu_us -= gpu_us
    job.lost_gpu_us[loss] += gpu_us
