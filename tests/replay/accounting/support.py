"""Histories to bill, made from a seed, and the sums of their allocations."""

from collections import Counter
from random import Random

from msgspec.structs import replace

import tephra_events as te
from tephra_daemon.engine import Engine
from tephra_daemon.offline import OfflineRun
from tephra_events.encoding.history import MemoryHistory
from tephra_replay.simulate.behaviors import Mix, with_mix
from tephra_replay.simulate.generator import default_nodes, generate
from tests.support import build
from tests.support.world import START_US

QUEUES = ["", "a", "b"]


def sums(history, **period):
    """Held and lost, as amounts times microseconds, by queue, job and resource."""
    found = Counter()
    for held in te.AllocationReader(history, **period):
        for resource, amount in held.requests.items():
            found["held", held.queue, held.job, resource] += amount * (held.end_us - held.start_us)
            found["lost", held.queue, held.job, resource] += amount * held.lost_us
    return +found


def checkpoints_of(history):
    """The engine's state after each session."""
    engine = Engine(history.checkpoint())
    return [engine.recover(session) and engine.checkpoint() for session in history.sessions()]


def with_checkpoints(history, checkpoints):
    after = {checkpoint.position.session: checkpoint for checkpoint in checkpoints}
    parts = (part for session in history.sessions() for part in (session, after.get(session.closed.session)))
    return MemoryHistory(history.checkpoint(), [part for part in parts if part])


def contended(seed, **mix):
    """Jobs arrive as if for eight nodes, and find four."""
    jobs = generate(40, default_nodes()[:4], seed)
    hurried = [found._replace(arrives_us=found.arrives_us // 2_000_000 * 1_000_000) for found in jobs.jobs]
    return with_mix(jobs._replace(jobs=hurried), Mix(**mix), seed)


def config(**settings):
    return build.config("enqueue, allocate, preempt", "priority gang", "predicates", **settings)


class Unruly:
    """Two sources that send whatever the format allows, about a few names, to an engine that schedules it."""

    def __init__(self, seed, rounds=30):
        self.random, self.log, self.now_us = Random(seed), OfflineRun(), START_US
        self._sent, self._decided, self._epochs = [], [], {"one": 1, "two": 1}
        fixtures = [build.node("n0", gpu=4), build.node("n1", gpu=4), *map(build.queue, "ab"), build.priority_class(9)]
        self._send(te.Configure(source="fixed", config=config()), *(te.Put(source="fixed", object=o) for o in fixtures))
        for _ in range(rounds):
            self.now_us += self.random.choice([0, 1, 1000, 7_000_003, 600_000_000])
            for step in self.random.choices(list(self.STEPS), list(self.STEPS.values()), k=self.random.randint(0, 5)):
                step(self, self.random.choice(["one", "two"]))
            decisions = self.log.run_session(self.now_us).decisions
            self._decided += [decision for decision in decisions if isinstance(decision, te.Bind | te.Evict)]

    def _send(self, *changes):
        for change in changes:
            if change.source in self._epochs and self.random.random() < 0.8:
                change = replace(change, epoch=self._epochs[change.source], seq=len(self._sent))
            self._sent.append(change)
            self.log.fold([change], self.now_us)

    def _known_pods(self):
        return [stored.object for stored in self.log.engine.store if isinstance(stored.object, te.Pod)]

    def new_pod(self, source):
        pick = self.random.choice
        pod = build.pod(
            f"p{self.random.randrange(10)}",
            pick(["", "g0", "g0", "g1", "g2"]),
            on=pick(["", "", "", "n0"]),
            gpu=pick([1, 2]),
            uid=pick(["", f"u{len(self._sent)}"]),
            scheduler=pick(["tephra", "tephra", "tephra", "", "other"]),
            queue=pick(QUEUES),
            priority_class=pick(["", "p9"]),
            essential=self.random.random() < 0.2,
            group_terms=pick([None, te.GroupTerms(uid="owner", min_member=pick([1, 2]))]),
        )
        self._send(te.Put(source=source, object=pod))

    def new_group(self, source):
        pick = self.random.choice
        name = pick(["g0", "g1", "g2", "podgroup-owner"])
        group = build.group(name, pick([0, 1, 2]), queue=pick(QUEUES), priority=pick([None, 9]), uid=pick(["", "x"]))
        self._send(te.Put(source=source, object=group))

    def change_pod(self, source):
        ways = [{"phase": phase} for phase in ("Succeeded", "Failed", "Running")]
        ways += [{"terminating": True}, {"node": ""}, {"node": "n1"}, {"group": "g1"}]
        ways += [{"requests": build.amounts(gpu=3)}, {"checkpointed_us": self.now_us}]
        if pods := self._known_pods():
            self._send(te.Put(source=source, object=replace(self.random.choice(pods), **self.random.choice(ways))))

    def carry_out(self, source):
        pods = {pod.key: pod for pod in self._known_pods()}
        for decision in self._decided[-4:]:
            if (pod := pods.get(decision.pod)) and not pod.terminating:
                started = {"node": decision.node, "phase": "Running", "started_us": pod.started_us or self.now_us}
                fields = started if isinstance(decision, te.Bind) else {"terminating": True}
                self._send(te.Put(source=source, object=replace(pod, **fields)))

    def delete(self, source):
        pick = self.random.choice
        pod = ("Pod", f"ns/p{self.random.randrange(10)}")
        kind, key = pick([pod, pod, pod, ("PodGroup", pick(["ns/g0", "ns/podgroup-owner"])), ("Namespace", "ns")])
        self._send(te.Delete(source=source, kind=kind, key=key, uid=pick(["", "", "", "stale"])))

    def refuse(self, source):
        if self._decided:
            log_id, session, index = self.random.choice(self._decided[-3:]).id
            self._send(te.Refused(source=source, log_id=log_id, session=session, index=index, blameless=True))

    def withdraw(self, source):
        self._send(te.Withdrawn(source=source))

    def sync(self, source):
        puts = [te.Put(source=source, object=pod) for pod in self._known_pods() if self.random.random() < 0.7]
        self._send(te.SyncStarted(source=source, kinds=self.random.choice([("Pod",), ("Pod", "PodGroup")])), *puts)
        if self.random.random() < 0.3:
            self._send(te.Abandoned(source="leader", silent_source=source))
        self._epochs[source] += self.random.random() < 0.3
        self._send(te.SyncCompleted(source=source))
        self._send(te.Abandoned(source="leader", silent_source=source))

    def repeat(self, _):
        puts = [change for change in self._sent if isinstance(change, te.Put | te.Delete)]
        self.log.fold([self.random.choice(puts)], self.now_us)

    def set_namespace(self, source):
        self._send(te.Put(source=source, object=te.Namespace(name="ns", queue=self.random.choice(QUEUES))))

    def configure(self, source):
        pick = self.random.choice
        given = config(defaultQueue=pick(["default", "a"]), schedulerNames=pick([["tephra"], ["tephra", "other"]]))
        self._send(te.Configure(source=source, config=given | pick([{}, {"actions": "unknown"}])))

    def malformed(self, source):
        self._send(te.Put(source=source, object=te.Pod(name="no/slash")))

    STEPS = {new_pod: 10, new_group: 5, carry_out: 8, change_pod: 3, delete: 3, refuse: 2, repeat: 2}
    STEPS |= dict.fromkeys((withdraw, sync, set_namespace, configure, malformed), 0.7)
