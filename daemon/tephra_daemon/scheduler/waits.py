"""Why something did not happen."""

from collections.abc import Mapping
from typing import NamedTuple

from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import NO_DETAILS, Details, Reason

EVICTIONS = "evictions"
"""What the details of the eviction limit count, in place of a resource."""


class Wait(NamedTuple):
    """The reason why a job waits, with its numbers."""

    reason: Reason
    details: Details = NO_DETAILS
    message: str = ""
    """Both in words, if they are at hand already."""


def without_pods(amounts: Mapping[str, int]) -> dict[str, int]:
    """Every task requests one `pods`, which says nothing to a reader."""
    return {name: amounts[name] for name in sorted(amounts) if name != PODS and amounts[name] > 0}
