"""The table of kinds, and the places that need code of their own for each kind."""

from typing import get_args

import pytest

import tephra_events
from tephra_events.manifests.files import read_names
from tephra_events.manifests.writers import to_manifest
from tephra_events.model.kinds import DEPLOYMENT, JOB, KINDS, VOLCANO_JOB
from tephra_events.model.objects import AnyObject

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def object_of(kind):
    [found] = read_names([kind.name, "a"], None).objects
    return found


def test_the_table_has_a_row_for_each_member_of_any_object_and_no_other():
    assert set(KINDS) == {cls.__name__ for cls in get_args(AnyObject)}, "see model/kinds.py and model/objects.py"


@each_kind
def test_a_kind_has_a_reader_for_which_a_name_is_enough(kind):
    """If this fails, see `_READERS` in manifests/convert.py, and `_REQUIRED_FIELDS` in manifests/files.py."""
    found = object_of(kind)
    assert (found.kind, found.key) == (kind.name, "default/a" if kind.namespaced else "a")


@each_kind
def test_a_kind_has_a_writer_whose_manifest_is_read_under_its_own_groups_only(kind):
    """If this fails, see `_WRITERS` in manifests/writers/objects.py."""
    found = object_of(kind)
    manifest = to_manifest(found)
    for version in (manifest["apiVersion"], *(f"{group}/v1alpha1" for group in kind.old_groups)):
        assert tephra_events.to_object(manifest | {"apiVersion": version}) == found
    assert tephra_events.to_object(manifest | {"apiVersion": "example.com/v1"}) is None


def test_each_of_kubectls_words_names_one_kind():
    words = [(word, kind) for kind in (*KINDS.values(), JOB, DEPLOYMENT) for word in kind.aliases]
    for word, kind in (*words, *((word, VOLCANO_JOB) for word in VOLCANO_JOB.short_names)):
        found = read_names([word, "a"], None)
        assert {(one.kind, one.name) for one in (*found.objects, *found.workloads)} == {(kind.name, "a")}, word
