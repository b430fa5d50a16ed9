"""`apply` and `delete` in the hands of someone who knows kubectl."""

import json
import os
import subprocess

import click
import pytest

from tephra_cli.main import tephra as root
from tephra_daemon.service.local_redis.locations import socket_path
from tephra_events import Delete, Put, decode_change
from tests.support.command import BIN, EXAMPLES, eventually, free_port, json_lines, tephra
from tests.support.pages import fenced_blocks

FILES = EXAMPLES / "cluster.yaml", EXAMPLES / "workloads.yaml"
BAD_GROUP = "{kind: PodGroup, metadata: {name: g}, spec: {minMember: many}}"


@pytest.fixture
def send(server, cluster):
    """Runs a command, and returns its notes and what it deleted."""

    def send(*words, **settings):
        before = cluster.last_id("changes")
        said = tephra(*words, "--redis", server.url, **settings).stderr
        changes = map(decode_change, cluster.entries("changes", before))
        return said, [f"{change.kind} {change.key}" for change in changes if isinstance(change, Delete)]

    return send


def test_the_manuals_recipe_reports_that_a_pod_runs_and_changes_nothing_else(server, cluster, send, start_daemon):
    def pod():
        return tephra("get", "pod", "train-head-0", "-o", "yaml", "--redis", server.url).stdout

    send("apply", *FILES)
    start_daemon("--redis", server.url)
    cluster.wait_for_binds(7)
    before = pod()
    [recipe] = [line for line in fenced_blocks("docs/reference/commands.md", "text") if "phase: Running" in line]
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "TEPHRA_REDIS": server.url}
    assert (
        "containers"
        not in subprocess.run(recipe, shell=True, env=env, check=True, capture_output=True, text=True).stderr
    )
    after = eventually(lambda: "phase: Running" in (text := pod()) and text)
    assert after == before.replace("phase: Pending", "phase: Running")


def test_what_looks_like_a_patch_is_noted(send):
    said, _ = send("apply", "-", input="[{kind: Pod, metadata: {name: p}}, {kind: Node, metadata: {name: a}}]")
    assert "no containers: default/p" in said
    assert "no status.allocatable: a" in said


def test_pods_of_another_scheduler_are_noted(send):
    specs = {"a": {"schedulerName": "tephra"}, "b": {"nodeName": "n"}, "c": {}, "d": {"schedulerName": "volcanoo"}}
    pods = [{"kind": "Pod", "metadata": {"name": name}, "spec": spec} for name, spec in specs.items()]
    assert (
        "by default, Tephra does not schedule 2 pods, such as default/c"
        in send("apply", "-", input=json.dumps(pods))[0]
    )


def test_a_job_that_goes_to_another_scheduler_loses_its_group(send):
    job = "{kind: Job, metadata: {name: j}, spec: {schedulerName: S, tasks: [{replicas: 1, template: T}]}}"
    job = job.replace("T", "{spec: {containers: [name: main]}}")
    assert "does not schedule" not in send("apply", "-", input=job.replace("S", "volcano"))[0]
    said, deleted = send("apply", "-", input=job.replace("S", "volcanoo"))
    assert "note: Tephra does not schedule 1 pod" in said
    assert deleted == ["Pod default/j-default0-0", "PodGroup default/j"]
    assert send("apply", "-", input=job.replace("S", "volcanoo"))[1] == []


def test_a_job_with_no_api_version_may_be_volcanos(send):
    send("apply", *FILES)
    said, deleted = send("delete", "-", input="{apiVersion: batch/v1, kind: Job, metadata: {name: train}}")
    assert ("found no pods" in said, deleted) == (True, [])
    said, deleted = send("delete", "-", input="{kind: Job, metadata: {name: train}}")
    assert ("found no pods" in said, len(deleted), "PodGroup default/train" in deleted) == (False, 6, True)


def test_delete_names_what_it_did_not_find(send):
    send("apply", *FILES)
    assert "did not find Pod default/absent\n" in send("delete", "pod", "train-head-0", "absent")[0]
    assert "with uid 7" in send("delete", "-", input="{kind: Node, metadata: {name: gpu-1, uid: '7'}}")[0]
    said, deleted = send("delete", "pod", "absent", "--ignore-not-found")
    assert ("did not find" in said, deleted) == (False, ["Pod default/absent"])


def test_a_producer_that_may_not_read_the_log_can_still_delete(server, cluster):
    server.client.execute_command("ACL", "SETUSER", "producer", "on", ">pw", "~*", "+@all", "-xrange", "-xrevrange")
    words = "delete", "pod/a", "--redis", server.url.replace("//", "//producer:pw@")
    assert "could not check" in tephra(*words).stderr
    assert "could not check" not in tephra(*words, "--ignore-not-found").stderr
    assert len(list(cluster.entries("changes"))) == 2


def test_objects_are_deleted_by_name(send):
    assert send("delete", "pods", "a", "b", "-n", "x")[1] == ["Pod x/a", "Pod x/b"]
    assert send("delete", "po/x/a", "node/n", "pg/g")[1] == ["Pod x/a", "Node n", "PodGroup default/g"]
    assert send("delete", "pod", status=2)[1] == []


