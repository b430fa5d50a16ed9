"""What keeps a pod's ResourceClaims from being allocated. The counts are those of the scheduler's own survey."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from tephra_daemon.cache.claims import entries_of
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.claim_fit import NO_SUITABLE_DEVICES, SELECTOR_ERROR, ClaimFit
from tephra_daemon.cache.devices.claim_survey import devices_by_test
from tephra_daemon.cache.dra.masks import members
from tephra_daemon.cache.dra.requests import AskedClaim, Option
from tephra_daemon.cache.dra.selectors import selector
from tephra_daemon.cache.matching import matches_any_term
from tephra_daemon.cache.model import NodeState, Task
from tephra_daemon.scheduler.packing.rejections import open_nodes
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_events.model.dra import CLASS_PREFIX
from tephra_events.model.objects import Pod, ResourceClaim, ResourceClaimTemplate
from tephra_replay.devices.claims import claim_named, devices_of, nodes_of, placed_users
from tephra_replay.explain.claim_advice import advice_on_claims, advice_on_extended_resources
from tephra_replay.explain.claim_holders import DeviceHolder, holders_for

_MOST_HOLDERS = 20
_MOST_ERRORS = 4
_IN_USE = (ClaimFit.rule, f"Insufficient {CLASS_PREFIX}", "HeldForAnotherJob")
"""The prefixes of the rules that a node fails because its devices are in use."""
_AFTER_AN_ERROR = "An error in a selector blocks the pod on every node: fix the selector{}."
_LACKS_A_NAME = "Key not found"
_ORDERS_A_MAP = re.compile(r"no matching overload for '_[<>]=?_' applied to '[^']*map\(dyn, dyn\)")
"""To the library, a quantity or a version is a map."""
_USE_COMPARE_TO = "Quantities and versions have no < or >: write `a.compareTo(b) >= 0` for `a >= b`."


class RequestDevices(Struct, frozen=True):
    """The devices of the eligible nodes, by the first test that each fails for one request or sub-request."""

    request: str
    """As `claim/request` or `claim/request/sub-request`."""
    device_class: str
    count: int | None
    """None stands for `All`."""
    devices: dict[str, int]


class SelectorError(Struct, frozen=True):
    """The CEL library's own words, which are never logged."""

    expression: str
    error: str
    device: str = ""
    """The first on which it was met. Empty if the expression does not compile."""


class PinnedClaim(Struct, frozen=True):
    """A claim that has its devices already, so that the pod can only go where they are."""

    claim: str
    nodes: str
    devices: list[str]
    pods: list[str]
    """Those that are on a node with it."""


class Claims(Struct, frozen=True):
    """The DRA devices as they were for a pod. Only what explains its wait is filled in."""

    requests: list[RequestDevices] = []
    errors: list[SelectorError] = []
    holders: list[DeviceHolder] = []
    """The largest."""
    holder_count: int = 0
    pinned: list[PinnedClaim] = []
    slip: str = ""
    """Advice on the claims, if the devices of no node could ever meet them."""


def claims_for(fit: Fit, task: Task, rejected: Mapping[str, int]) -> Claims | None:
    """For a pod that was tried on the nodes."""
    if (request := fit.shape.claims) is None:
        slip = advice_on_extended_resources(fit.cluster, task.pod.requests)
        return Claims(slip=slip) if slip else None
    pinned = list(_pinned(fit.cluster, task))
    in_use = any(rule.startswith(_IN_USE) for rule in rejected)
    if not (in_use or rejected.keys() & {SELECTOR_ERROR, NO_SUITABLE_DEVICES}):
        return Claims(pinned=pinned) if pinned else None
    given = {one.claim for one in pinned}
    claims, nodes = [claim for claim in request.claims if claim.key not in given], _eligible_nodes(fit, request.claims)
    options = [option for claim in claims for option in claim.options]
    errors = _run_time_errors(options, nodes) if SELECTOR_ERROR in rejected else []
    holders = holders_for(options, nodes) if in_use else []
    slip = _after_errors(errors) if errors else advice_on_claims(claims, nodes)
    return Claims(list(_requests(claims, nodes)), errors, holders[:_MOST_HOLDERS], len(holders), pinned, slip)


def unready_claims(cluster: Cluster, pod: Pod) -> Claims | None:
    """For a pod that is not tried at all. Only a selector that does not compile leaves more to say than its reason."""
    classes, expressions = cluster.claims.catalog.classes, list[str]()
    for source in sources_of(cluster, pod):
        for option in (option for request in source.spec.requests for option in request.options):
            expressions += classes[option.device_class].selectors if option.device_class in classes else ()
            expressions += option.selectors
    errors = [SelectorError(text, selector(text).cause) for text in dict.fromkeys(expressions) if selector(text).fault]
    if not errors:
        return None
    return Claims(errors=errors[:_MOST_ERRORS], slip=_USE_COMPARE_TO if _ORDERS_A_MAP.search(errors[0].error) else "")


def _after_errors(errors: Sequence[SelectorError]) -> str:
    lacks_a_name = any(_LACKS_A_NAME in one.error for one in errors)
    return _AFTER_AN_ERROR.format(", or test for the name with has()" if lacks_a_name else "")


def sources_of(cluster: Cluster, pod: Pod) -> Iterator[ResourceClaim | ResourceClaimTemplate]:
    """Its claims that are yet to be allocated, or the templates that stand for them."""
    for entry, key in entries_of(pod):
        if key:
            claim = claim_named(cluster, key)
            yield from [claim] if claim and not claim.allocation else ()
        elif template := cluster.claims.catalog.templates.get(f"{pod.namespace}/{entry.template}"):
            yield template


def _eligible_nodes(fit: Fit, claims: Sequence[AskedClaim]) -> list[NodeState]:
    """The nodes on which only unallocated claims or resources in use can block the pod."""
    table, passed = fit.cluster.table, open_nodes(fit)
    limits = [claim.allocation.node_selector for claim in claims if claim.allocation]
    each = zip(table.nodes, table.specs, strict=True)
    return [node for node, spec in each if passed[node.row] and all(matches_any_term(one, spec) for one in limits)]


def _requests(claims: Sequence[AskedClaim], nodes: Sequence[NodeState]) -> Iterator[RequestDevices]:
    for claim in claims:
        for option in claim.options:
            devices = devices_by_test(claim, option, nodes)
            yield RequestDevices(f"{claim.name}/{option.name}", option.device_class, option.count, devices)


def _run_time_errors(options: Sequence[Option], nodes: Sequence[NodeState]) -> list[SelectorError]:
    found: dict[tuple[str, str], str] = {}
    for expressions in dict.fromkeys(option.class_selectors + option.selectors for option in options):
        for inventory in (node.dra for node in nodes):
            for index in members(inventory.selected(expressions).failing & inventory.usable):
                driver, device = inventory.pool_of[index].driver, inventory.devices[index]
                answers = ((text, selector(text).answer(driver, device.spec)) for text in expressions)
                found.setdefault(next((text, words) for text, words in answers if isinstance(words, str)), device.id)
    return [SelectorError(*error, device) for error, device in found.items()][:_MOST_ERRORS]


def _pinned(cluster: Cluster, task: Task) -> Iterator[PinnedClaim]:
    for _, key in entries_of(task.pod):
        if (claim := cluster.claims.by_key.get(key)) and (devices := devices_of(claim)):
            yield PinnedClaim(key, nodes_of(claim), devices, [user.key for user in placed_users(claim)])
