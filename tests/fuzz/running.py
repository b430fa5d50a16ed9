"""Giving a reader one input after another, and telling refusals from faults."""

import resource
import signal
import sys
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field

from tephra_events import TephraError
from tests.fuzz.mutation import Mutator

MOST_CPU_S = 10
MOST_GROWTH_BYTES = 2**28


class HangError(BaseException):
    """No Exception, since the scheduler contains those."""


@dataclass
class Tally:
    accepted: int = 0
    refused: int = 0
    faults: Counter = field(default_factory=Counter)
    """By the error's type and the line that raised it."""
    examples: dict = field(default_factory=dict)
    """The number and the traceback of the first of each."""


def fuzz(reader, seed, numbers, path, seconds=float("inf")):
    """An input depends only on the seed and its number. Time is CPU time, so a busy machine makes no hang."""
    tally, end = Tally(), time.process_time() + seconds
    signal.signal(signal.SIGPROF, _hang)
    for number in numbers:
        if time.process_time() > end:
            break
        try:
            accepted = _within_limits(reader, Mutator(f"{seed}/{number}"), path)
        except (Exception, HangError) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = type(error).__name__, place.filename, place.lineno
            tally.faults[kind] += 1
            tally.examples.setdefault(kind, (number, traceback.format_exc(limit=-4)))
        else:
            tally.accepted += accepted
            tally.refused += not accepted
    return tally


def _within_limits(reader, random, path):
    before, accepted = _peak_bytes(), True
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
    try:
        reader(random, path)
    except TephraError:
        accepted = False
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if (growth := _peak_bytes() - before) > MOST_GROWTH_BYTES:
        raise MemoryError(f"the peak rose by {growth:,} bytes")
    return accepted


def _peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _hang(*_):
    raise HangError(f"it took over {MOST_CPU_S} s of CPU")
