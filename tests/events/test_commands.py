"""The same files in `schedule`, `apply` and `delete`."""

import os

import pytest

import tephra_events as te
from tests.support.command import EXAMPLES, json_lines, tephra


@pytest.fixture
def send(server, cluster):
    """Runs a command, and returns what it said and the types of the changes that it sent."""

    def send(command, *files, status=0):
        before = cluster.last_id("changes")
        said = tephra(command, "--redis", server.url, "-f", *files, status=status).stderr
        return said, [type(te.decode_change(entry)) for entry in cluster.entries("changes", before)]

    return send


def test_a_folder_with_a_configuration_can_be_deleted_as_it_was_applied(send):
    _, applied = send("apply", EXAMPLES / "topology")
    said, deleted = send("delete", EXAMPLES / "topology")
    assert applied.count(te.Put) == deleted.count(te.Delete) > 0
    assert (applied.count(te.Configure), deleted.count(te.Configure)) == (1, 0)
    assert "scheduler.yaml was skipped" in said


def test_one_object_that_is_too_large_to_log_keeps_all_from_being_sent(send, tmp_path):
    (tmp_path / "large.yaml").write_text(f"kind: Node\nmetadata: {{name: big, labels: {{a: {'x' * 2**22}}}}}")
    said, sent = send("apply", EXAMPLES / "cluster.yaml", tmp_path / "large.yaml", status=2)
    assert "Node big cannot be logged: it has 4194" in said
    assert sent == []


def test_apply_says_what_a_workload_would_wait_for(send, tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text("kind: Job\nmetadata: {name: j}\nspec: {queue: research, tasks: [{replicas: 1, template: T}]}")
    job.write_text(job.read_text().replace("T", "{spec: {containers: [name: main]}}"))
    said, _ = send("apply", job)
    assert "no nodes" in said
    assert "queues that do not exist yet: research" in said
    send("apply", EXAMPLES / "cluster.yaml")
    assert "no nodes" not in (said := send("apply", job)[0])
    assert "queues" not in said


def test_json_stays_json_in_a_locale_that_cannot_write_a_name(tmp_path):
    text = "[{kind: Node, metadata: {name: é😀}}, {kind: Pod, metadata: {name: p}, spec: {schedulerName: tephra}}]"
    (tmp_path / "f.yaml").write_text(text, encoding="utf-8")
    decisions = json_lines("schedule", tmp_path / "f.yaml", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert decisions[0]["node"] == "é😀"
