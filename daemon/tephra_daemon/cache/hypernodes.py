"""The HyperNode objects, and the node names that their patterns match."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tephra_events.model.objects import HyperNode

MOST_PATTERNS = 64
"""Of one HyperNode."""
_LONGEST_PATTERN = 2000
_LARGEST_PROGRAM = 1000


class HyperNodes:
    """The HyperNode objects by name, with a cache of their patterns' matches."""

    def __init__(self) -> None:
        self.by_name: dict[str, HyperNode] = {}
        self.version = 0
        self._names: set[str] = set()
        self._matches: dict[str, set[str] | None] = {}

    def put(self, name: str, spec: HyperNode | None) -> None:
        self.version += 1
        if spec:
            self.by_name[name] = spec
        else:
            del self.by_name[name]

    def matches(self, node_names: Iterable[str]) -> dict[str, set[str] | None]:
        """By pattern; None for one that is invalid or too large. A name is tested against a pattern only once."""
        names, known = set(node_names), self._matches
        new = names - self._names
        self._names, self._matches = names, {}
        for spec in self.by_name.values():
            for pattern in spec.patterns if len(spec.patterns) <= MOST_PATTERNS else ():
                regex, old = _compiled(pattern), known.get(pattern)
                if regex is None:
                    self._matches[pattern] = None
                elif pattern not in self._matches:
                    found = {name for name in (names if old is None else new) if regex.search(name.encode())}
                    self._matches[pattern] = found | ((old or set()) & names)
        return self._matches


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    """RE2 is what Volcano's patterns are written for, and it takes time in proportion to the text and the program."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 2**19
    options.encoding = re2.Options.Encoding.LATIN1
    try:
        regex = re2.compile(pattern.encode(), options) if len(pattern) <= _LONGEST_PATTERN else None
    except re2.error:
        return None
    return regex if regex and regex.programsize <= _LARGEST_PROGRAM else None
