"""What an operator would create, in terms that all operators share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tephra_events.fields import Fields
from tephra_events.manifests.placement import REQUIRED


class Role(NamedTuple):
    """The pods of a gang that are made from one template."""

    name: str
    """It is part of their names. It is empty if their gang has no other role."""
    template: Fields
    replicas: int
    labels: Mapping[str, str] = {}
    index_label: str = ""
    """The label that numbers them, from `first_index` on."""
    first_index: int = 0
    minimum: int = 0
    """How many of them the gang cannot start without."""
    counted: int | None = None
    """How many of them are in the group's minResources. With None, those that are among the gang's minimum."""


class Exclusive(NamedTuple):
    """A request that each gang has one domain of a topology key to itself."""

    topology_key: str
    label: str
    """The label whose value tells the gangs apart."""
    spans_namespaces: bool


class Gang(NamedTuple):
    """Some roles, and the PodGroup that their pods share."""

    roles: Sequence[Role]
    spec: Mapping[str, Any]
    """The spec of Volcano's PodGroup. It needs minResources only if the manifest gives them."""
    annotations: Mapping[str, Any] = {}
    name: str = ""
    """It is part of the names of its pods and group, if the workload has gangs of several kinds."""
    copies: int = 1
    index_label: str = ""
    """The label that numbers the copies. With one, that number is part of the names too."""
    exclusive: Exclusive | None = None


class NoPods(NamedTuple):
    """Why an operator would create nothing now."""

    cause: str


SUSPENDED, FINISHED = NoPods("it is suspended"), NoPods("it has finished")


def with_spec(template: Fields, **fields: Any) -> Fields:
    """The pod template, with these fields in its spec."""
    return Fields({**template.raw, "spec": {**template.map("spec").raw, **fields}}, template.path)


def with_exclusive_domain(template: Fields, exclusive: Exclusive, value: str) -> Fields:
    """With affinity to the pods that have this value of the label, and anti-affinity to those that have another."""
    same = [{"key": exclusive.label, "operator": "In", "values": [value]}]
    other = [{"key": exclusive.label, "operator": "Exists"}, {**same[0], "operator": "NotIn"}]
    scope: dict[str, Any] = {"namespaceSelector": {}} if exclusive.spans_namespaces else {}
    given = template.map("spec").map("affinity")
    affinity = dict(given.raw)
    for key, expressions in (("podAffinity", same), ("podAntiAffinity", other)):
        term = {"topologyKey": exclusive.topology_key, "labelSelector": {"matchExpressions": expressions}, **scope}
        affinity[key] = {**given.map(key).raw, REQUIRED: [*(own.raw for own in given.map(key).maps(REQUIRED)), term]}
    return with_spec(template, affinity=affinity)
