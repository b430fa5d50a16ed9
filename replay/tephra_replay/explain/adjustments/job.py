"""A job that asks for less."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tephra_daemon.cache.jobs import ImpliedGroup
from tephra_daemon.cache.matching import tolerates
from tephra_daemon.cache.model import Job
from tephra_daemon.cache.node_masks import repels
from tephra_daemon.scheduler.session.session import Session
from tephra_events.manifests.cards import AVOID_TYPES, GROUP_POLICY, MODE, USE_TYPES
from tephra_events.model.constraints import UNCONSTRAINED, NetworkLimit, Requirement, Toleration
from tephra_events.model.objects import Pod
from tephra_replay.explain.adjustments.adjustment import (
    CONDITION_TAINTS,
    CONSTRAINT,
    GANG,
    MOST_OF_A_SORT,
    Adjustment,
    Step,
    once,
)
from tephra_replay.formatting import some, value_text

_NO_OBSTACLES = ("tolerations", "preferred_nodes", "preferred_pods")
_CARD_TERMS = {
    "card_types": f"accept any type of GPU by removing {USE_TYPES}",
    "avoided_card_types": f"accept any type of GPU by removing {AVOID_TYPES}",
    "card_mode": f"accept either mode of GPU by removing {MODE}",
    "card_spread": f"let its pods share GPUs by removing {GROUP_POLICY}",
}
"""Each is one annotation, and is dropped whole."""
_BLOCKERS = {"gates": "remove the scheduling gate", "unsupported": "remove", "claims": "remove the claim"}


def fewer_constraints(session: Session, pods: Sequence[Pod]) -> Iterator[Adjustment]:
    for field, words in _BLOCKERS.items():
        if given := sorted({item for pod in pods for item in getattr(pod, field)}):
            text = f"{words} {some(given)}"
            yield once(CONSTRAINT, text, *(replace(pod, **{field: ()}) for pod in pods))
    distinct = list({pod.constraints: None for pod in pods})
    for field in UNCONSTRAINED.__struct_fields__:
        if field == "node_affinity" and any(rules.node_affinity is not None for rules in distinct):
            # Its terms are alternatives, so dropping only one would narrow it.
            yield once(CONSTRAINT, "drop the required node affinity", *(_ruled(p, node_affinity=None) for p in pods))
        elif field in _CARD_TERMS:
            if any(getattr(rules, field) for rules in distinct):
                dropped = {field: getattr(UNCONSTRAINED, field)}
                yield once(CONSTRAINT, _CARD_TERMS[field], *(_ruled(pod, **dropped) for pod in pods))
        elif field not in _NO_OBSTACLES and getattr(UNCONSTRAINED, field) == ():
            items = {item: None for rules in distinct for item in getattr(rules, field)}
            for item in list(items)[:MOST_OF_A_SORT]:
                kept = ((p, tuple(other for other in getattr(p.constraints, field) if other != item)) for p in pods)
                text = f"drop {_rule_text(field, item)}"
                yield once(CONSTRAINT, text, *(_ruled(pod, **{field: rest}) for pod, rest in kept))
    if any(entry.plugin.name == "tdm" for entry in session.policy.entries):
        yield once(CONSTRAINT, "let it run in revocable zones", *(_ruled(pod, revocable=True) for pod in pods))
    for taints in _untolerated(session, pods)[:MOST_OF_A_SORT]:
        text = f"tolerate the taint {', '.join(f'{t.key}={t.value}'.removesuffix('=') for t in taints)}"
        yield once(CONSTRAINT, text, *(_ruled(p, tolerations=(*p.constraints.tolerations, *taints)) for p in pods))


def _untolerated(session: Session, pods: Sequence[Pod]) -> list[tuple[Toleration, ...]]:
    """For each set of taints that keeps the first pod off some node, the tolerations that it lacks.

    A node that is cordoned or in trouble is not to be used anyway, so its taints are never offered.
    """
    _, classes = session.cluster.table.taint_classes()
    own = pods[0].constraints.tolerations if pods else (Toleration(operator="Exists"),)
    lacking = (
        tuple(
            Toleration(key=t.key, value=t.value, effect=t.effect) for t in taints if repels(t) and not tolerates(own, t)
        )
        for taints in classes
        if not any(
            taint.key.startswith(CONDITION_TAINTS) for taint in taints if repels(taint) and not tolerates(own, taint)
        )
    )
    return sorted(dict.fromkeys(filter(None, lacking)), key=len)


def _ruled(pod: Pod, **rules: object) -> Pod:
    return replace(pod, constraints=replace(pod.constraints, **rules))


def _rule_text(field: str, item: object) -> str:
    if isinstance(item, Requirement) and item.operator == "In":
        return f"the node selector {item.key}={','.join(item.values)}"
    if key := getattr(item, "topology_key", None):
        return f"the {'topology' if field == 'spread' else 'pod'} {field.replace('_', '-')} over {key}"
    return f"the host port {port}" if (port := getattr(item, "port", None)) else f"{field} {value_text(item)}"


def wider_network(session: Session, job: Job) -> Iterator[Adjustment]:
    """One tier at a time, up to the one that is the whole cluster."""
    group, tiers = job.group, sorted({domain.tier for domain in session.cluster.hypernodes.by_name.values()})
    tiers.append(max(tiers, default=0) + 1)
    if group is None:
        return

    def whole(step: int) -> Step:
        limit = NetworkLimit(tier=tiers[step - 1])
        return Step(f"allow it to span network tier {limit.tier}", [replace(group, network=limit)])

    def of_sub_groups(step: int) -> Step:
        limit = NetworkLimit(tier=tiers[step - 1])
        wider = tuple(
            replace(one, network=limit) if one.network and one.network.hard else one for one in group.sub_groups
        )
        return Step(f"allow its sub-groups to span network tier {limit.tier}", [replace(group, sub_groups=wider)])

    if group.network and group.network.hard:
        yield Adjustment(CONSTRAINT, whole, len(tiers))
    if any(policy.network and policy.network.hard for policy in group.sub_groups):
        yield Adjustment(CONSTRAINT, of_sub_groups, len(tiers))


def smaller_gang(job: Job) -> Iterator[Adjustment]:
    group = job.group
    if group is None or isinstance(group, ImpliedGroup) or not job.gap() or group.min_member < 2:
        return

    def sized(fewer: int) -> Step:
        size, roles = group.min_member - fewer, dict(job.role_minimums)
        if (over := sum(roles.values()) - size) > 0:
            largest = max(roles, key=roles.__getitem__)
            roles[largest] = max(roles[largest] - over, 0)
        wanted = group.min_resources and {n: a * size // group.min_member for n, a in group.min_resources.items()}
        also = [name for name, changed in (("minResources", wanted), ("minTaskMember", over > 0)) if changed]
        text = f"lower minMember from {group.min_member} to {size}"
        text += f", and lower {' and '.join(also)} to match; in a Volcano Job, lower only minAvailable" if also else ""
        return Step(text, [replace(group, min_member=size, min_role_member=roles, min_resources=wanted)])

    yield Adjustment(GANG, sized, group.min_member - 1)
