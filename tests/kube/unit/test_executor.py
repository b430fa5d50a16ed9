"""Orders of events that are hard to bring about with real processes. The log is in a real Redis."""

import asyncio

import pytest
from msgspec.structs import replace

from tephra_daemon.kube.act.dra.claim_client import ClaimClient
from tephra_daemon.kube.act.dra.ledger import DeviceLedger
from tephra_daemon.kube.act.dra.preparer import ClaimPreparer
from tephra_daemon.kube.act.events import EventRecorder
from tephra_daemon.kube.act.executor import MAX_INHERITED_AGE_US, Executor
from tephra_daemon.kube.act.handshake.node_lock import NodeLocks
from tephra_daemon.kube.act.handshake.sequencer import Handshakes
from tephra_daemon.kube.act.pod_client import PodClient
from tephra_daemon.kube.client.api import ApiError
from tephra_daemon.kube.client.resources import NODE, POD, WATCHED
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_events import Bind, Evict, Log
from tests.support import build
from tests.support.world import START_US, World, of_type

PREEMPT = build.config("enqueue, allocate, preempt", "priority conformance", "gang", "predicates proportion")


class Bridge:
    """An executor that takes over a world's log, and the API server that it talks to."""

    def __init__(self, redis_server, world):
        redis_server.client.flushall()
        log = Log(redis_server.url)
        for session in world.run.sessions():
            for stream, entries in zip(("changes", "decisions"), session, strict=True):
                for entry in entries:
                    redis_server.client.xadd(
                        log.key(stream), {"v": entry.v, "type": entry.type, "data": entry.data}, entry.id
                    )
        self.mirror, self.cache = Mirror(log, with_messages=False), InformerCache(lambda change: None)
        log.close()
        kinds = {kind.name: kind for kind in WATCHED}
        for stored in world.engine.store:
            self.cache.objects[kinds[stored.object.kind]][stored.object.key] = CachedObject(stored.object, "1", {})
        self.cache.synced.set()
        self.requests, self.refusals, self.denies = [], [], False
        self._world, self.check_lease = world, bool

    def run(self, act=None, now_us=START_US):
        async def scenario():
            async with asyncio.TaskGroup() as tasks:
                pods, events = PodClient(self, self.cache, self.mirror, bool), EventRecorder(self, self.cache, bool)
                handshakes = Handshakes(pods, NodeLocks(self, self.cache, bool), self.cache, self.mirror, tasks, 0.05)
                state, ledger = (self.cache, self.mirror), DeviceLedger(self.cache)
                claims = ClaimPreparer(ClaimClient(self, self.cache, self.check_lease), pods, ledger, *state)
                executor = Executor(pods, handshakes, claims, *state, events, self.refusals.append, tasks)
                executor.started_us = now_us
                if act:
                    act(executor)
                else:
                    executor.resume()
                    executor.submit([])  # the session that follows the sync

        asyncio.run(scenario())

    def refused(self):
        """Each refused decision's type and pod, and whether it is blameless."""
        made = {decision.id: decision for decision in of_type(self._world.decisions, Bind | Evict)}
        pairs = ((made[r.log_id, r.session, r.index], r.blameless) for r in self.refusals)
        return [(type(decision).__name__, decision.pod, blameless) for decision, blameless in pairs]

    def show(self, key, **fields):
        self.cache.objects[POD][key] = CachedObject(replace(self.cache.objects[POD][key].object, **fields), "2", {})

    async def post(self, path, priority, body, check, **query):
        check()
        key, what = f"ns/{body['metadata']['name']}", body["kind"]
        for _ in range(10 if what == "Binding" else 0):
            await asyncio.sleep(0)
        if self.denies:
            raise ApiError("no", 403)
        self.requests.append((what, key))
        self.show(key, **({"node": body["target"]["name"]} if what == "Binding" else {"terminating": True}))

    async def patch(self, path, priority, body, check, content_type):
        """A victim is marked after its eviction."""

    async def get(self, path, priority):
        pod = self.cache.objects[POD][f"ns/{path.rpartition('/')[2]}"].object
        return {"metadata": {"uid": pod.uid}, "spec": {"nodeName": pod.node}}


def pair_on_two_nodes():
    world = World(build.helm(), build.node("n1", cpu=1), build.node("n2", cpu=1), build.job("pair", 2, cpu=1))
    world.schedule()
    return world


