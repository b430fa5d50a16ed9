"""The commands of docs/guides/operations.md and docs/guides/runbook.md, taken from the pages."""

import pytest

from tephra_events import SessionClosed
from tests.deployed.test_redis_as_deployed import QUICK, schedule
from tests.support.command import EXAMPLES, ROOT, eventually, free_port, json_lines, scrape, tephra
from tests.support.pages import quoted, shell_blocks
from tests.support.processes import Cluster
from tests.support.terminal import Shell, path_with

RUNBOOK = quoted("docs/guides/runbook.md")


def filled(line, values):
    for placeholder, value in values.items():
        line = line.replace(placeholder, str(value))
    return line


@pytest.mark.parametrize("start_server", ["redis8"], indirect=True)
def test_the_first_example_of_operations_schedules_through_sentinel(start_server, tmp_path):
    user = "user tephra on >PASSWORD ~* +@all"
    primary = start_server(QUICK, user)
    start_server(QUICK, user, f"replicaof 127.0.0.1 {primary.port}")
    sentinel, port = start_server(f"sentinel monitor main 127.0.0.1 {primary.port} 1"), free_port()
    here = {f"s{i}:26379": f"127.0.0.1:{sentinel.port}" for i in (1, 2, 3)}
    here |= {"/var/lib/tephra": "data", ":8080": f":{port}", "scheduler.yaml": "examples/scheduler.yaml"}
    [[export, run, status]] = shell_blocks("docs/guides/operations.md")
    with Shell(tmp_path) as shell:
        shell.run(filled(export, here))
        shell.run(f"{filled(run, here).partition('#')[0]} &")
        schedule(Cluster(primary.url), "job")
        assert f"default at 127.0.0.1:{primary.port}: 1 node, 1 pod" in shell.run(status)
        assert scrape(port, "readyz") == "OK\n"


def test_the_runbooks_redis_commands_do_what_it_says(server, cluster, start_daemon, tmp_path):
    unpin, show = (line for line in RUNBOOK if line.startswith("redis-cli "))
    here = {"redis-cli": f"redis-cli -p {server.port}", "CLUSTER": "default"}
    with Shell(tmp_path, PATH=path_with(ROOT / ".tools" / "redis8" / "bin")) as shell:
        start_daemon("--redis", server.url).wait_to_say("leading")

        cluster.pin("gone", 0)
        assert [reader["name"] for reader in json_lines("status", "--redis", server.url)[0]["consumers"]] == ["gone"]
        shell.run(filled(unpin, here | {"NAME": "gone"}))
        assert cluster.pins() == {}

        server.client.xadd(cluster.key("changes"), {"v": 1, "type": "Put", "data": b"\x81\xa6source\xa7culprit"})
        eventually(lambda: any(closed.skipped for closed in cluster.decisions(SessionClosed)))
        skipped = tephra("tail", "--no-follow", "--redis", server.url).stdout.partition("entry ")[2].split()[0]
        assert "culprit" in shell.run(filled(show, here | {"ID": skipped}))


REFUSALS = {
    "permissions": (["user tephra on >right ~other +@all"], "tephra:right@"),
    "invalid username-password": (["user tephra on >right ~* +@all"], "tephra:wrong@"),
    "NOREPLICAS": (["min-replicas-to-write 1"], ""),
    "read only replica": (["replicaof 127.0.0.1 {port}"], ""),
    "slot not served": (["cluster-enabled yes", "cluster-port {port}"], ""),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_has_the_words_that_the_runbook_quotes(start_server, words):
    """The client library takes most of Redis's error codes off."""
    settings, login = REFUSALS[words]
    url = start_server(*(line.format(port=free_port()) for line in settings)).url.replace("//", f"//{login}")
    assert words in RUNBOOK
    assert words in tephra("apply", "-f", EXAMPLES / "cluster.yaml", "--redis", url, status=3).stderr
