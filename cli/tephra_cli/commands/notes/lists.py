"""Naming many objects in one short note."""

from collections.abc import Collection
from functools import partial

from tephra_events.text import counted
from tephra_replay.formatting import some

short_list = partial(some, most=5)


def such_as(keys: Collection[str], noun: str = "pod") -> str:
    """For example, `3 pods, such as ns/a`."""
    return f"{counted(len(keys), noun)}, such as {min(keys)}"
