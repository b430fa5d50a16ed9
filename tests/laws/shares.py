"""The laws' judge of queues, for clusters that share out GPUs alone. It shares no code with the scheduler."""

from fractions import Fraction
from itertools import combinations

from tests.laws import checker
from tests.support.build import GPU
from tests.support.model import job_of


def gpus(pods):
    return sum(pod.requests[GPU] for pod in pods)


def held(model, queue, placed):
    return model.allocated(queue, placed)[GPU]


def guarantee(model, queue):
    return model.queues[queue].guarantee.get(GPU, 0)


def total(model):
    return sum(node.allocatable[GPU] for node in model.nodes.values())


def ceiling(model, queue):
    unguaranteed = total(model) - sum(guarantee(model, other) for other in model.queues if other != queue)
    return min(unguaranteed, model.queues[queue].capability.get(GPU, unguaranteed))


def assured(model, queue):
    """GPUs that the queue deserves if it asks for them, whatever the others ask for."""
    if model.entry("capacity"):
        return min(ceiling(model, queue), model.queues[queue].deserved[GPU])
    unguaranteed = total(model) - sum(guarantee(model, other) for other in model.queues)
    weights = sum(other.weight for other in model.queues.values())
    return min(ceiling(model, queue), Fraction(unguaranteed * model.queues[queue].weight, weights))


def may_start(model, job, pods, placed):
    """Whether the pods fit beside those that are placed, within the capability, and leave all guarantees free."""
    queue = model.queue_of(job)
    others = (max(held(model, q, placed), guarantee(model, q)) for q in model.queues if q != queue)
    most = min(ceiling(model, queue), total(model) - sum(others))
    return held(model, queue, placed) + gpus(pods) <= most and checker.can_place(model, pods, placed)


def without_jobs(model, is_gone):
    return [(pod, node) for pod, node in model.running() if not is_gone(job_of(pod))]


def could_displace(model, rival, pods, job):
    """Whether a waiting rival ranks before the job, and could start once the job's queue had given way."""
    queue, theirs = model.queue_of(job), model.queue_of(rival)
    if theirs == queue:
        ranks_first = model.priority(rival) > model.priority(job)
    else:
        share = assured(model, theirs) if model.entry("capacity") else ceiling(model, theirs)
        lower = without_jobs(model, lambda j: model.queue_of(j) == theirs and model.priority(j) < model.priority(rival))
        ranks_first = held(model, theirs, lower) + gpus(pods) <= share
    return ranks_first and may_start(model, rival, pods, [])


def could_preempt(model, job, pods):
    """Whether jobs of lower priority in its queue could make way, with the queue holding no more than before."""
    queue = model.queue_of(job)
    placed = without_jobs(model, lambda j: model.queue_of(j) == queue and model.priority(j) < model.priority(job))
    freed = held(model, queue, model.running()) - held(model, queue, placed)
    return gpus(pods) <= freed and may_start(model, job, pods, placed)


def could_reclaim(model, job, pods):
    """Under capacity: whether it is within its deserved, and one or two jobs could go that are all borrowed."""
    queue, running = model.queue_of(job), model.running()
    if not model.entry("capacity") or held(model, queue, running) + gpus(pods) > assured(model, queue):
        return False
    others = sorted({job_of(pod) for pod, _ in running if model.queue_of(job_of(pod)) != queue})
    for victims in (*combinations(others, 1), *combinations(others, 2)):
        placed, queues = without_jobs(model, victims.__contains__), map(model.queue_of, victims)
        borrowed = all(held(model, q, placed) >= max(assured(model, q), guarantee(model, q)) for q in queues)
        if borrowed and may_start(model, job, pods, placed):
            return True
    return False
