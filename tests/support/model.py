"""The cluster as an outside observer knows it, from the changes and decisions alone. It shares no scheduler code."""

import copy
from collections import Counter

from tephra_events import Bind, Evict, JobStatus, Release, Reserve


def request(pod):
    return Counter({**pod.requests, "pods": 1})


def job_of(pod):
    return f"{pod.namespace}/{pod.group}"


class Model:
    def __init__(self, config):
        self.config, self.now_us = config, 0
        self.objects = {kind: {} for kind in ("Node", "Pod", "PodGroup", "Queue", "PriorityClass")}
        self.binds, self.evictions, self.reservations, self.statuses = {}, {}, {}, {}

    nodes = property(lambda self: self.objects["Node"])
    pods = property(lambda self: self.objects["Pod"])
    groups = property(lambda self: self.objects["PodGroup"])
    queues = property(lambda self: self.objects["Queue"])

    def copy(self):
        other = copy.copy(self)
        other.objects = {kind: dict(objects) for kind, objects in self.objects.items()}
        for name in ("binds", "evictions", "reservations", "statuses"):
            setattr(other, name, dict(getattr(self, name)))
        return other

    def put(self, found):
        self.objects.setdefault(found.kind, {})[found.key] = found
        if found.kind == "Pod" and (found.node or found.terminating):
            self.reservations.pop(found.key, None)
            if found.node:
                self.binds.pop(found.key, None)

    def delete(self, kind, key):
        del self.objects[kind][key]
        for facts in {"Pod": (self.binds, self.evictions, self.reservations), "PodGroup": (self.statuses,)}.get(
            kind, ()
        ):
            facts.pop(key, None)

    def record(self, decision):
        match decision:
            case Bind():
                self.binds[decision.pod] = decision
                self.reservations.pop(decision.pod, None)
            case Evict():
                self.evictions[decision.pod] = decision
            case Reserve():
                self.reservations[decision.pod] = decision
            case Release():
                self.reservations.pop(decision.pod, None)
            case JobStatus():
                self.statuses[decision.job] = decision

    def place_of(self, pod):
        """Its node now, terminating or not."""
        if pod.phase in ("Succeeded", "Failed"):
            return None
        return pod.node or (self.binds[pod.key].node if pod.key in self.binds else None)

    def is_leaving(self, pod):
        return pod.terminating or pod.key in self.evictions

    def now(self):
        return [(pod, node) for pod in self.pods.values() if (node := self.place_of(pod))]

    def running(self):
        return [(pod, node) for pod, node in self.now() if not self.is_leaving(pod)]

    def later(self):
        """Once terminating pods have gone and reserved ones have arrived."""
        return self.running() + [(self.pods[key], held.node) for key, held in self.reservations.items()]

    def members(self, job):
        return [pod for pod in self.pods.values() if job_of(pod) == job]

    def ready(self, job):
        running = [pod for pod, _ in self.running() if job_of(pod) == job]
        return running + [pod for pod in self.members(job) if pod.phase == "Succeeded"]

    def reserved(self, job):
        return [self.pods[key] for key, held in self.reservations.items() if held.job == job]

    def pending(self, job):
        waiting = (pod for pod in self.members(job) if pod.phase == "Pending" and not pod.terminating)
        return [pod for pod in waiting if not self.place_of(pod) and pod.key not in self.reservations]

    def queue_of(self, job):
        return (self.groups[job].queue or "default") if job in self.groups else None

    def priority(self, job):
        named = self.objects["PriorityClass"].get(self.groups[job].priority_class)
        return named.value if named else 0

    def allocated(self, queue, placed=None):
        placed = self.later() if placed is None else placed
        return sum((request(pod) for pod, _ in placed if self.queue_of(job_of(pod)) == queue), Counter())

    def tiers(self, flag):
        """The names of the plugins that have a flag on, tier by tier."""
        return [[p["name"] for p in tier["plugins"] if p.get(flag, True)] for tier in self.config["tiers"]]

    def entry(self, plugin):
        return next((p for tier in self.config["tiers"] for p in tier["plugins"] if p["name"] == plugin), {})

    def has(self, plugin, flag):
        return any(plugin in tier for tier in self.tiers(flag))
