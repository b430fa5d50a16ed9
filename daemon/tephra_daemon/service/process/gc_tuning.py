"""Keeping Python's garbage collector away from the cluster's state, which is millions of objects and no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 100_000


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause collection while state is loaded.

    The state then goes straight to the oldest generation, which is seldom scanned.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()
