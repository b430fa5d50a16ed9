"""`export --anonymize` on clusters that share GPUs."""

import pytest
from msgspec.structs import replace

from tephra_events import Archive, Bind, ConfigMap, Container, MigGeometry, MigModels
from tephra_events.model.devices import GPU_MEMORY, VGPU_MEMORY, VGPU_NUMBER
from tephra_replay.anonymize.names import NameMap
from tests.replay import sharing
from tests.replay.asking import saved, tephra
from tests.replay.sharing import job, node, scheduled
from tests.replay.test_export import anonymized, decisions
from tests.support import build
from tests.support.world import binds, of_type

COUNT = "secret.example/cards"


def renamed(found):
    """With the count under the name that the ConfigMap gives it."""
    field = {"Node": "allocatable", "Pod": "requests"}.get(found.kind)
    if field is None:
        return found
    amounts = {COUNT if name == VGPU_NUMBER else name: n for name, n in getattr(found, field).items()}
    boxes = {"containers": (Container(name="secret-main", limits=amounts),)} if found.kind == "Pod" else {}
    return replace(found, **{field: amounts}, **boxes)


@pytest.mark.parametrize("since", [1, 3])
def test_no_name_is_left_and_every_filter_and_model_matches_the_same_cards(tmp_path, since):
    cut = MigModels(models=("Secret-A1",), geometries=(MigGeometry(group="secret-halves", instances=(8000, 8000)),))
    config = ConfigMap(name="secret-config", namespace="secret-system", count_resource=COUNT, mig=(cut,))
    under = sharing.config(
        "VGPUEnable",
        "fragmentation",
        SchedulePolicy="binpack",
        KnownGeometriesCMName=config.name,
        KnownGeometriesCMNamespace=config.namespace,
        GPUExclusiveRules=[{"secret-solo": "secret-yes"}],
    )
    first = [
        *(config, ConfigMap(name="secret-other", fault="secret words"), build.node("odd", cards_fault="secret words")),
        node("secret-mig", type="NVIDIA Secret-A100", mig=True),
        node("secret-lower", type="nvidia secret-a10", mig=True),  # no model matches it, so it is not cut
        node("secret-foreign", type="Secret-DCU"),
        *job("cut", memory=5, card_types=("secret-a100",)),
        *job("plain", memory=5, card_types=("SECRET-A10",), avoided_card_types=(), card_mode="hami-core"),
        *job("avoids", memory=5, avoided_card_types=("a100", "secret-x")),
    ]
    second = [
        *job("solo", 5, minimum=1, memory=5, labels={"secret-solo": "secret-yes"}),
        *job("no", card_mode="secret"),
    ]
    world = scheduled(list(map(renamed, first)), list(map(renamed, second)), under=under)
    placed = binds(world.decisions)
    assert [placed[f"{name}-w-0"] for name in ("cut", "plain", "avoids")] == ["secret-mig", *["secret-lower"] * 2]
    tephra("replay", "export", saved(world, tmp_path), "--since", since, "--out", tmp_path / "plain")
    hidden = anonymized(Archive(tmp_path / "plain"), tmp_path / "hidden")
    assert b"secret" not in hidden.lower()
    assert b"a100" not in hidden.lower()
    assert VGPU_MEMORY.encode() in hidden


def test_a_gpushare_card_keeps_its_index(tmp_path):
    objects = [sharing.gpushare_node("n"), build.job("j", 2, requests={GPU_MEMORY: 9000})]
    anonymized(scheduled(objects, under=sharing.config("GPUSharingEnable")).run, tmp_path / "log")
    assert [bind.devices[0].device for bind in of_type(decisions(Archive(tmp_path / "log")), Bind)] == ["0", "1"]


def test_a_resource_that_counts_whole_gpus_still_looks_like_one():
    names, given = NameMap(), ("secret.example/gpu", "secret.example/fpga", "nvidia.com/gpu")
    list(map(names.resource, given))
    names.assign()
    whole, other, public = map(names.resource, given)
    assert (whole.endswith("/gpu"), other.endswith("/gpu"), public) == (True, False, "nvidia.com/gpu")
    assert "secret" not in whole
