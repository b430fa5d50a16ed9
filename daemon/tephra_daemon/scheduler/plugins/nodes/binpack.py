"""Fuller nodes score higher."""

from tephra_daemon.cache.capacity import Load, ScalarOrArray
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import ScorePlugin
from tephra_daemon.scheduler.placement.score_math import Ops, added, if_it_fits_now, on_every_node, weighted
from tephra_daemon.scheduler.placement.views import Scoring
from tephra_events.fields import Fields
from tephra_events.model.quantity import CPU, MEMORY


def weight_arguments(prefix: str) -> tuple[Argument, ...]:
    return (
        Argument(f"{prefix}.cpu", "1", "The weight of CPU"),
        Argument(f"{prefix}.memory", "1", "The weight of memory"),
        Argument(f"{prefix}.resources", "", "Other resources that count, separated by commas"),
        Argument(f"{prefix}.resources.NAME", "1", "The weight of a listed resource"),
    )


def resource_weights(arguments: Fields, prefix: str) -> dict[str, int]:
    keys = {name: f"{prefix}.resources.{name}" for name in arguments.comma_list(f"{prefix}.resources")}
    for key in arguments.names():
        if key.startswith(f"{prefix}.resources.") and key not in keys.values():
            arguments.fail(key, f"list a resource in {prefix}.resources to weigh it")
    given = {
        name: arguments.integer(key, 1) for name, key in (keys | {n: f"{prefix}.{n}" for n in (CPU, MEMORY)}).items()
    }
    return {name: 1 if weight < 0 else weight for name, weight in given.items()}


class Binpack(Plugin, ScorePlugin):
    """Volcano's binpack plugin: a node scores by how full it would be with the pod."""

    name = "binpack"
    summary = "Prefers fuller nodes"
    arguments = (Argument("binpack.weight", "1", "The plugin's weight"), *weight_arguments("binpack"))

    def __init__(self, arguments: Fields) -> None:
        self._weight = arguments.integer("binpack.weight", 1)
        self._weights = resource_weights(arguments, "binpack")

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        names = [name for name, _ in shape.request if self._weights.get(name)]
        if not (names and self._weight):
            return Scoring()
        weighed = [(name, float(self._weights[name]), on_every_node(table, name)) for name in names]
        total_weight, scale = sum(self._weights[name] for name in names), 100 * self._weight

        def score(load: Load, ops: Ops) -> ScalarOrArray:
            fullness = []
            for name, weight, everywhere in weighed:
                allocatable = load.allocatable[name]
                fullness.append(
                    weighted(load.used[name], weight) / (allocatable if everywhere else ops.max(allocatable, 1))
                )
            return if_it_fits_now(added(fullness) / total_weight * scale, load, names)

        return Scoring(by_load=[score])
