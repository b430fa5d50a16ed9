"""Manifests with defaults, so that a test spells out only what matters."""

from tests.kube.live.plane import KINDS

GPU = "nvidia.com/gpu"


def manifest(kind, name, *, namespace=None, labels=None, annotations=None, **rest):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, **rest}


def node(name, gpu=4, cpu=32, labels=None):
    resources = {"cpu": str(cpu), "memory": "256Gi", "pods": "110", GPU: str(gpu)}
    status = {"allocatable": resources, "capacity": resources, "conditions": [{"type": "Ready", "status": "True"}]}
    return manifest("Node", name, labels={"kubernetes.io/hostname": name} | (labels or {}), status=status)


def queue(name, **spec):
    return manifest("Queue", name, spec=spec)


def group(name, minimum, namespace=None, **spec):
    return manifest("PodGroup", name, namespace=namespace, spec={"minMember": minimum, **spec})


def pod(name, job=None, *, gpu=1, requests=None, on=None, namespace=None, scheduler="volcano", **spec):
    resources = {"requests": requests} if requests else {"limits": {GPU: str(gpu)}}
    containers = [{"name": "main", "image": "main", "resources": resources}]
    return manifest(
        "Pod",
        name,
        namespace=namespace,
        labels=job and {"job": job},
        annotations=job and {"scheduling.k8s.io/group-name": job},
        spec={"schedulerName": scheduler, "containers": containers, "nodeName": on, **spec},
    )


def gang(name, size, *, minimum=None, queue="default", namespace=None, **each):
    pods = (pod(f"{name}-{i}", name, namespace=namespace, **each) for i in range(size))
    return [group(name, size if minimum is None else minimum, namespace, queue=queue), *pods]
