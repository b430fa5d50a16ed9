"""The join of Volcano's Jobs with their pods, which come by separate watches and in any order."""

from collections.abc import Mapping

from tephra_daemon.kube.watch.reading import CachedObject
from tephra_events.manifests.essential import JobPolicies, under_policies
from tephra_events.model.objects import Pod


class JobMembers:
    """An index of the pods that a Volcano Job's policies may make essential, by the key of that Job."""

    def __init__(self, jobs: Mapping[str, CachedObject]) -> None:
        """`jobs` is the cache's own map, which it keeps up to date."""
        self._jobs = jobs
        self._pods: dict[str, dict[str, None]] = {}

    def of(self, job_key: str) -> list[str]:
        return list(self._pods.get(job_key, ()))

    def update(self, pod_key: str, earlier: CachedObject | None, cached: CachedObject | None) -> None:
        if earlier and earlier.job:
            del self._pods[earlier.job.key][pod_key]
            if not self._pods[earlier.job.key]:
                del self._pods[earlier.job.key]
        if cached and cached.job:
            self._pods.setdefault(cached.job.key, {})[pod_key] = None

    def joined(self, cached: CachedObject) -> CachedObject:
        """A pod under its Job's present policies. What they do not change is returned itself."""
        if not (cached.job and isinstance(cached.object, Pod)):
            return cached
        pod = under_policies(cached.object, cached.job, self._policies(cached.job.key))
        return cached if pod is cached.object else cached._replace(object=pod)

    def _policies(self, job_key: str) -> JobPolicies | None:
        job = self._jobs.get(job_key)
        return job.object if job and isinstance(job.object, JobPolicies) else None
