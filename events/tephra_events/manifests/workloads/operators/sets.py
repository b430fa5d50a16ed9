"""JobSet and LeaderWorkerSet, which have a gang for each replica."""

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import GROUP_MIN_MEMBER, QUEUE, TOPOLOGY_MODE, TOPOLOGY_TIER, whole_number
from tephra_events.manifests.typos import reject_typos
from tephra_events.manifests.workloads.base import count, has_condition, pod_template
from tephra_events.manifests.workloads.operators.gangs import FINISHED, SUSPENDED, Exclusive, Gang, NoPods, Role

_JOBSET, _LWS = "jobset.sigs.k8s.io", "leaderworkerset.sigs.k8s.io"
_JOBSET_EXCLUSIVE = f"alpha.{_JOBSET}/exclusive-topology"


def job_set(item: Fields) -> list[Gang] | NoPods:
    spec = item.map("spec")
    reject_typos(spec, ("replicatedJobs", "suspend"))
    if spec.flag("suspend"):
        return SUSPENDED
    if has_condition(item, "Completed", "Failed"):
        return FINISHED
    exclusive_key = item.map("metadata").map("annotations").text(_JOBSET_EXCLUSIVE)
    jobs = spec.maps("replicatedJobs") or spec.fail("replicatedJobs", "is required")
    return [_replicated_job(job, exclusive_key) for job in jobs]


def _replicated_job(job: Fields, exclusive_key: str) -> Gang:
    """The operator makes no group. Each of its Jobs gets the one that any Job gets."""
    reject_typos(job, ("name", "replicas", "template"))
    name, spec = job.required_text("name"), job.map("template").map("spec")
    reject_typos(spec, ("parallelism", "completions", "template"))
    template, at_once = pod_template(spec), count(spec, "parallelism", 1)
    is_indexed = spec.text("completionMode", "Indexed") == "Indexed"
    role = Role(
        "",
        template,
        min(at_once, spec.integer("completions", at_once, least=0)),
        {f"{_JOBSET}/replicatedjob-name": name},
        "batch.kubernetes.io/job-completion-index" if is_indexed else "",
    )
    own, of_pods = (holder.map("metadata").map("annotations") for holder in (job.map("template"), template))
    minimum, exclusive_key = whole_number(own, GROUP_MIN_MEMBER), own.text(_JOBSET_EXCLUSIVE, exclusive_key)
    group: dict[str, object] = {
        "minMember": 1 if minimum is None else minimum,
        "queue": of_pods.text(QUEUE),
        "priorityClassName": template.map("spec").text("priorityClassName"),
    }
    if of_pods.has(TOPOLOGY_MODE) or of_pods.has(TOPOLOGY_TIER):
        mode = "soft" if of_pods.text(TOPOLOGY_MODE).lower() == "soft" else "hard"
        group["networkTopology"] = {"mode": mode, "highestTierAllowed": whole_number(of_pods, TOPOLOGY_TIER)}
    exclusive = Exclusive(exclusive_key, f"{_JOBSET}/job-key", spans_namespaces=True) if exclusive_key else None
    copies = count(job, "replicas", 1)
    return Gang([role], group, {**own.raw, **of_pods.raw}, name, copies, f"{_JOBSET}/job-index", exclusive)


def leader_worker_set(item: Fields) -> list[Gang] | NoPods:
    """With `LeaderReady` the workers are made once the leader runs, so they are not in the minimum."""
    spec, annotations = item.map("spec"), item.map("metadata").map("annotations")
    given = spec.map("leaderWorkerTemplate")
    reject_typos(spec, ("replicas", "leaderWorkerTemplate", "startupPolicy"))
    reject_typos(given, ("size", "leaderTemplate", "workerTemplate"))
    worker, workers = pod_template(given, "workerTemplate"), count(given, "size", 1, least=1) - 1
    leader = pod_template(given, "leaderTemplate") if given.has("leaderTemplate") else worker
    together = spec.choice("startupPolicy", ("LeaderCreated", "LeaderReady"), "LeaderCreated") == "LeaderCreated"
    index_label, least = f"{_LWS}/worker-index", workers if together else 0
    roles = [
        Role("leader", leader, 1, index_label=index_label, minimum=1),
        Role("worker", worker, workers, index_label=index_label, first_index=1, minimum=least, counted=workers),
    ]
    inherited = {key: annotations.raw[key] for key in annotations.names() if key.startswith("volcano.sh/")}
    exclusive_key = annotations.text(f"{_LWS}/exclusive-topology")
    exclusive = Exclusive(exclusive_key, f"{_LWS}/group-key", spans_namespaces=False) if exclusive_key else None
    group = {"minMember": 1 + least, "queue": annotations.text(QUEUE)}
    return [Gang(roles, group, inherited, "", count(spec, "replicas", 1), f"{_LWS}/group-index", exclusive)]
