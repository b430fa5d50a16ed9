"""Fuller nodes score higher."""

from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.placement.lanes import Lane, Load, Ops
from tephra_daemon.scheduler.placement.views import Scoring
from tephra_daemon.scheduler.plugin import Plugin
from tephra_events.fields import Fields
from tephra_events.quantity import CPU, MEMORY


class Binpack(Plugin):
    name = "binpack"

    def __init__(self, arguments: Fields) -> None:
        listed = (name.strip() for name in arguments.text("binpack.resources").split(","))
        keys = {name: f"binpack.resources.{name}" for name in listed if name}
        known = ("binpack.weight", "binpack.cpu", "binpack.memory", "binpack.resources", *keys.values())
        arguments.refuse_unknown(known, "argument of binpack (list a resource in binpack.resources to weigh it)")
        self._weight = arguments.integer("binpack.weight", 1)
        given = {name: arguments.integer(key, 1) for name, key in (keys | {CPU: known[1], MEMORY: known[2]}).items()}
        self._weights = {name: 1 if weight < 0 else weight for name, weight in given.items()}

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        weighed = [
            (name, amount, float(self._weights[name])) for name, amount in shape.request if self._weights.get(name)
        ]
        if not (weighed and self._weight):
            return Scoring()
        total_weight, scale = sum(self._weights[name] for name, _, _ in weighed), 100 * self._weight

        def score(load: Load, ops: Ops) -> Lane:
            fullness, fits = 0.0, True
            for name, amount, weight in weighed:
                allocatable, used = load.allocatable[name], load.used[name] + amount
                fullness = fullness + used * weight / ops.max(allocatable, 1)
                fits = fits & (used <= allocatable)
            return fullness / total_weight * scale * fits

        return Scoring(by_load=[score])
