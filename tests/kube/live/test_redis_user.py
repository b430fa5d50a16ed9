"""The bridge as the Redis user that docs/log-format.md gives it."""

import re

from tests.kube.live.manifests import node, pod
from tests.support.command import EXAMPLES, ROOT, eventually

RULE = re.search(r"^user (tephra-bridge .*)", (ROOT / "docs" / "log-format.md").read_text(), re.MULTILINE)[1]


def test_the_pages_user_can_observe_act_renew_its_lease_and_start_from_a_checkpoint(cluster, redis_server):
    log, client = cluster.log, redis_server.client
    client.execute_command("ACL", "SETUSER", *RULE.replace("{default}", f"{{{log.cluster}}}").split())
    cluster.create(node("n1"), pod("p"))
    cluster.start("run", "--config", EXAMPLES / "scheduler.yaml", "--retention", "1s")
    as_daemon = cluster.where
    cluster.where = ("--redis", redis_server.url.replace("//", "//tephra-bridge:PASSWORD@"), *as_daemon[2:])

    trial = cluster.start_bridge(act=False).wait_to_say("observing")
    eventually(lambda: log.first_session() > 1)
    first_ends_ms = client.pexpiretime(log.key("bridge"))
    eventually(lambda: client.pexpiretime(log.key("bridge")) > first_ends_ms)
    assert trial.stop() == 0

    bridge = cluster.start_bridge()
    eventually(lambda: cluster.bound() == {"p": "n1"})
    client.set(log.key("sync-request"), "again")
    bridge.wait_to_say("asked for a sync")
    eventually(log.pins)
    assert bridge.stop() == 0
    assert (log.pins(), client.exists(log.key("bridge"))) == ({}, 0)
    assert [(denied["reason"], denied["object"]) for denied in client.acl_log()] == []
    cluster.where = as_daemon
