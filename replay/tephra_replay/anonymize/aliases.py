"""Made-up names that sort as the real ones do, since the scheduler breaks its ties by name."""

import re
from itertools import groupby
from string import ascii_lowercase


class Aliases:
    """The aliases of one category. Until `assign` is called, it only collects the names that it is called with."""

    def __init__(self, prefix: str, *kept: str, pattern: str = "", suffix: str = "") -> None:
        """`kept` and whatever matches `pattern` stay as they are. Names are compared with `suffix` after them."""
        self._prefix, self._suffix = prefix, suffix
        self._pattern = re.compile(pattern) if pattern else None
        self._kept = {"", *kept}
        self._names: dict[str, str] = {name: name for name in self._kept}
        self._assigned = False

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __call__(self, name: str) -> str:
        return self._names[name] if self._assigned else self._names.setdefault(name, name)

    def originals(self) -> list[str]:
        return sorted(self._names)

    def assign(self) -> None:
        names = sorted(filter(None, self._names), key=lambda name: name + self._suffix)
        runs = [(keeps, list(run)) for keeps, run in groupby(names, self._keeps)]
        width, number = len(str(len(names))), 0
        for index, (keeps, run) in enumerate(runs):
            if keeps:
                continue
            low = runs[index - 1][1][-1] if index else ""
            prefix = self._prefix_between(low, runs[index + 1][1][0] if index + 1 < len(runs) else None)
            for name in run:
                number += 1
                self._names[name] = f"{prefix}-{number:0{width}}"
        self._assigned = True

    def _keeps(self, name: str) -> bool:
        return name in self._kept or bool(self._pattern and self._pattern.fullmatch(name))

    def _prefix_between(self, low: str, high: str | None) -> str:
        """If no prefix lies between two kept names, the order changes, and the export notices if a decision does."""
        heads = (*ascii_lowercase, "0", f"{low}0", low, (high or "")[:-1])
        prefixes = (self._prefix, *(f"{head}-{self._prefix}" for head in heads if head))
        floor, ceiling = low and low + self._suffix, high and high + self._suffix
        return next((s for s in prefixes if floor < f"{s}-" and (ceiling is None or f"{s}-:" < ceiling)), self._prefix)
