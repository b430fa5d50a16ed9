"""Finding a job by the name of its Volcano Job, Deployment or Job. Its own name has a UID that nobody knows."""

from collections.abc import Iterable, Iterator

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job
from tephra_daemon.engine import Engine
from tephra_events.encoding.codec import readable_change
from tephra_events.errors import LogError
from tephra_events.folding.objects import job_key
from tephra_events.manifests.group_names import split_name
from tephra_events.manifests.owners import gets_group, volcano_job_of, workload_of
from tephra_events.model.changes import Put
from tephra_events.model.objects import Pod, PodGroup
from tephra_events.text import counted
from tephra_replay.formatting import some
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.subjects import Subject, key_bytes

_MOST_NAMED = 3


def workload_key(key: str, pods: Iterable[Pod]) -> str | None:
    """The `namespace/name` of the workload behind the job with this key and these pods."""
    if named := volcano_job_of(key):
        return named[0]
    return min(filter(None, map(workload_of, pods)), default=None)


def workload_of_job(job: Job) -> str | None:
    return workload_key(job.key, (task.pod for task in job.tasks))


def job_keys(key: str, workload: str | None = None) -> tuple[str, ...]:
    """All by which a job may be asked for: its own, with or without the suffix of its API, and its workload's."""
    return key, split_name(key)[0], workload or workload_key(key, ()) or key


def resolved(subject: Subject, seeker: HistorySeeker, cluster: Cluster, last: int) -> Subject:
    """The job that a workload's name stands for. `cluster` is as of the session `last`. Any other subject stays."""
    if subject.kind != "job" or subject.exists_in(cluster):
        return subject
    keys = _present_jobs(cluster, subject.key) or _past_jobs(seeker, subject.key, last)
    if not keys or subject.key in keys:
        return subject
    if len(keys) > 1:
        others = f"{counted(len(keys) - 1, 'other job')}: {some(keys[1:], _MOST_NAMED)}"
        seeker.notes.append(f"showing the job {keys[0]}; {subject.key} has {others}")
    return Subject("job", keys[0])


def _present_jobs(cluster: Cluster, workload: str) -> list[str]:
    """Those with waiting pods come first, and then the newest."""
    namespace = workload.rpartition("/")[0] + "/"
    jobs = [job for key, job in cluster.jobs.items() if key.startswith(namespace)]
    jobs = [job for job in jobs if workload in job_keys(job.key, workload_of_job(job))]
    jobs.sort(key=lambda job: (bool(job.pending or job.reserved), _created_us(job), job.key), reverse=True)
    return [job.key for job in jobs]


def _created_us(job: Job) -> int:
    return (job.group.created_us or 0) if job.group else max(task.pod.created_us or 0 for task in job.tasks)


def _past_jobs(seeker: HistorySeeker, key: str, last: int) -> list[str]:
    """The jobs with this key or of this workload, from the latest stretch that has any. The last seen is first."""
    first = seeker.starts[0].session + 1
    try:
        stretches = seeker.stretches(Span(first, last))
        of_job = [stretch for stretch in stretches[:-1] if not seeker.narrowed(stretch, "job", [key]).is_empty]
        for stretch in reversed([*of_job, stretches[-1]] if of_job else stretches):
            if found := list(_jobs_put(seeker, stretch, key)):
                return list(dict.fromkeys(reversed(found)))
        return _present_jobs(Engine(seeker.checkpoint_before(first)).cluster, key)
    except LogError:
        return []  # whoever reads on reports the damage


def _jobs_put(seeker: HistorySeeker, stretch: Span, wanted: str) -> Iterator[str]:
    name = key_bytes(wanted.rpartition("/")[2])
    for session in seeker.play(stretch, f"searching back from session {stretch.last:,}"):
        for change in (readable_change(entry) for entry in session.changes if name in entry.data):
            match change:
                case Put(object=PodGroup() as group) if wanted in job_keys(group.key):
                    yield group.key
                case Put(object=Pod() as pod) if _names_job(pod) and workload_of(pod) == wanted:
                    yield job_key(pod)


def _names_job(pod: Pod) -> bool:
    """Not if it is the default scheduler's, or gets its UID only when the change is applied."""
    return bool(pod.group or (pod.uid and gets_group(pod.scheduler)))
