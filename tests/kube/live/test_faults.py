"""Requests that go wrong, and bridges that do."""

import json
import signal

from tephra_daemon.service.log.lease import lease_holder
from tephra_events import Bind, Delete, Evict, Refused
from tests.kube.live.manifests import GPU, gang, node, pod, queue
from tests.kube.live.proxy import Request
from tests.support.command import eventually


def failure(code, message):
    return lambda request: request.answer(code, json.dumps({"kind": "Status", "message": message}).encode())


def reclaim(victims=1):
    queues = queue("research", deserved={GPU: "0"}), queue("production", deserved={GPU: "4"})
    sweep = gang("sweep", victims, gpu=4 // victims, queue="research", on="n1")
    return [node("n1"), *queues, *sweep, *gang("train", 1, gpu=4, queue="production")]


def test_a_bind_survives_lost_answers_and_throttling_and_only_a_real_refusal_is_reported(cluster, proxy):
    proxy.on("POST .*/lost/binding", Request.lose_the_answer)
    proxy.on("POST .*/unsent/binding", Request.hang_up, times=2)
    proxy.on("POST .*/throttled/binding", lambda request: request.answer(429, b"Too many requests", "1"))
    proxy.on("POST .*/twice/binding", lambda request: (request.lose_the_answer(), request.forward()))
    proxy.on("POST .*/denied/binding", failure(403, "a webhook says no"))
    names = ("lost", "unsent", "throttled", "twice", "denied")
    cluster.create(node("n1", gpu=8), *map(pod, names))
    # Without the watch, only reading the pod can tell the bridge what has happened.
    proxy.withholds = lambda event: event["object"]["metadata"].get("name") in ("lost", "twice")
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)

    eventually(lambda: [name for name, _ in cluster.events("Scheduled")] == sorted(names))
    assert len(proxy.seen("POST .*/lost/binding")) == len(proxy.seen("POST .*/twice/binding", 409)) == 1
    [refused] = cluster.changes(Refused)
    [bind] = [bind for bind in cluster.decisions(Bind) if bind.id == (refused.log_id, refused.session, refused.index)]
    assert (bind.pod, refused.message) == (f"{cluster.namespace}/denied", "a webhook says no")
    assert ("denied", "The bind to n1 was refused: a webhook says no") in cluster.events("FailedScheduling")


def test_a_decision_whose_node_or_preemptor_has_gone_is_refused_as_stale(cluster, proxy):
    hold = proxy.hold("POST .*/(binding|eviction)", times=2)
    cluster.create(
        reclaim(),
        node("doomed", gpu=0),
        pod("light", requests={"cpu": "1"}, nodeSelector={"kubernetes.io/hostname": "doomed"}),
    )
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: len(hold.paths) == 2)

    cluster.delete("Node", "doomed")
    cluster.delete("Pod", "train-0")
    eventually(lambda: len(cluster.changes(Delete)) == 2)
    hold.drop()
    eventually(lambda: len(cluster.changes(Refused)) == 2)
    assert sorted(refused.message for refused in cluster.changes(Refused)) == [
        "stale: the node doomed has gone",
        "stale: the preemptor has gone",
    ]
    assert proxy.seen("/(binding|eviction)") == []


def test_a_refusal_that_no_session_has_applied_is_not_carried_out_by_the_next_bridge(cluster, proxy):
    hold = proxy.hold("POST .*/eviction", times=1)
    proxy.on("POST .*/eviction", failure(429, "a webhook says no"))
    cluster.create(reclaim())
    daemon = cluster.start_daemon()
    first = cluster.start_bridge(through=proxy)
    eventually(lambda: hold.paths)
    daemon.stop()
    hold.drop()
    eventually(lambda: cluster.changes(Refused))
    first.stop()

    cluster.start_bridge(through=proxy).wait_to_say("acting")
    cluster.delete("Pod", "train-0")
    cluster.create(pod("light", requests={"cpu": "1"}))
    cluster.start_daemon()
    eventually(lambda: "light" in cluster.bound())
    assert cluster.terminating() == []
    assert len(cluster.decisions(Evict)) == 1


def test_a_refusal_that_redis_has_lost_is_repeated_in_the_sync_that_follows(cluster, proxy):
    hold = proxy.hold("POST .*/binding", times=1)
    proxy.on("POST .*/binding", failure(403, "a webhook says no"))
    cluster.create(node("n1"), pod("bare"))
    daemon = cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: hold.paths)
    daemon.stop()
    hold.drop()
    eventually(lambda: cluster.changes(Refused))

    log = cluster.log
    lost = [entry.id for entry in log.entries("changes") if entry.type == b"Refused"]
    log.connection.call("XDEL", log.key("changes"), *lost)
    log.connection.call("SET", log.key("sync-request"), "after a failover")
    eventually(lambda: cluster.changes(Refused))
    cluster.start_daemon()
    eventually(lambda: cluster.bound())


def test_a_bridge_that_wakes_from_a_freeze_writes_nothing_and_stands_by(cluster, proxy):
    hold = proxy.hold("POST .*/eviction")
    cluster.create(reclaim(victims=2))
    cluster.start_daemon()
    frozen = cluster.start_bridge(through=proxy)
    eventually(lambda: len(hold.paths) == 2)
    second = cluster.start_bridge()
    frozen.send_signal(signal.SIGSTOP)
    hold.release()  # its dry runs pass, so it wakes up about to evict

    eventually(lambda: cluster.terminating() == ["sweep-0", "sweep-1"])
    proxy.withholds = lambda event: True
    frozen.send_signal(signal.SIGCONT)
    frozen.wait_to_say("standing by")
    assert [request.path for request in proxy.seen("/eviction") if "dryRun" not in request.path] == []
    assert lease_holder(cluster.log, "bridge").endswith(f"pid {second.pid}")
