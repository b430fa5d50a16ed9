"""What annotations and labels say to the plugins. As in Volcano, a value that makes no sense counts as absent."""

import json
import re
from collections.abc import Mapping

from tephra_events.errors import InputError
from tephra_events.fields import INT32_MAX, Fields
from tephra_events.model.constraints import FitStrategy, NetworkLimit
from tephra_events.model.objects import Portion
from tephra_events.model.record import MAX_TIME_US
from tephra_events.model.times import parse_duration, parse_time

RUN_TIME = "tephra/run-time"
ESSENTIAL = "tephra/essential"
MOVABLE = "tephra/movable"
MIN_RUN_TIME = "tephra/min-run-time"
LAST_RETRY = "tephra/last-retry"
PHASE, PRIORITY_CLASS = "tephra/phase", "tephra/priority-class"
"""These two are for PodGroups of other APIs than Volcano's, which lack such fields."""
GROUP = "scheduling.k8s.io/group-name"
QUEUE = "scheduling.volcano.sh/queue-name"
GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
POD_MIN_MEMBER = "tephra/group-min-member"
TOPOLOGY_MODE, TOPOLOGY_TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""The name of a scheduling gate, and the annotation by which a pod asks the scheduler to remove it."""
ROLE = "volcano.sh/task-spec"
PREEMPTABLE = "volcano.sh/preemptable"
COOLDOWN = "volcano.sh/cooldown-time"
CHECKPOINT_TIME = "volcano.sh/last-checkpoint-time"
NUMA_POLICY = "volcano.sh/numa-topology-policy"
REVOCABLE_ZONE = "volcano.sh/revocable-zone"
STRATEGY, STRATEGY_WEIGHTS = "volcano.sh/resource-strategy-scoring-type", "volcano.sh/resource-strategy-weight"
SLA_WAIT = "volcano.sh/sla-waiting-time"
MIN_AVAILABLE, MAX_UNAVAILABLE = "volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"
ROLE_AFFINITY, ROLE_ANTI_AFFINITY = "volcano.sh/task-topology-affinity", "volcano.sh/task-topology-anti-affinity"
ROLE_ORDER = "volcano.sh/task-topology-task-order"
HIERARCHY, HIERARCHY_WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
PLACEMENT_KEYS = (PREEMPTABLE, REVOCABLE_ZONE, STRATEGY, STRATEGY_WEIGHTS)
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_FALSE = ("0", "f", "F", "false", "False", "FALSE")
_MAX_LEVELS = 64


def duration(*texts: str) -> int | None:
    """The first of the texts that is a valid, positive duration, in microseconds."""
    for text in filter(None, texts):
        try:
            if duration_us := parse_duration(text[:100]):
                return min(duration_us, MAX_TIME_US)
        except ValueError:
            continue
    return None


def min_run_time(annotations: Fields) -> int | None:
    """A queue's minimum run time. Zero counts as a value: it switches off what the queue would inherit."""
    text = _text_or_empty(annotations, MIN_RUN_TIME)
    try:
        return min(parse_duration(text[:100]), MAX_TIME_US) if text else None
    except ValueError:
        return None


def instant(annotations: Fields, key: str) -> int | None:
    """An RFC 3339 time, in microseconds."""
    text = _text_or_empty(annotations, key)
    try:
        return parse_time(text) if text else None
    except ValueError:
        return None


def boolean(annotations: Fields, key: str) -> bool | None:
    """A truth value, in any of Go's spellings."""
    text = _text_or_empty(annotations, key)
    return True if text in _TRUE else False if text in _FALSE else None


def whole_number(annotations: Fields, key: str) -> int | None:
    text = _text_or_empty(annotations, key)
    return int(text) if re.fullmatch(r"\+?[0-9]{1,9}", text) else None


def network_limit(annotations: Fields) -> NetworkLimit | None:
    """What a pod asks of its group. As in Volcano's controller, any mode but `soft` is hard."""
    if TOPOLOGY_MODE not in annotations.raw and TOPOLOGY_TIER not in annotations.raw:
        return None
    is_soft = _text_or_empty(annotations, TOPOLOGY_MODE).lower() == "soft"
    return NetworkLimit(hard=not is_soft, tier=whole_number(annotations, TOPOLOGY_TIER))


def preemptable(annotations: Fields, labels: Mapping[str, str]) -> bool | None:
    text = annotations.text(PREEMPTABLE) or labels.get(PREEMPTABLE)
    return None if text is None else text in _TRUE


def revocable(annotations: Fields) -> bool:
    if annotations.has(REVOCABLE_ZONE):
        return annotations.text(REVOCABLE_ZONE) == "*"
    return annotations.text(PREEMPTABLE) in _TRUE


def fit_strategy(annotations: Fields) -> FitStrategy | None:
    kind = annotations.text(STRATEGY)
    if not kind:
        return None
    try:
        given = Fields(json.loads(annotations.text(STRATEGY_WEIGHTS)))
        weights = tuple((name, given.integer(name, least=0)) for name in sorted(given.names()) if name.isascii())
    except (ValueError, RecursionError, InputError):
        return FitStrategy()
    known = kind in ("MostAllocated", "LeastAllocated")
    return FitStrategy(most_allocated=kind == "MostAllocated", weights=weights if known else ())


def portion(text: str) -> Portion | None:
    match = re.fullmatch(r"([0-9]{1,9})(%?)", text)
    return Portion(amount=int(match[1]), percent=bool(match[2])) if match else None


def role_groups(text: str) -> tuple[tuple[str, ...], ...]:
    groups = (tuple(role for part in group.split(",") if (role := part.strip())) for group in text.split(";"))
    return tuple(filter(None, groups))


def hierarchy(annotations: Fields) -> tuple[tuple[str, float], ...]:
    """A queue's path for hierarchical drf, without the root. A weight that is missing or below 1 is 1."""
    names = annotations.text(HIERARCHY).split("/")
    weights = annotations.text(HIERARCHY_WEIGHTS).split("/")
    if len(names) > _MAX_LEVELS:
        annotations.fail(HIERARCHY, f"has more than {_MAX_LEVELS} levels")
    path = [(name, _weight(text)) for name, text in zip(names, weights + [""] * len(names), strict=False) if name]
    return tuple(path[1:] if names[0] == "root" else path)


def _weight(text: str) -> float:
    return min(max(float(text), 1.0), INT32_MAX) if re.fullmatch(r"[0-9]+(\.[0-9]*)?", text) else 1.0


def _text_or_empty(annotations: Fields, key: str) -> str:
    """The annotation's text. A list or a map, which YAML makes of an unquoted value in brackets, counts as absent."""
    try:
        return annotations.text(key)
    except InputError:
        return ""
