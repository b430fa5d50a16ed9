"""A Pod as a manifest. The log has only the pod's total request, which goes to the first container."""

import json

from tephra_events.manifests.annotations import RUN_TIME, duration
from tephra_events.manifests.writers.values import (
    PREEMPTABLE,
    PREFERRED,
    REQUIRED,
    Manifest,
    deletion,
    equalities,
    given,
    label_selector,
    metadata,
    node_selector,
    node_term,
    quantities,
    seconds,
    timestamp,
)
from tephra_events.model.constraints import Constraints, PodTerm, Spread
from tephra_events.model.objects import Pod
from tephra_events.model.quantity import CPU, MEMORY
from tephra_events.model.times import SECOND_US

_COOLDOWN = "volcano.sh/cooldown-time"
_SCORED_WHEN_MISSING = {CPU: 100, MEMORY: 200 * 2**20}


def pod_manifest(pod: Pod) -> Manifest:
    rules = pod.constraints
    spec = given(
        schedulerName=pod.scheduler,
        nodeName=pod.node,
        priority=pod.priority,
        priorityClassName=pod.priority_class,
        preemptionPolicy=None if pod.preempts is None else "PreemptLowerPriority" if pod.preempts else "Never",
        containers=_containers(pod),
        nodeSelector=equalities(rules.node_selector),
        affinity=_affinity(rules),
        tolerations=[given(key=t.key, operator=t.operator, value=t.value, effect=t.effect) for t in rules.tolerations],
        topologySpreadConstraints=[_spread(spread) for spread in rules.spread],
        schedulingGates=[{"name": gate} for gate in pod.gates],
        volumes=[{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(pod.claims)],
        resourceClaims=[{"name": "claim"}] if "spec.resourceClaims" in pod.unsupported else [],
    )
    return given(metadata=_metadata(pod), spec=spec, status=_status(pod))


def _status(pod: Pod) -> Manifest:
    """The log has only the end of a cooldown, so the pod is said to have been scheduled one cooldown before."""
    conditions = []
    if pod.cooldown_until_us is not None:
        since_us = pod.cooldown_until_us - (duration(pod.labels.get(_COOLDOWN, "")) or SECOND_US)
        conditions = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(max(since_us, 0))}]
    return given(
        phase=pod.phase,
        nominatedNodeName=pod.nominated_node,
        qosClass="Guaranteed" if pod.guaranteed else None,
        startTime=None if pod.started_us is None else timestamp(pod.started_us),
        conditions=conditions,
    )


def _metadata(pod: Pod) -> Manifest:
    rules, says_so = pod.constraints, not pod.preemptable or PREEMPTABLE in pod.labels
    annotations = {
        "scheduling.k8s.io/group-name": pod.group,
        "scheduling.volcano.sh/queue-name": pod.queue,
        "volcano.sh/task-spec": pod.role,
        PREEMPTABLE: str(pod.preemptable).lower() if says_so else "",
        # Left out, it follows from the annotation above.
        "volcano.sh/revocable-zone": "*" if rules.revocable else "none" if says_so and pod.preemptable else "",
        _COOLDOWN: "" if pod.cooldown_until_us is None else "1s",
        RUN_TIME: seconds(pod.run_time_us),
    }
    if strategy := rules.fit_strategy:
        annotations["volcano.sh/resource-strategy-scoring-type"] = (
            f"{'Most' if strategy.most_allocated else 'Least'}Allocated"
        )
        annotations["volcano.sh/resource-strategy-weight"] = json.dumps(dict(strategy.weights))
    kind, _, owner = pod.owner.partition("/")
    return metadata(
        pod,
        labels=dict(pod.labels),
        annotations=given(**annotations),
        ownerReferences=[{"kind": kind, "name": owner, "controller": True}] if pod.owner else [],
        deletionTimestamp=deletion(pod, pod.terminating),
    )


def _containers(pod: Pod) -> list[Manifest]:
    """Scorers count a default for each container that gives no request, so just as many are made to give none."""
    ports = [{"hostPort": p.port, "protocol": p.protocol, "hostIP": p.address} for p in pod.constraints.host_ports]
    images = pod.images or ("",) * bool(pod.requests or ports)
    requests: list[dict[str, int]] = [{} if index else dict(pod.requests) for index in range(len(images))]
    for name, default in _SCORED_WHEN_MISSING.items():
        real = pod.requests.get(name, 0)
        silent = (pod.scoring_requests.get(name, real) - real) // default
        for request in requests[: max(len(requests) - silent, 0)]:
            request.setdefault(name, 0)
    return [
        given(
            name=f"c{index}",
            image=image,
            resources=given(requests=quantities(request)),
            ports=[] if index else [{"containerPort": port["hostPort"], **port} for port in ports],
        )
        for index, (image, request) in enumerate(zip(images, requests, strict=True))
    ]


def _affinity(rules: Constraints) -> Manifest:
    required = node_selector(rules.node_affinity)
    preferred = [{"weight": term.weight, "preference": node_term(term)} for term in rules.preferred_nodes]
    return given(
        nodeAffinity=given(**{REQUIRED: required, PREFERRED: preferred}),
        podAffinity=_pod_rules(rules.affinity, [term for term in rules.preferred_pods if term.weight >= 0]),
        podAntiAffinity=_pod_rules(rules.anti_affinity, [term for term in rules.preferred_pods if term.weight < 0]),
    )


def _pod_rules(required: tuple[PodTerm, ...], preferred: list[PodTerm]) -> Manifest:
    weighed = [{"weight": abs(term.weight), "podAffinityTerm": _pod_term(term)} for term in preferred]
    return given(**{REQUIRED: [_pod_term(term) for term in required], PREFERRED: weighed})


def _pod_term(term: PodTerm) -> Manifest:
    return given(
        topologyKey=term.topology_key,
        labelSelector=label_selector(term.selector),
        namespaces=list(term.namespaces),
        namespaceSelector=label_selector(term.namespace_selector),
    )


def _spread(spread: Spread) -> Manifest:
    return given(
        topologyKey=spread.topology_key,
        maxSkew=spread.max_skew,
        whenUnsatisfiable="DoNotSchedule" if spread.required else "ScheduleAnyway",
        labelSelector=label_selector(spread.selector),
        minDomains=spread.min_domains if spread.min_domains > 1 else None,
        nodeAffinityPolicy=None if spread.honor_affinity else "Ignore",
        nodeTaintsPolicy="Honor" if spread.honor_taints else None,
    )
