"""Law 13, with changes that are valid and senseless: extreme numbers, colliding names, and rules that contradict."""

from random import Random

import msgspec
from hypothesis import given
from hypothesis import strategies as st

import tephra_events as te
from tephra_daemon.engine import Engine
from tephra_events.model.constraints import NetworkLimit, SubGroupPolicy
from tephra_events.model.objects import HyperNode, NodeUsage, PodDisruptionBudget, ResourceQuota
from tephra_events.model.record import MAX_TIME_US
from tephra_replay.verify import verify
from tests.laws.policies import random_config
from tests.laws.strategies import ANY_CONFIG
from tests.support.world import World


class Chaos(Random):
    def some(self, make, most=2):
        return tuple(make() for _ in range(self.choice([0, 0, 0, *range(1, most + 1)])))

    def word(self):
        return self.choice(["a", "b", "a", "b", "default", "root", "podgroup-a", "7"])

    def text(self):
        return self.choice([self.word(), self.word(), "", "a/b"])

    def number(self):
        return self.choice([0, 1, 1, 2, 2, 3, 4, 2**53, 2**63 - 1])

    def amounts(self):
        return {name: self.number() for name in ("cpu", "memory", "pods", "x/y") if self.random() < 0.4}

    def labels(self):
        return {key: self.word() for key in "ab" if self.random() < 0.7}

    def selector(self):
        operators = ["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
        return self.some(
            lambda: te.Requirement(key=self.word(), operator=self.choice(operators), values=self.some(self.word))
        )

    def maybe(self, make):
        return make() if self.random() < 0.6 else None

    def node_term(self):
        return te.NodeTerm(labels=self.selector(), names=self.selector(), weight=self.choice([-5, 0, 2**31 - 1]))

    def pod_term(self):
        scope = {"namespaces": self.some(self.word), "namespace_selector": self.maybe(self.selector)}
        return te.PodTerm(
            topology_key=self.word(), selector=self.maybe(self.selector), weight=self.choice([-9, 0, 9]), **scope
        )

    def spread(self):
        flags = {name: self.random() < 0.5 for name in ("required", "honor_affinity", "honor_taints")}
        return te.Spread(
            topology_key=self.word(), selector=self.maybe(self.selector), min_domains=self.choice([1, 3]), **flags
        )

    def constraints(self):
        makers = {
            "node_affinity": self.node_term,
            "preferred_nodes": self.node_term,
            "host_ports": lambda: te.HostPort(port=80, address=self.choice(["0.0.0.0", "a", "b"])),
            "affinity": self.pod_term,
            "anti_affinity": self.pod_term,
            "preferred_pods": self.pod_term,
            "spread": self.spread,
        }
        return te.Constraints(
            **{name: (make(), *self.some(make)) for name, make in makers.items() if self.random() < 0.15}
        )

    def pod(self, **identity):
        return te.Pod(
            **identity | {"name": f"p{self.randrange(8)}"},
            requests=self.amounts(),
            scoring_requests=self.amounts(),
            labels=self.labels(),
            scheduler=self.choice(["tephra", "tephra", "", "other"]),
            group=self.text(),
            queue=self.text(),
            role=self.text(),
            owner=f"ReplicaSet/{self.word()}",
            priority=self.choice([None, -(2**31), 5]),
            priority_class=self.text(),
            constraints=self.constraints(),
            images=self.some(self.text),
            node=self.choice(["", "", self.word()]),
            nominated_node=self.text(),
            phase=self.choice(["Pending"] * 4 + ["Running", "Succeeded", "Failed", "Unknown"]),
            terminating=self.random() < 0.1,
            run_time_us=self.choice([None, None, 0, 1, 10**9, MAX_TIME_US]),
            cooldown_until_us=self.choice([None, None, MAX_TIME_US]),
        )

    def figures(self, own, spaced):
        percents = {self.word(): self.choice([0.0, 100.0]) for _ in range(3)}
        return self.choice(
            [
                PodDisruptionBudget(**spaced, selector=self.selector(), allowed=self.number()),
                ResourceQuota(**spaced, hard=self.amounts(), used=self.amounts()),
                NodeUsage(**own, measured_us=self.choice([0, MAX_TIME_US]), cpu=percents, memory=percents),
            ]
        )

    def limit(self):
        return NetworkLimit(
            hard=self.random() < 0.8, tier=self.choice([None, -1, 0, 1]), tier_name=self.choice(["", "", "a"])
        )

    def policy(self):
        terms = {
            "size": self.number(),
            "min_groups": self.choice([0, 1, self.number()]),
            "network": self.maybe(self.limit),
        }
        return SubGroupPolicy(selector=self.selector(), keys=(self.word(), *self.some(self.word)), **terms)

    def hypernode(self, own):
        members = {
            "nodes": (self.word(), *self.some(self.word)),
            "children": self.some(self.word),
            "selectors": self.some(self.selector),
        }
        patterns = self.some(lambda: self.choice(["", "(", "^[ab]", "é"]))
        return HyperNode(
            **own, **members, patterns=patterns, tier=self.choice([0, 1, 2**31 - 1]), tier_name=self.text()
        )

    def object(self):
        own = {"name": self.word(), "uid": self.choice(["", "", "", "a", "a/b"])}
        spaced = own | {"namespace": self.choice(["default", "default", "default", "a"])}
        room = {"cpu": 4, "memory": 4, "pods": 4, "x/y": 4} | self.amounts()
        quota = {name: self.amounts() for name in ("capability", "guarantee", "deserved") if self.random() < 0.5}
        minimums = {
            "min_member": self.choice([0, 1, 1, self.number()]),
            "network": self.choice([None, None, self.limit()]),
            "sub_groups": self.some(self.policy),
            "role_affinity": self.some(lambda: self.some(self.text)),
            "role_anti_affinity": self.some(lambda: (self.text(),)),
            "min_role_member": dict(self.some(lambda: (self.text(), 1))),
        }
        return self.choice(
            [
                *(self.pod(**spaced) for _ in range(6)),
                *[te.Node(**own, allocatable=room, labels=self.labels(), images={"a:latest": self.number()})] * 2,
                *[te.PodGroup(**spaced, **minimums, min_resources=self.maybe(self.amounts), priority_class=self.text())]
                * 2,
                te.PodGroup(**spaced, queue=self.text(), phase=self.choice(["Running", "Completed", "Unknown"])),
                te.Queue(
                    **own,
                    **quota,
                    weight=self.choice([1, 2**31 - 1]),
                    state=self.choice(["Open", "Open", "Closed"]),
                    parent=self.choice(["", self.text()]),
                    fifo=self.random() < 0.3,
                    hierarchy=self.some(lambda: (self.text(), 2.0)),
                ),
                te.PriorityClass(**own, value=self.choice([-(2**31), 1, 9]), global_default=self.random() < 0.3),
                self.figures(own, spaced),
                self.hypernode(own),
                te.Namespace(**own, labels=self.labels()),
                self.choice([te.Service, te.ReplicaSet])(**spaced, selector=self.selector()),
            ]
        )

    def change(self, world):
        found, roll = self.object(), self.random()
        decisions = [d for d in world.decisions if isinstance(d, te.Bind | te.Evict)]
        if roll < 0.1 and decisions:
            log_id, session, index = self.choice(decisions[-4:]).id
            return te.Refused(source="s", log_id=log_id, session=session, index=index)
        if roll < 0.12:
            settings = {"schedulerNames": [self.choice(["tephra", "other"])], "defaultQueue": self.word()}
            return te.Configure(source="s", config=world.model.config | {"tephra": settings})
        return te.Delete(source="s", kind=found.kind, key=found.key) if roll < 0.2 else te.Put(source="s", object=found)


def check_chaos(seed, config):
    chaos, world = Chaos(seed), World(random_config(config, Random(seed)) if seed % 2 else config)
    for size in (30, 6, 6, 3, 3, 3):
        world.send(*(chaos.change(world) for _ in range(size)))
        world.wait(chaos.choice([1, 1, 700]))
        world.schedule()
        if chaos.random() < 0.5:
            stored = msgspec.msgpack.encode(world.engine.checkpoint())
            world.run.engine = Engine(msgspec.msgpack.decode(stored, type=te.Checkpoint))
    failure = verify(world.run).failure
    assert failure is None, failure


@given(st.integers(0, 2**32), ANY_CONFIG)
def test_law_13_no_valid_change_can_stop_the_scheduler_or_its_replay(seed, config):
    check_chaos(seed, config)
