"""The other process of `elsewhere`. It replaces the questions in a file with the answers."""

import pickle
import sys
from functools import reduce
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from random import Random
from typing import Any

from tephra_events.plugins.checking.clock import ShiftedClock
from tephra_events.plugins.checking.questions import ask, instance_of


def _module(name: str, file: str | None) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:  # a test runner may have imported it by its path
        spec = spec_from_file_location(name, file)
        if not (spec and spec.loader):
            raise
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def _answer(exchange: Path) -> None:
    (module, file, name), arguments, questions, seed, shifts_s = pickle.loads(exchange.read_bytes())
    clock, rounds = ShiftedClock(max(shifts_s)), []  # a module may read the clock as it is imported
    plugin = reduce(getattr, name.split("."), _module(module, file))
    order = Random(seed).sample(range(len(questions)), len(questions))  # a class may remember what it was asked first
    for clock.ahead_s in shifts_s:
        instance = instance_of(plugin, arguments)
        answers = {index: ask(instance, questions[index]) for index in order}
        rounds.append([answers[index] for index in range(len(questions))])
    exchange.write_bytes(pickle.dumps(rounds))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
