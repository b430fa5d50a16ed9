"""Folding many new pods at once. A job's pods tend to come together, and to differ only in name, labels and node."""

from collections.abc import Iterable
from itertools import groupby

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.fold.pods import put_pod
from tephra_events.model.objects import Pod


def add_pods(cluster: Cluster, pods: Iterable[tuple[str, Pod]]) -> None:
    """As `put_pod` for each, by key. None of them is known yet."""
    for _, run in groupby(pods, _template_of):
        (key, first), *others = run
        put_pod(cluster, first)
        model = cluster.tasks[key]
        own_job = model.job and not first.group
        has_own = first.claims or first.resource_claims or first.devices or model.shape.devices
        if others and not (own_job or model.sub_job or has_own):
            cluster.add_replicas(model, others)
        else:
            for _, pod in others:
                put_pod(cluster, pod)


def _template_of(keyed: tuple[str, Pod]) -> tuple[object, ...]:
    """All that decides a new pod's job, shape and status, and the indexes that it enters."""
    pod = keyed[1]
    job = pod.group, pod.namespace, pod.scheduler, pod.role
    shape = pod.requests, pod.scoring_requests, pod.images, pod.constraints, pod.claims, pod.containers, pod.devices
    devices = pod.resource_claims, pod.pinned_cpus, pod.numa_policy
    return job, shape, devices, pod.phase, pod.terminating, not pod.node, pod.cooldown_until_us
