"""Why a pod's claims cannot be allocated: the devices of some nodes, by the first test that each fails."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tephra_daemon.cache.devices.claim_uses import in_use
from tephra_daemon.cache.dra.allocator import first_solution
from tephra_daemon.cache.dra.masks import members
from tephra_daemon.cache.dra.requests import AskedClaim, ClaimsRequest, Option
from tephra_daemon.cache.dra.selectors import quoted, selector
from tephra_daemon.cache.model import Free, NodeState
from tephra_events.model.dra import DeviceConstraint

FREE = "free"


def survey(request: ClaimsRequest, nodes: Sequence[NodeState]) -> tuple[str, dict[str, int]]:
    """For the request that is most to blame, as `claim/request`. Under firstAvailable, a test names its sub-request."""
    claims = [claim for claim in request.claims if not claim.allocation]
    requests = [(claim, options) for claim in claims for options in claim.requests]
    if not requests:
        return "", {}
    claim, options = min(requests, key=lambda pair: _nodes_meeting(pair[0], pair[1], nodes))
    found: dict[str, int] = {}
    for option in options:
        sub_request = option.name.partition("/")[2]
        tests = devices_by_test(claim, option, nodes)
        found |= {f"{sub_request}: {test}" if sub_request else test: count for test, count in tests.items()}
    return f"{claim.name}/{options[0].name.partition('/')[0]}", found


def _nodes_meeting(claim: AskedClaim, options: tuple[Option, ...], nodes: Sequence[NodeState]) -> tuple[int, ...]:
    """On how many it could be met by itself, and with the rest of its claim. An error comes before all else."""
    selectors = [option.class_selectors + option.selectors for option in options]
    if any(node.dra.selected(each).failing & node.dra.usable for node in nodes for each in selectors):
        return (-1,)
    alone = AskedClaim(claim.name, (options,), ())
    return tuple(sum([_can_meet(one, node) for node in nodes]) for one in (alone, claim))


def _can_meet(claim: AskedClaim, node: NodeState) -> bool:
    return first_solution(node.dra.problem((claim,)), in_use(node, Free.LATER)) is not None


def devices_by_test(claim: AskedClaim, option: Option, nodes: Sequence[NodeState]) -> dict[str, int]:
    """A device that several of the nodes reach counts once."""
    verdicts: dict[str, str] = {}
    for node in nodes:
        left = node.dra.reached
        for test, failed in _tests(claim, option, node):
            for index in members(left & failed):
                verdicts.setdefault(node.dra.devices[index].id, test)
            if not (left := left & ~failed):
                break
    return dict(sorted(Counter(verdicts.values()).items()))


def _tests(claim: AskedClaim, option: Option, node: NodeState) -> Iterator[tuple[str, int]]:
    inventory, used = node.dra, 0 if option.admin_access else in_use(node, Free.LATER)
    for expression in option.class_selectors:
        yield from _errors(expression, node)
        yield f"not of the class {option.device_class}", ~inventory.selected((expression,)).matching
    for index in members(inventory.reached & ~inventory.usable):
        yield inventory.pool_of[index].fault, 1 << index
    for expression in option.selectors:
        yield from _errors(expression, node)
        yield f"not selected by {quoted(expression)}", ~inventory.selected((expression,)).matching
    for index in members(inventory.unsupported):
        yield f"skipped for {inventory.devices[index].spec.unsupported}", 1 << index
    yield "with a taint that is not tolerated", inventory.untolerated(option)
    yield "kept for another job", used & inventory.earmarked
    yield "in use", used
    if not option.admin_access:
        yield (
            "short of a shared counter",
            inventory.counters.overdrawing(used),
        )
    constraints = list(filter(option.is_under, claim.constraints))
    for constraint in constraints:
        yield (
            f"without the attribute of {constraint_text(constraint)}",
            ~sum(set(inventory.peers(constraint.attribute))),
        )
    if constraints and not _can_meet(claim, node) and _can_meet(replace(claim, constraints=()), node):
        alone = (one for one in constraints if not _can_meet(replace(claim, constraints=(one,)), node))
        yield f"ruled out by {constraint_text(next(alone, constraints[0]))}", -1
    yield FREE, -1


def _errors(expression: str, node: NodeState) -> Iterator[tuple[str, int]]:
    for index in members(node.dra.selected((expression,)).failing):
        lacking = selector(expression).lacking(node.dra.devices[index].spec)
        cause = f" (the device has no {', '.join(lacking)})" if lacking else ""
        yield f"with an error in {quoted(expression)}{cause}", 1 << index


def constraint_text(constraint: DeviceConstraint) -> str:
    return f"{'distinctAttribute' if constraint.distinct else 'matchAttribute'} {constraint.attribute}"
