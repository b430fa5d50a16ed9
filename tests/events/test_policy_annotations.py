"""`tephra/movable` and `tephra/min-run-time` in files: where they reach, and the notes on slips."""

import json

import pytest

from tephra_events.manifests import read_manifests

MOVABLE = {"tephra/movable": "true"}
TEMPLATE = {"spec": {"schedulerName": "tephra", "containers": [{"name": "c", "image": "i"}]}}
WORKLOADS = {
    "Deployment": ("apps/v1", {"template": TEMPLATE}),
    "StatefulSet": ("apps/v1", {"template": TEMPLATE}),
    "Job": ("batch.volcano.sh/v1alpha1", {"tasks": [{"name": "w", "replicas": 1, "template": TEMPLATE}]}),
}


def read(folder, *manifests):
    (folder / "in.json").write_text(json.dumps(manifests))
    return read_manifests([folder / "in.json"])


def manifest(kind, name="x", **metadata):
    version, spec = WORKLOADS.get(kind, ("", TEMPLATE["spec"] if kind == "Pod" else {}))
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


@pytest.mark.parametrize("kind", WORKLOADS)
def test_a_workload_passes_movable_to_its_group(tmp_path, kind):
    found = read(tmp_path, manifest(kind, annotations=MOVABLE))
    assert ([one.movable for one in found.objects if one.kind == "PodGroup"], found.notes) == ([True], [])


def test_a_pod_without_a_group_takes_it_from_its_owner_unless_it_says_otherwise(tmp_path):
    owners = [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "x", "controller": True}]
    silent = manifest("Pod", "x-0", ownerReferences=owners)
    fixed = manifest("Pod", "x-1", ownerReferences=owners, annotations={"tephra/movable": "false"})
    found = read(tmp_path, manifest("StatefulSet", annotations=MOVABLE), silent, fixed)
    assert [one.movable for one in found.objects if one.kind == "Pod"] == [True, False]


@pytest.mark.parametrize(
    ("kind", "metadata", "words"),
    [
        ("Pod", {"annotations": {"tephra/movable": "yes"}}, """'yes' is not "true" or "false\""""),
        ("Pod", {"annotations": {"tephra/movable": ["true"]}}, "its value is not"),
        ("Deployment", {"annotations": {"tephra/moveable": "true"}}, "did you mean tephra/movable?"),
        ("PodGroup", {"labels": MOVABLE}, "make it an annotation"),
        ("PodGroup", {"annotations": {"tephra/min-run-time": "1h"}}, "only a Queue has"),
        ("Queue", {"annotations": {"tephra/min-run-time": "30 minutes"}}, "is not a duration such as 30m"),
        ("Queue", {"annotations": {"tephra/min-runtime": "30m"}}, "did you mean tephra/min-run-time?"),
    ],
)
def test_an_annotation_that_would_do_nothing_gets_one_note(tmp_path, kind, metadata, words):
    [note] = read(tmp_path, manifest(kind, "a", **metadata), manifest(kind, "b", **metadata)).notes
    assert words in note


def test_a_template_is_checked_too(tmp_path):
    template = TEMPLATE | {"metadata": {"annotations": {"tephra/movable": "maybe"}}}
    [note] = read(tmp_path, manifest("Job") | {"spec": {"tasks": [{"replicas": 2, "template": template}]}}).notes
    assert "'maybe' is not" in note
