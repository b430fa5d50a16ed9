"""Domains, their totals, and the example."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tephra_daemon.scheduler.topology.domains import Network, network_of
from tephra_daemon.service.config_file.read import read_config
from tephra_events.manifests import read_manifests
from tests.support import build
from tests.support.command import EXAMPLES
from tests.support.world import World, binds


@pytest.mark.parametrize("pattern", ["(a+)+$", "^(a|aa)*$", "(.*a){30}$"])
def test_a_pattern_that_would_hang_a_backtracking_matcher_is_answered(pattern):
    nodes = [build.node("a" * 200), build.node("a" * 200 + "b")]
    world = World(build.helm(), *nodes, build.hypernode("h", 1, patterns=(pattern,)))
    assert network_of(world.engine.cluster).domains[0].rows.tolist() == [0]


def test_a_chain_of_any_depth_is_resolved():
    chain = [build.hypernode(f"h{i}", i, children=(f"h{i - 1}",)) for i in range(1, 1500)]
    world = World(build.helm(), build.node("n"), build.hypernode("h0", 0, "n"), *chain)
    assert all(len(domain.rows) == 1 for domain in network_of(world.engine.cluster).domains)


@given(st.integers(0, 2**32))
def test_totals_that_follow_the_journal_equal_fresh_ones(seed):
    random = Random(seed)
    racks = [build.hypernode(f"r{i}", 1, patterns=(f"^n{i}",)) for i in range(2)]
    world = World(build.helm(), *(build.node(f"n{i}{j}", cpu=9) for i in range(3) for j in range(2)), *racks)
    cluster = world.engine.cluster
    for step in range(4):
        world.put(
            build.job(f"j{step}", random.choice([1, 5, 90]), cpu="300m", on=random.choice(list(world.model.nodes)))
        )
        world.delete("Pod", random.choice(list(world.model.pods)))
        assert network_of(cluster).totals.free("cpu").tolist() == Network(cluster).totals.free("cpu").tolist()


def test_the_example_does_what_its_page_says():
    folder = EXAMPLES / "topology"
    objects = read_manifests([folder / "cluster.yaml", folder / "jobs.yaml"]).objects
    world = World(read_config(folder / "scheduler.yaml").document, *objects)
    racks = {pod: node[:-1] for pod, node in binds(world.schedule()).items()}
    assert racks == {"pipeline-0": "gpu-a", "pipeline-1": "gpu-a", "pipeline-2": "gpu-b", "pipeline-3": "gpu-b"}
    waiting = world.model.statuses["default/tensor"].details
    assert (waiting.domain, waiting.lacking) == ("rack-c", {build.GPU: 4})


@pytest.mark.parametrize("racks", [4, 8])
def test_sub_groups_of_two_sizes_that_fill_the_racks_exactly_are_placed(racks):
    nodes = [build.node(f"n{rack}-{i}", cpu=1) for rack in range(racks) for i in range(7)]
    domains = [build.hypernode(f"r{rack}", 1, patterns=(f"^n{rack}-",)) for rack in range(racks)]
    counts = {2: 2 * racks, 3: racks}
    policies = tuple(
        replace(build.sub_groups(size, count, 1)[0], keys=(f"of{size}",)) for size, count in counts.items()
    )
    pods = [
        build.pod(f"p{size}-{i}", "j", cpu=1, labels={f"of{size}": str(i // size)})
        for size, count in counts.items()
        for i in range(size * count)
    ]
    world = World(build.helm(), *nodes, *domains, build.group("j", len(pods), sub_groups=policies), pods)
    assert len(binds(world.schedule())) == 7 * racks
