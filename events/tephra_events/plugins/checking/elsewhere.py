"""Asking a plugin in another process, which has its own hash seed and clock."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tephra_events.plugins.api import SchedulingPlugin
from tephra_events.plugins.checking.questions import Answer, Question

_CHILD = "tephra_events.plugins.checking.child"


def answers_elsewhere(
    plugin: type[SchedulingPlugin],
    arguments: Mapping[str, Any],
    questions: Sequence[Question],
    seed: int,
    shifts_s: Sequence[int],
) -> list[list[Answer]]:
    """All the answers, for each shift of the clock."""
    if "<locals>" in plugin.__qualname__ or plugin.__module__ == "__main__":
        raise ValueError(f"other processes must import {plugin.__name__}, so define it in a module, outside functions")
    where = plugin.__module__, getattr(sys.modules[plugin.__module__], "__file__", None), plugin.__qualname__
    environment = os.environ | {"PYTHONHASHSEED": str(seed), "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with tempfile.TemporaryDirectory(prefix="tephra-") as scratch:
        exchange = Path(scratch, "exchange")  # not a pipe, since the plugin may print
        exchange.write_bytes(pickle.dumps((where, dict(arguments), questions, seed, shifts_s)))
        command = [sys.executable, "-m", _CHILD, str(exchange)]
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            raise AssertionError(f"{plugin.__name__} cannot be run in another process:\n{said}")
        answers: list[list[Answer]] = pickle.loads(exchange.read_bytes())
    return answers
