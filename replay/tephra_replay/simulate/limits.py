"""The largest and longest workload that is simulated."""

from tephra_events.errors import InputError
from tephra_events.model.times import HOUR_US

DAY_US = 24 * HOUR_US
LONGEST_US = 3650 * DAY_US
MOST_PODS, MOST_NODES = 1_000_000, 100_000


def check_size(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{count:,} {what} are over the limit of {most:,}")
