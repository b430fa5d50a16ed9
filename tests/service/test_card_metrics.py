"""The metrics of shared GPUs."""

from tephra_daemon.service.metrics import Metrics
from tests.replay.sharing import job, node, scheduled
from tests.support import build


def series(world):
    metrics = Metrics()
    metrics.observe_cluster(world.engine)
    return [line for line in metrics.render().decode().splitlines() if line.startswith("tephra_gpu")]


def test_cards_and_their_free_memory_are_counted_by_state():
    nodes = [node("n", 5, unhealthy="a"), node("other", 1, type="Tesla T4"), build.node("odd", cards_fault="garbled")]
    assert series(scheduled([*nodes, job("all", memory=1000, cores=100), job("some", memory=6000)])) == [
        'tephra_gpu_cards{state="idle"} 2.0',
        'tephra_gpu_cards{state="shared"} 1.0',
        'tephra_gpu_cards{state="full"} 1.0',
        'tephra_gpu_cards{state="unhealthy"} 1.0',
        'tephra_gpu_cards{state="unusable"} 1.0',
        'tephra_gpu_card_memory_free{state="idle"} 32000.0',
        'tephra_gpu_card_memory_free{state="shared"} 10000.0',
        'tephra_gpu_card_memory_free{state="full"} 15000.0',
        'tephra_gpu_card_memory_free{state="unhealthy"} 16000.0',
        'tephra_gpu_card_memory_free{state="unusable"} 16000.0',
        "tephra_gpu_invalid_nodes 1.0",
    ]


def test_a_cluster_that_shares_nothing_has_no_such_series():
    assert series(scheduled(node("n"), under=build.helm())) == []
