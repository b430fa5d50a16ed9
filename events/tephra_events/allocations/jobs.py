"""Which job each pod belongs to, and which queue each job."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tephra_events.allocations.state import TrackedJob, TrackedPod
from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.folding.objects import DEFAULT_QUEUE, SCHEDULER_NAMES, age_order, is_ours, job_key, queue_name
from tephra_events.model.objects import Namespace, PodGroup


class Jobs:
    """The jobs that have pods, with the PodGroups, namespaces and settings that decide their queues."""

    def __init__(self) -> None:
        self._scheduler_names: tuple[str, ...] = SCHEDULER_NAMES
        self._default_queue = DEFAULT_QUEUE
        self._groups: dict[str, PodGroup] = {}
        self._namespaces: dict[str, Namespace] = {}
        self._jobs: dict[str, TrackedJob] = {}
        self._stale: dict[TrackedJob, None] = {}

    def configure(self, config: Mapping[str, Any]) -> None:
        """Read the settings that affect jobs. The caller must then assign every pod again."""
        with suppress(InputError):  # the engine has skipped it too
            given = Fields(config).map("tephra")
            names, queue = given.texts("schedulerNames"), given.text("defaultQueue", DEFAULT_QUEUE)
            self._scheduler_names, self._default_queue = names or SCHEDULER_NAMES, queue

    def set_group(self, key: str, group: PodGroup | None) -> None:
        if group:
            self._groups[key] = group
        else:
            del self._groups[key]
        if job := self._jobs.get(key):
            self._stale[job] = None

    def set_namespace(self, name: str, namespace: Namespace | None) -> None:
        old = self._namespaces.pop(name, None)
        if namespace:
            self._namespaces[name] = namespace
        if (old.queue if old else "") != (namespace.queue if namespace else ""):
            self._stale |= {job: None for key, job in self._jobs.items() if key.startswith(f"{name}/")}

    def assign(self, tracked: TrackedPod) -> None:
        """Make the pod a member of the job that it names or implies."""
        key = job_key(tracked.pod) if is_ours(tracked.pod, self._scheduler_names) else None
        if tracked.job and tracked.job.key != key:
            self.leave(tracked)
        if key:
            job = self._jobs.get(key) or self._jobs.setdefault(key, TrackedJob(key))
            if tracked.job is None:
                tracked.job, tracked.queue, job.pods[tracked] = job, job.queue, None
            self._stale[job] = None

    def leave(self, tracked: TrackedPod) -> None:
        if job := tracked.job:
            del job.pods[tracked]
            tracked.job, self._stale[job] = None, None

    def refresh(self) -> list[TrackedPod]:
        """Update the queue and minimum of the jobs that have changed. Returns the pods whose queue has changed."""
        moved: list[TrackedPod] = []
        for job in self._stale:
            old_queue, (job.queue, job.minimum) = job.queue, self._queue_and_minimum(job)
            if job.queue != old_queue:
                for tracked in job.pods:
                    tracked.queue = job.queue or tracked.queue
                moved += job.pods
            if not job.pods:
                del self._jobs[job.key]
        self._stale = {}
        return moved

    def _queue_and_minimum(self, job: TrackedJob) -> tuple[str, int]:
        """Both come from the job's PodGroup, or else from its oldest pod that names no group."""
        implying = (tracked.pod for tracked in job.pods if not tracked.pod.group)
        found = self._groups.get(job.key) or min(implying, key=age_order, default=None)
        if found is None:
            return "", 1
        terms = found if isinstance(found, PodGroup) else found.group_terms
        queue = queue_name(found.queue, self._namespaces.get(found.namespace), self._default_queue)
        return queue, max(1, terms.min_member) if terms else 1
