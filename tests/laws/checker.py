"""The laws' judge: slow, simple and exhaustive. It shares no code with the scheduler.

A `placed` is a list of (pod, node name).
"""

from collections import Counter
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from tephra_events import Evict, Release, Reserve
from tests.support.model import Model, job_of, request

MINUTE_US = 60_000_000
SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")


# Predicates


def matches(selector, labels):
    return selector is not None and all((labels.get(r.key) in r.values) == (r.operator == "In") for r in selector)


def term_matches(term, owner, other):
    return other.namespace == owner.namespace and matches(term.selector, other.labels)


def suits(pod, node):
    tolerated = {toleration.key for toleration in pod.constraints.tolerations}
    untolerated = [taint for taint in node.taints if taint.key not in tolerated and taint.effect != "PreferNoSchedule"]
    return node.ready and not node.cordoned and not untolerated and matches(pod.constraints.node_selector, node.labels)


def has_room(pod, node, placed):
    used = sum((request(other) for other, name in placed if name == node.name), request(pod))
    return all(used[name] <= node.allocatable.get(name, 0) for name in request(pod))


def neighbours(model, node, key, placed):
    value = node.labels.get(key)
    known = ((pod, model.nodes[name]) for pod, name in placed if name in model.nodes)
    return [pod for pod, other in known if value is not None and other.labels.get(key) == value]


def ports_free(pod, node, placed):
    taken = {port.port for other, name in placed if name == node.name for port in other.constraints.host_ports}
    return not any(port.port in taken for port in pod.constraints.host_ports)


def unrepelled(model, pod, node, placed):
    for term in pod.constraints.anti_affinity:
        if any(term_matches(term, pod, other) for other in neighbours(model, node, term.topology_key, placed)):
            return False
    return not any(
        term_matches(term, other, pod) and neighbours(model, node, term.topology_key, [(other, name)])
        for other, name in placed
        for term in other.constraints.anti_affinity
    )


def attracted(model, pod, node, placed):
    for term in pod.constraints.affinity:
        key = term.topology_key
        wanted = [(other, name) for other, name in placed if term_matches(term, pod, other)]
        anywhere = any(key in model.nodes[name].labels for _, name in wanted if name in model.nodes)
        first = not anywhere and term_matches(term, pod, pod) and key in node.labels
        if not (first or neighbours(model, node, key, wanted)):
            return False
    return True


def evenly_spread(model, pod, node, placed):
    for rule in (rule for rule in pod.constraints.spread if rule.required):
        key = rule.topology_key
        if key not in node.labels:
            return False
        eligible = [
            n for n in model.nodes.values() if key in n.labels and matches(pod.constraints.node_selector, n.labels)
        ]
        counts = Counter({other.labels[key]: 0 for other in eligible})
        for other in eligible:
            counts[other.labels[key]] += sum(name == other.name and term_matches(rule, pod, p) for p, name in placed)
        if counts[node.labels[key]] + term_matches(rule, pod, pod) - min(counts.values()) > rule.max_skew:
            return False
    return True


def fits(model, pod, node_name, placed, for_spread=None):
    node = model.nodes.get(node_name)
    if node is None or not has_room(pod, node, placed):
        return False
    return not model.has("predicates", "enablePredicate") or (
        suits(pod, node)
        and ports_free(pod, node, placed)
        and unrepelled(model, pod, node, placed)
        and attracted(model, pod, node, placed)
        and evenly_spread(model, pod, node, placed if for_spread is None else for_spread)
    )


