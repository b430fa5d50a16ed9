"""A node that changes is updated in its row, and the table is then what a new one would be."""

import random

import pytest

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.model import BOUND
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.staging import Staging
from tephra_events import Taint
from tests.support import build
from tests.support.world import World


def readings(table):
    table.sync()
    taint_ids, taints = table.taint_classes()
    return {
        "total": table.ready_total.present(),
        "masks": (table.ready.tolist(), table.uncordoned.tolist()),
        "columns": [
            columns[name].tolist() for columns in (table.allocatable, table.used) for name in ("cpu", build.GPU)
        ],
        "domains": [(table.domains(key).ids.tolist(), table.domains(key).values) for key in (build.ZONE, None)],
        "taints": [taints[index] for index in taint_ids],
        "images": table.images(),
        "derived": table.derived("cpus", lambda: table.allocatable["cpu"].tolist()),
    }


@pytest.mark.parametrize("seed", range(10))
def test_a_changed_node_touches_only_its_row(seed):
    draw = random.Random(seed)
    world = World(build.helm(), [build.node(f"n{i}", cpu=4) for i in range(5)], build.job("j", 3, cpu=1, on="n2"))
    table = world.engine.cluster.table
    for _ in range(20):
        readings(table)
        row, before = draw.randrange(5), table.version
        terms = {
            "cpu": draw.choice([4, 8]),
            "gpu": draw.choice([0, 2]),
            "zone": draw.choice([None, "a", "b"]),
            "ready": draw.random() < 0.8,
            "cordoned": draw.random() < 0.2,
            "taints": draw.choice([(), (Taint(key="t"),)]),
            "images": draw.choice([{}, {"work": 10**9}]),
        }
        world.put(build.node(f"n{row}", **terms))
        assert world.engine.cluster.table is table
        assert set(table.touched_since(before)) <= {row}
        assert readings(table) == readings(NodeTable(world.engine.cluster.nodes.values()))


def test_free_columns_never_show_a_move_that_was_rolled_back():
    world = World(build.helm(), build.node("n", cpu=4), build.job("j", 1, cpu=3))
    cluster = world.engine.cluster
    free, staging = FreeColumns(cluster.table), Staging(cluster)
    staging.move(cluster.tasks["ns/j-w-0"], BOUND, cluster.nodes["n"])
    assert FreeColumns(cluster.table).total("cpu") == 1000
    staging.rollback()
    assert free.total("cpu") == 4000
