"""Made-up names that sort as the real ones do, since the scheduler breaks its ties by name."""

import re
from itertools import groupby
from string import ascii_lowercase


class Aliases:
    """Show it every name, then `settle` it, and it gives their aliases. Until then it gives the names back."""

    def __init__(self, stem: str, *kept: str, pattern: str = "", suffix: str = "") -> None:
        """`kept` and whatever matches `pattern` stay as they are. Names are compared with `suffix` after them."""
        self._stem, self._suffix = stem, suffix
        self._pattern = re.compile(pattern) if pattern else None
        self._kept = {"", *kept}
        self._names: dict[str, str] = {name: name for name in self._kept}
        self._settled = False

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __call__(self, name: str) -> str:
        return self._names[name] if self._settled else self._names.setdefault(name, name)

    def originals(self) -> list[str]:
        return sorted(self._names)

    def settle(self) -> None:
        names = sorted(filter(None, self._names), key=lambda name: name + self._suffix)
        runs = [(keeps, list(run)) for keeps, run in groupby(names, self._keeps)]
        width, number = len(str(len(names))), 0
        for index, (keeps, run) in enumerate(runs):
            if keeps:
                continue
            low = runs[index - 1][1][-1] if index else ""
            stem = self._stem_between(low, runs[index + 1][1][0] if index + 1 < len(runs) else None)
            for name in run:
                number += 1
                self._names[name] = f"{stem}-{number:0{width}}"
        self._settled = True

    def _keeps(self, name: str) -> bool:
        return name in self._kept or bool(self._pattern and self._pattern.fullmatch(name))

    def _stem_between(self, low: str, high: str | None) -> str:
        """If no stem lies between two kept names, the order changes, and the export notices if a decision does."""
        heads = (*ascii_lowercase, "0", f"{low}0", low, (high or "")[:-1])
        stems = (self._stem, *(f"{head}-{self._stem}" for head in heads if head))
        floor, ceiling = low and low + self._suffix, high and high + self._suffix
        return next((s for s in stems if floor < f"{s}-" and (ceiling is None or f"{s}-:" < ceiling)), self._stem)
