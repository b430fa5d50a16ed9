"""The Node.js example, against a real daemon and Redis. scripts/find-node.sh installs what it needs."""

import json
import subprocess

from tephra_events import Configure, Evict, Producer, testing, to_json
from tests.events.consuming.support import Scribe
from tests.support import build
from tests.support.command import BIN, EXAMPLES, eventually

PROGRAM = [BIN / "node", EXAMPLES / "consumers" / "node" / "tail.mjs"]


def test_node_follows_the_same_decisions_and_notices_a_changed_log(server, cluster, start_daemon):
    daemon = start_daemon("--redis", server.url).wait_to_say("leading")
    cluster.publish([Configure(source="test", config=build.helm("enqueue, allocate, preempt"))])
    with subprocess.Popen([*PROGRAM, server.url], stdout=subprocess.PIPE, text=True) as node:
        try:
            low, high = build.job("löw", 2, minimum=0, on="n", cpu=1), build.job("high", 1, cpu=2, priority=9)
            Producer(cluster, "test").put(build.node("n", cpu=2), build.priority_class(9), *low, *high)
            eventually(lambda: cluster.decisions(Evict))
            daemon.stop()
            expected = [json.loads(to_json(decision)) for decision in cluster.decisions()]
            assert [json.loads(node.stdout.readline()) for _ in expected] == expected
        finally:
            node.kill()

    server.client.xdel(cluster.key("changes"), next(cluster.entries("changes")).id)
    done = subprocess.run([*PROGRAM, server.url, "--no-follow"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, "error: session 1 does not match its hash\n")


def test_node_begins_behind_the_last_trimmed_session(server):
    scribe = Scribe(server)
    sessions = [scribe.add(testing.bind()) for _ in range(3)]
    scribe.trim_to(3)
    scribe.log.close()
    done = subprocess.run([*PROGRAM, server.url, "--no-follow"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert list(map(json.loads, done.stdout.splitlines())) == [json.loads(to_json(d)) for d in sessions[2]]
