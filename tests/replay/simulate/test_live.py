"""The workload of a running daemon's own history."""

from tephra_events import Bind, Producer, Reader
from tephra_events import testing as build
from tests.support.command import json_lines


def test_a_live_clusters_backlog_is_gone_with_one_more_node(server, start_daemon):
    start_daemon("--redis", server.url).wait_to_say("leading")
    producer, pods = Producer(server.url, "test"), [build.pod(name, gpu=8) for name in "ab"]
    producer.put(build.node(gpu=8), *pods)
    next(iter(Reader(server.url, types=Bind)))
    words = "simulate", "--live", "--redis", server.url, "--since", "-1h"
    [as_it_is], [larger] = json_lines(*words), json_lines(*words, "--add-nodes", 1)
    assert (as_it_is["pods"], larger["gpus"]) == (2, 16)
    assert as_it_is["runs"][0]["wait"]["max_s"] > larger["runs"][0]["wait"]["max_s"] == 0