def test_a_folder_may_have_the_name_of_a_kind(send, tmp_path):
    (tmp_path / "pods").mkdir()
    (tmp_path / "pods" / "a.yaml").write_text("{kind: Node, metadata: {name: n}}")
    assert send("delete", "pods/a.yaml", cwd=tmp_path)[1] == ["Node n"]
    assert send("delete", "pods", "a", cwd=tmp_path)[1] == ["Pod default/a"]
    assert "No such file" in send("delete", "pods/b.yaml", cwd=tmp_path, status=2)[0]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("describe pod a", "tephra explain"), ("help", "COMMAND --help"), ("version", "--version"), ("apply", "a FILE")],
)
def test_other_habits_are_shown_the_way(typed, offered):
    assert offered in tephra(*typed.split(), status=2).stderr


def test_status_needs_no_daemon_even_with_a_private_redis(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path / "data")
    eventually(socket_path(tmp_path / "data").exists)
    tephra("apply", FILES[0], "--data-dir", tmp_path / "data")
    nodes = eventually(lambda: json_lines("status")[0]["nodes"])
    daemon.stop()
    [status] = json_lines("status")
    assert (status["leader"], status["nodes"], socket_path(tmp_path / "data").exists()) == (None, nodes, False)


def test_apply_notes_pods_that_ask_for_cards_until_the_plugin_is_configured(send):
    container = {"name": "main", "image": "i", "resources": {"limits": {"volcano.sh/vgpu-number": 1}}}
    pod = {"kind": "Pod", "metadata": {"name": "p"}, "spec": {"schedulerName": "tephra", "containers": [container]}}
    assert "no shared GPU is assigned to 1 pod" in send("apply", "-", input=json.dumps(pod))[0]
    send("configure", EXAMPLES / "sharing" / "scheduler.yaml")
    assert "GPU" not in send("apply", "-", input=json.dumps(pod))[0]


def job_of(replicas, **metadata):
    tasks = [{"name": "w", "replicas": replicas, "template": {"spec": {"containers": [{"name": "main"}]}}}]
    return json.dumps({"kind": "Job", "metadata": {"name": "j", **metadata}, "spec": {"tasks": tasks}})


def put_keys(log):
    return [change.object.key for change in map(decode_change, log.entries("changes")) if isinstance(change, Put)]


def test_a_client_dry_run_lists_what_would_be_sent_and_needs_no_redis(tmp_path):
    (tmp_path / "job.json").write_text(job_of(1))
    assert tephra("apply", "--dry-run", tmp_path / "job.json").stdout.splitlines() == [
        "would apply PodGroup default/j",
        "would apply Pod default/j-w-0",
        "client dry run: would apply 2 objects (cluster default)",
    ]
    assert "would delete Pod x/a\n" in tephra("delete", "pod/x/a", "--dry-run=client").stdout
    assert "minMember" in tephra("apply", "--dry-run", "-", input=BAD_GROUP, status=2).stderr


def test_a_server_dry_run_sends_nothing_and_foretells_the_real_run(server, cluster, send):
    send("apply", "-", input=job_of(3))
    for words in (("apply", "-"), ("delete", "vcjob", "j")):
        before = cluster.last_id("changes")
        [plan] = json_lines(*words, "--dry-run=server", "--redis", server.url, input=job_of(1))
        assert (plan["dry_run"], plan["deleted"], cluster.last_id("changes")) == ("server", 2, before)
        foretold = [f"{one['kind']} {one['name']}" for one in plan["objects"] if one["action"] == "delete"]
        assert send(*words, "--dry-run=none", input=job_of(1))[1] == foretold


def test_a_server_dry_run_fails_without_redis():
    tephra("apply", FILES[0], "--dry-run", "server", "--redis", f"redis://127.0.0.1:{free_port()}", status=3)


def test_a_namespace_is_for_the_objects_that_give_none_and_another_is_refused(cluster, send):
    text = f'[{job_of(1)}, {{"kind": "Node", "metadata": {{"name": "n"}}}}]'
    said, _ = send("apply", "-", "-n", "x", input=job_of(1, namespace="y"), status=2)
    assert "is 'y', but --namespace is 'x'" in said
    send("apply", "-", "-n=x", input=text)
    assert put_keys(cluster) == ["x/j", "x/j-w-0", "n"]
    assert send("delete", "-", "-n", "x", input=text)[1] == ["PodGroup x/j", "Pod x/j-w-0", "Node n"]


@pytest.mark.parametrize("command", ["apply", "delete"])
@pytest.mark.parametrize("name", ["Research", "my team", "a_b", "a.b", "a/b", "-a", "a-", "a\n", "a" * 64])
def test_a_namespace_that_kubernetes_would_refuse_is_refused(command, name):
    with pytest.raises(click.BadParameter, match="is not a valid namespace name"):
        root.commands[command].make_context(command, ["job.yaml", f"--namespace={name}"])


@pytest.mark.parametrize("name", ["a", "0-team-1", "a" * 63])
def test_a_valid_namespace_is_accepted(name):
    assert root.commands["apply"].make_context("apply", ["job.yaml", "-n", name]).params["namespace"] == name


def test_folders_within_a_folder_are_read_only_when_asked_for(cluster, send, tmp_path):
    top = tmp_path / "top"
    for name in ("a/deep/one", "b", "c/two", ".git/hidden"):
        (file := top / f"{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{{kind: Queue, metadata: {{name: {file.stem}}}}}")
    (top / "c" / "circle").symlink_to(top)
    assert "apply -R" in send("apply", "-f", top, "--dry-run")[0]
    assert "did not read" not in send("apply", "-Rf", top)[0]
    assert put_keys(cluster) == ["one", "b", "two"]
    assert send("delete", "--recursive", "-f", top / "a")[1] == ["Queue one"]
