"""Trying something out on a copy of the whole state. A forked process is such a copy, and costs next to nothing."""

import gc
import os
import pickle
import traceback
import warnings
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


def in_a_copy(work: Callable[[], _Result]) -> _Result:
    """Whatever `work` changes is lost, but for its result. It must be pure computation."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # numpy's idle threads hold no lock
        child = os.fork()
    if not child:
        _answer(work, writing)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            answer = pipe.read()
    finally:
        os.waitpid(child, 0)
    if not answer:
        raise RuntimeError("a trial session ended without a result")
    result: _Result = pickle.loads(answer)
    return result


def _answer(work: Callable[[], object], descriptor: int) -> None:
    try:
        gc.disable()  # it would touch, and so copy, every page
        with os.fdopen(descriptor, "wb") as pipe:
            pipe.write(pickle.dumps(work()))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
