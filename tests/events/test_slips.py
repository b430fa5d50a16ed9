"""A newcomer's slips in manifests are named, and what is legal still loads."""

import gzip
import json

import pytest

from tephra_events.archives.archive import MAGIC
from tephra_events.errors import InputError
from tephra_events.manifests import read_manifests

TASKS = "tasks: [{name: w, replicas: 1, template: {spec: {containers: [name: main]}}}]"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifests([tmp_path / "f"])

    return read


@pytest.mark.parametrize("kind", ["Pod", "PodGroup", "Node", "Service", "Job", "Deployment"])
@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ("metadata: {name: a, namespce: b}", "metadata.namespce: .*'namespace'"),
        ("metadata: {name: a, Namespace: b}", "metadata.Namespace: .*'namespace'"),
        ("metadata: {name: a, label: {b: c}}", "metadata.label: .*'labels'"),
        ("metadata: {name: a}\nnamespace: b", "namespace: .*indent it under metadata"),
    ],
)
def test_slips_in_metadata(read, kind, rest, complaint):
    read("{kind: Pod, metadata: {name: a}}")  # what is remembered of a good one must not cover a bad one
    with pytest.raises(InputError, match=complaint):
        read(f"kind: {kind}\n{rest}")


@pytest.mark.parametrize(
    ("kind", "good", "bad", "complaint"),
    [
        ("Queue", "spec: {guarantee: {resource: {cpu: 1}}}", "spec: {guarantee: {cpu: 1}}", "under guarantee.resource"),
        ("Queue", "spec: {guarantee: {}}", "spec: {guarantee: {resources: {cpu: 1}}}", "mean 'resource'"),
        ("Queue", "spec: {capability: {cpu: 1}}", "spec: {capacity: {cpu: 1}}", "mean 'capability'"),
        ("PodGroup", "spec: {minMember: 1}", "spec: {minAvailable: 1}", "mean 'minMember'"),
        ("Job", f"spec: {{queue: q, {TASKS}}}", f"spec: {{queueName: q, {TASKS}}}", "mean 'queue'"),
        ("Job", f"spec: {{minAvailable: 1, {TASKS}}}", f"spec: {{minMember: 1, {TASKS}}}", "mean 'minAvailable'"),
        ("Node", "status: {capacity: {cpu: 1}}", "status: {allocateable: {cpu: 1}}", "mean 'allocatable'"),
        ("Node", "spec: {}", "spec: {allocatable: {cpu: 1}}", "spec.allocatable: .*under status"),
    ],
)
def test_usual_mix_ups(read, kind, good, bad, complaint):
    assert read(f"kind: {kind}\nmetadata: {{name: a}}\n{good}").objects
    with pytest.raises(InputError, match=complaint):
        read(f"kind: {kind}\nmetadata: {{name: a}}\n{bad}")


def test_every_field_of_real_metadata_is_let_through(read):
    keys = "generateName selfLink uid resourceVersion generation creationTimestamp deletionTimestamp clusterName"
    more = "deletionGracePeriodSeconds ownerReferences finalizers managedFields initializers"
    assert read(
        json.dumps({"kind": "Pod", "metadata": dict.fromkeys(f"{keys} {more}".split()) | {"name": "a"}})
    ).objects


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (MAGIC + b"\0\0\0\1", "after --from"),
        (gzip.compress(b"kind: Pod", mtime=0), "gzip"),
        (f"{{apiVersion: batch/v1, kind: Job, metadata: {{name: a}}, spec: {{{TASKS}}}}}", "batch.volcano.sh/v1alpha1"),
        (
            f"{{apiVersion: scheduling.volcano.sh/v1beta1, kind: Job, metadata: {{name: a}}, spec: {{{TASKS}}}}}",
            "batch.volcano.sh/v1alpha1",
        ),
        ("{kind: Node, metadata: {name: a}, status: {allocatable: {cpu: “1”}}}", "curly quotes"),
    ],
)
def test_hints(read, content, hint):
    with pytest.raises(InputError, match=hint):
        read(content)


def test_another_projects_job_with_tasks_is_skipped(read):
    assert read(f"{{apiVersion: a.example/v1, kind: Job, metadata: {{name: a}}, spec: {{{TASKS}}}}}").skipped["Job"]


def test_tabs_in_json_are_not_blamed(read):
    with pytest.raises(InputError, match="line 2") as raised:
        read('{\n\t"kind": "Pod",,\n\t"metadata": {}\n}')
    assert "indent with" not in str(raised.value)


def test_a_note_about_a_manifest_without_a_name_gives_its_kind(read):
    [note] = read("{kind: Kustomization, metadata: {annotations: {tephra/movabel: 'true'}}}").notes
    assert "f: Kustomization: the annotation tephra/movabel is ignored" in note
