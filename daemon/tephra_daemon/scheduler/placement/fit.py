"""Where tasks of one class can go. `now` asks for a Bind; otherwise a Reserve is enough."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.model import BOUND, RESERVED, NodeState, Status
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Mask
from tephra_daemon.scheduler.placement.inter_pod import AntiAffinityRule, InterPodRule
from tephra_daemon.scheduler.placement.pod_counts import When
from tephra_daemon.scheduler.placement.views import NO_FIT, NarrowedView, NodeRule, Preference, ShapeView
from tephra_events.model.reasons import Details


class Fit:
    """The nodes that can take tasks of one class, and their scores: a shape's view with the inter-pod rules."""

    def __init__(
        self,
        cluster: Cluster,
        shape: Shape,
        view_of: Callable[[Shape], ShapeView],
        rules: Sequence[InterPodRule],
        preferences: Sequence[Preference],
    ) -> None:
        self.shape, self.rules = shape, rules
        self.cluster, self._view_of, self._preferences = cluster, view_of, preferences
        self.rejections: tuple[object, Details] | None = None
        """Why no node fitted, in some state."""

    @property
    def view(self) -> ShapeView:
        return self._view_of(self.shape)

    def narrowed(self, rules: Sequence[NodeRule], scores: Sequence[Floats | Preference]) -> "Fit":
        view = NarrowedView(self._view_of(self.shape), rules, scores)
        return Fit(self.cluster, self.shape, lambda _: view, self.rules, self._preferences)

    @property
    def one_per_node(self) -> bool:
        return any(isinstance(r, AntiAffinityRule) and r.counts_itself and r.domains.labelled.all() for r in self.rules)

    @property
    def is_plain(self) -> bool:
        """Whether the nodes' slots say all: no choice of a node or a device costs a further pod its place."""
        return not self.rules and self._devices_count_exactly

    @property
    def _devices_count_exactly(self) -> bool:
        return not self.shape.devices or device_fit(self.shape).counts_exactly

    @property
    def counts_exactly(self) -> bool:
        """Whether `most_on` is exact, with any evictions, and placing pods one by one reaches it."""
        if len(self.rules) != 1:
            return self.is_plain
        return self._devices_count_exactly and self.rules[0].counts_exactly and not self.rules[0].concerns_running_pods

    def choose(self, nominated: str = "", preferred: Mask | None = None) -> tuple[NodeState, Status] | None:
        """The best node that fits now, else the best that will later. In each: the nominated, the preferred, any."""
        favourite = self.cluster.nodes.get(nominated) if nominated else None
        for now, status in ((True, BOUND), (False, RESERVED)):
            if favourite and self.admits(favourite, now):
                return favourite, status
            if node := (None if preferred is None else self.best(now, preferred)) or self.best(now):
                return node, status
            if not self.cluster.in_transit:
                break
        return None

    def best(self, now: bool, within: Mask | None = None) -> NodeState | None:
        """Rows are in name order and argmax takes the first, so a tie goes to the first name."""
        scores = self.scores(now) if within is None else np.where(within, self.scores(now), NO_FIT)
        if not len(scores):
            return None
        row = scores.argmax()
        return self.cluster.table.nodes[row] if scores[row] > NO_FIT else None

    def scores(self, now: bool) -> Floats:
        """NO_FIT for a node that fails. The caller must not change the array."""
        view = self._view_of(self.shape)
        scores = view.scores(now)
        for rule in self.rules:
            scores = np.where(self.allowed_by(rule, now), scores, NO_FIT)
        if view.preferences or self._preferences:
            rows = np.flatnonzero(scores > NO_FIT)
            if len(rows):
                scores = scores.copy()
                for preference in (*view.preferences, *self._preferences):
                    scores[rows] += preference(rows)
        return scores

    def admits(self, node: NodeState, now: bool) -> bool:
        if not node.spec or self.view.scores(now)[node.row] == NO_FIT:
            return False
        return all(self.allowed_by(rule, now)[node.row] for rule in self.rules)

    def allowed(self, *, opening: bool) -> Mask | None:
        """Later, by those of its rules that further pods can open, or by the others. None if there are none."""
        masks = [self.allowed_by(rule, now=False) for rule in self.rules if rule.opens is opening]
        return reduce(and_, masks) if masks else None

    def allowed_by(self, rule: InterPodRule, now: bool) -> Mask:
        allowed = rule.allows(When.LATER)
        return allowed & rule.allows(When.NOW) if now and self.cluster.in_transit else allowed

    def most_placeable(self, now: bool, *, alone: bool) -> int:
        """An upper bound, exact without inter-pod rules. It is tighter if no pod of another class is to be placed."""
        return self.most_on(self.view.slots(now), now, alone=alone) if self.rules else self.view.total_slots(now)

    def most_on(self, slots: Floats, now: bool, *, alone: bool) -> int:
        """As `most_placeable`, if the nodes had capacity for this many each."""
        for rule in self.rules:
            if not rule.opens:
                slots = slots * self.allowed_by(rule, now)
        return min([int(slots.sum()), *(rule.capacity(slots) for rule in self.rules if alone or not rule.opens)])