def test_a_gang_with_a_stale_bind_is_given_back_whole_unless_it_has_begun(redis_server):
    bridge = Bridge(redis_server, pair_on_two_nodes())
    del bridge.cache.objects[NODE]["n2"]
    bridge.run()
    assert (bridge.requests, bridge.refused()) == ([], [("Bind", "ns/pair-w-0", True), ("Bind", "ns/pair-w-1", False)])

    bridge = Bridge(redis_server, pair_on_two_nodes())
    del bridge.cache.objects[NODE]["n2"]
    bridge.show("ns/pair-w-0", node="n1")
    bridge.run()
    assert (bridge.requests, bridge.refused()) == ([], [("Bind", "ns/pair-w-1", False)])


@pytest.mark.parametrize("change", ["cordon", "foreign pod"])
def test_an_inherited_bind_is_given_back_if_its_node_has_changed_unseen(redis_server, change):
    bridge = Bridge(redis_server, pair_on_two_nodes())
    if change == "cordon":
        bridge.cache.objects[NODE]["n2"] = CachedObject(
            replace(bridge.cache.get(NODE, "n2").object, cordoned=True), "2", {}
        )
    else:
        bridge.cache.objects[POD]["ns/foreign"] = CachedObject(build.pod("foreign", "", cpu=1, on="n2"), "2", {})
    bridge.run()
    assert (bridge.requests, bridge.refused()) == ([], [("Bind", "ns/pair-w-0", True), ("Bind", "ns/pair-w-1", False)])


@pytest.mark.parametrize("change", ["bound by another", "placed elsewhere", "no session yet"])
def test_an_inherited_eviction_is_carried_out_only_for_a_preemptor_that_is_known_to_need_it(redis_server, change):
    classes = build.priority_class(1), build.priority_class(9)
    low, high = build.job("low", 1, cpu=1, priority=1, on="n1"), build.job("high", 1, cpu=1, priority=9)
    world = World(PREEMPT, build.node("n1", cpu=1), *classes, low, high)
    world.schedule()
    if change == "placed elsewhere":
        world.put(build.node("n2", cpu=1))
        world.schedule()
    bridge = Bridge(redis_server, world)
    if change == "bound by another":
        bridge.show("ns/high-w-0", node="n2")
    bridge.run(Executor.resume if change == "no session yet" else None)
    assert ("Eviction", "ns/low-w-0") not in bridge.requests
    assert bridge.refused() == ([] if change == "no session yet" else [("Evict", "ns/low-w-0", False)])


def test_what_no_bridge_carried_out_for_minutes_is_refused_unless_it_was_done(redis_server):
    bridge = Bridge(redis_server, pair_on_two_nodes())
    bridge.show("ns/pair-w-0", node="n1")
    bridge.run(now_us=START_US + MAX_INHERITED_AGE_US + 1)
    assert (bridge.requests, bridge.refused()) == ([], [("Bind", "ns/pair-w-1", False)])


def test_reconciliation_refuses_only_what_stays_undone(redis_server):
    def reconcile(executor):
        undone = executor.left_undone()
        bridge.show("ns/pair-w-0", node="n1")
        executor.refuse_if_still_undone(undone)

    bridge = Bridge(redis_server, pair_on_two_nodes())
    bridge.run(reconcile)
    assert bridge.refused() == [("Bind", "ns/pair-w-1", False)]


@pytest.mark.parametrize("denies", [False, True])
def test_an_eviction_waits_for_its_pods_bind_and_never_deletes_an_unbound_pod(redis_server, denies):
    classes = build.priority_class(1), build.priority_class(9)
    world = World(PREEMPT, build.node("n1", cpu=1), *classes, build.job("low", 1, cpu=1, priority=1))
    world.schedule()
    world.put(build.job("high", 1, cpu=1, priority=9))
    world.schedule()
    bridge = Bridge(redis_server, world)
    bridge.denies = denies
    bridge.run()
    if denies:
        assert bridge.refused() == [("Bind", "ns/low-w-0", False), ("Evict", "ns/low-w-0", True)]
    else:
        assert (bridge.requests, bridge.refusals) == ([("Binding", "ns/low-w-0"), ("Eviction", "ns/low-w-0")], [])