def suits_the_policies(model, pod, node):
    """For the arguments in policies.py."""
    queue, now = model.queues.get(model.queue_of(job_of(pod))), model.now_us
    group = node.labels.get("volcano.sh/nodegroup-name") if model.entry("nodegroup") else None
    if group and (not (queue and queue.node_groups) or group in queue.node_groups.forbidden):
        return False
    lent = model.entry("tdm") and "volcano.sh/revocable-zone" in node.labels
    if lent and (not pod.constraints.revocable or 300 < now // 10**6 % 86400 < 23 * 3600):
        return False
    readings = model.objects.get("NodeUsage", {}).values() if model.entry("usage") else ()
    return not any(usage.cpu.get(node.name, 0) > 80 and now - usage.measured_us <= 300 * 10**6 for usage in readings)


def can_place(model, pods, placed):
    """In any order, on any nodes."""
    seen = set()

    def search(left, added):
        state = frozenset((pod.key, name) for pod, name in added)
        if state in seen:
            return False
        seen.add(state)
        return not left or any(
            fits(model, pod, name, placed + added) and search(left[:i] + left[i + 1 :], [*added, (pod, name)])
            for i, pod in enumerate(left)
            for name in model.nodes
        )

    return search(list(pods), [])


# Gangs and quota


def reaches_minimum(model, job, pods):
    group = model.groups[job]
    roles = group.min_role_member if sum(group.min_role_member.values()) <= group.min_member else {}
    have = Counter(pod.role for pod in pods)
    return len(pods) >= group.min_member and all(have[role] >= least for role, least in roles.items())


def within_capability(model, queue, used, wanted):
    capability = model.queues[queue].capability if queue in model.queues else {}
    return all(used[name] + amount <= capability.get(name, float("inf")) for name, amount in wanted.items())


def within_quota(model, job, pods, placed):
    """For capacity with no guarantees: the capability, and the cluster's total."""
    if not model.has("capacity", "enabledAllocatable"):
        return True
    queue, wanted = model.queue_of(job), sum(map(request, pods), Counter())
    used = model.allocated(queue, placed)
    total = sum((Counter(node.allocatable) for node in model.nodes.values() if node.ready), Counter())
    total += sum(
        (request(p) for p, name in model.running() if name not in model.nodes or not model.nodes[name].ready), Counter()
    )
    within_total = all(used[name] + amount <= total[name] for name, amount in wanted.items() if name != "pods")
    return within_total and within_capability(model, queue, used, wanted)


def minimums(model, job):
    """Every smallest set of pending pods that brings the job to its minimum."""
    have, pending = model.ready(job) + model.reserved(job), model.pending(job)
    for size in range(len(pending) + 1):
        if found := [pods for pods in combinations(pending, size) if reaches_minimum(model, job, [*have, *pods])]:
            return found
    return []


# Victims


class Eviction(NamedTuple):
    """One statement of preempt or reclaim."""

    before: Model
    after: Model
    job: str
    action: str
    victims: list
    claimed: list
    """Reserve decisions, in order."""
    outranked: bool

    def units(self):
        """The victims as lists of pods: each alone, or with its whole gang."""
        units = {}
        for evict in self.victims:
            units.setdefault(evict.job if evict.whole_gang else evict.pod, []).append(self.before.pods[evict.pod])
        return list(units.values())


def evictions_in(model, decisions):
    model, index = model.copy(), 0
    while index < len(decisions):
        first = decisions[index]
        if not (isinstance(first, Evict) and first.for_job):
            model.record(first)
            index += 1
            continue
        previous = decisions[index - 1] if index else None
        before, victims, claimed = model.copy(), [], []
        for kind, found in ((Evict, victims), (Reserve, claimed)):
            while isinstance(d := decisions[index], kind) and (d.for_job if kind is Evict else d.job) == first.for_job:
                found.append(d)
                model.record(d)
                index += 1
        outranked = isinstance(previous, Release) and previous.reason == "Outranked"
        yield Eviction(before, model.copy(), first.for_job, first.action, victims, claimed, outranked)


def without(placed, pods):
    gone = {pod.key for pod in pods}
    return [(pod, name) for pod, name in placed if pod.key not in gone]


def holds_more_than_room(model):
    """Law 7 then also fences a domain, or protects the pods that the claimant must be near. That is not modelled."""
    return any(model.pods[key].constraints.spread or model.pods[key].constraints.affinity for key in model.reservations)


def makes_room(model, job, pods, victims):
    placed = without(model.later(), victims)
    return within_quota(model, job, pods, placed) and can_place(model, pods, placed)


def could_spare(eviction, unit, kept=()):
    """Whether the pods have room without this victim. Under capacity, reclaim also needs the queue within deserved."""
    model, job, queue = eviction.before, eviction.job, eviction.before.queue_of(eviction.job)
    pods = [model.pods[reserve.pod] for reserve in eviction.claimed]
    others = [model.pods[evict.pod] for evict in eviction.victims if model.pods[evict.pod] not in unit]
    placed, wanted = without(model.later(), others) + list(kept), sum(map(request, pods), Counter())
    if model.queue_of(job_of(unit[0])) == queue and any(model.queue_of(job_of(pod)) != queue for pod in others):
        after, deserved = model.allocated(queue, placed) + wanted, model.queues[queue].deserved
        if any(after[name] > amount for name, amount in deserved.items() if wanted[name]):
            return False
    return within_quota(model, job, pods, placed) and can_place(model, pods, placed)


def is_protected(model, pod, flag):
    system = pod.namespace == "kube-system" or pod.priority_class in SYSTEM_CLASSES
    return not pod.preemptable or (system and model.has("conformance", flag))


def choices_from(model, job, flag, whole_allowed):
    """The sets of a job's running pods that may go, as (pods, whether that is a whole gang)."""
    running = [pod for pod, _ in model.running() if job_of(pod) == job]
    free = [pod for pod in running if not is_protected(model, pod, flag)]
    choices = [((), False)]
    for pods in (pods for size in range(1, len(free) + 1) for pods in combinations(free, size)):
        if reaches_minimum(model, job, [pod for pod in model.ready(job) if pod not in pods]):
            choices.append((pods, False))
        elif whole_allowed and len(pods) == len(running):
            choices.append((pods, True))
    return choices


def preemptable_sets(model, job):
    """For the tiers `priority gang conformance`, and `priority conformance | gang`, where whole gangs may go too."""
    apart = "gang" not in model.tiers("enablePreemptable")[0]
    sets = [[]]
    for other in model.groups:
        lead = model.priority(job) - model.priority(other)
        if other != job and model.queue_of(other) == model.queue_of(job) and (lead > 0 or (lead == 0 and apart)):
            choices = choices_from(model, other, "enablePreemptable", apart and lead > 0)
            sets = [[*chosen, choice] if choice[0] else chosen for chosen in sets for choice in choices]
    return sets


def pods_in(choices):
    return [pod for pods, _ in choices for pod in pods]


def work_lost(model, pod):
    """Its dominant share of the cluster, times the minutes since it started or saved and five to restart."""
    total = sum((Counter(node.allocatable) for node in model.nodes.values() if node.ready), Counter())
    size = max((Fraction(n, max(total[name], n)) for name, n in pod.requests.items()), default=Fraction(1, 2**26))
    since_us = max(pod.started_us or model.now_us, pod.checkpointed_us or 0)
    return size * (model.now_us // MINUTE_US - since_us // MINUTE_US + 5)


def is_cheaper(model, one, other):
    """Law 5's order within one queue. The most important victims in which the two differ decide."""
    by_pods = model.config["tephra"].get("victimCost") == "pods"
    levels = {}
    for side, choices in enumerate((one, other)):
        for pods, whole in choices:
            for pod in pods:
                costs = levels.setdefault((whole, model.priority(job_of(pod))), ([], []))
                costs[side].append(1 if by_pods else work_lost(model, pod))
    differing = (costs for _, costs in sorted(levels.items(), reverse=True) if sorted(costs[0]) != sorted(costs[1]))
    return next((sum(ours) < sum(theirs) for ours, theirs in differing), False)
