"""Claims that ask for less."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.claim_survey import constraint_text
from tephra_daemon.cache.dra.selectors import quoted
from tephra_events.manifests.annotations import NUMA_POLICY
from tephra_events.model.dra import ClaimSpec, DeviceConstraint, RequestOption
from tephra_events.model.objects import Pod
from tephra_replay.explain.adjustments.adjustment import CONSTRAINT, MOST_OF_A_SORT, Adjustment, once
from tephra_replay.explain.claims import sources_of


def looser_claims(cluster: Cluster, pods: Sequence[Pod]) -> Iterator[Adjustment]:
    """A selector or constraint is dropped from all the pods' claims at once, since those are made alike."""
    sources = {(source.kind, source.key): source for pod in pods for source in sources_of(cluster, pod)}.values()
    specs = dict.fromkeys(source.spec for source in sources)

    def changed(text: str, edit: Callable[[ClaimSpec], ClaimSpec]) -> Adjustment:
        return once(CONSTRAINT, text, *(replace(s, spec=edit(s.spec)) for s in sources if edit(s.spec) != s.spec))

    options = (option for spec in specs for request in spec.requests for option in request.options)
    for expression in list(dict.fromkeys(text for option in options for text in option.selectors))[:MOST_OF_A_SORT]:
        yield changed(f"drop the selector {quoted(expression)}", partial(_without_selector, expression))
    for constraint in list(dict.fromkeys(one for spec in specs for one in spec.constraints))[:MOST_OF_A_SORT]:
        yield changed(f"drop {constraint_text(constraint)}", partial(_without_constraint, constraint))


def any_numa_policy(cluster: Cluster, pods: Sequence[Pod]) -> Iterator[Adjustment]:
    if cluster.settings.numa_aware and any(pod.numa_policy for pod in pods):
        text = f"accept any topology policy by removing {NUMA_POLICY}"
        yield once(CONSTRAINT, text, *(replace(pod, numa_policy="") for pod in pods))


def _without_selector(expression: str, spec: ClaimSpec) -> ClaimSpec:
    def looser(option: RequestOption) -> RequestOption:
        return replace(option, selectors=tuple(other for other in option.selectors if other != expression))

    return replace(spec, requests=tuple(replace(one, options=tuple(map(looser, one.options))) for one in spec.requests))


def _without_constraint(constraint: DeviceConstraint, spec: ClaimSpec) -> ClaimSpec:
    return replace(spec, constraints=tuple(other for other in spec.constraints if other != constraint))
