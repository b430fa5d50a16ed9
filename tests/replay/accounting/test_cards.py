"""A pod with vGPUs is billed for what its devices take."""

from random import Random

import tephra_events as te
from tephra_events.model.devices import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from tests.replay.accounting.test_splits import check_splits
from tests.replay.sharing import job, node, scheduled


def test_the_bill_is_what_the_queue_is_charged_however_it_is_split():
    """The pods are reported as bound without their annotations, and the last Bind is not settled."""
    world = scheduled([node("n", 4), job("two", cards=2, percent=25, cores=10)], job("whole"), job("some", memory=7))
    world.wait(60)
    world.session()
    billed = [(found.job, found.requests) for found in te.AllocationReader(world.run)]
    assert sorted(billed) == [
        ("ns/some", {"cpu": 1000, VGPU_NUMBER: 1, VGPU_MEMORY: 7}),
        ("ns/two", {"cpu": 1000, VGPU_NUMBER: 2, VGPU_MEMORY: 8000, VGPU_CORES: 20}),
        ("ns/whole", {"cpu": 1000, VGPU_NUMBER: 1, VGPU_MEMORY: 16000}),
    ]
    assert world.engine.cluster.queues["default"].allocated[VGPU_MEMORY] == 24007
    for seed in range(5):
        check_splits(world.run, Random(seed))
