"""What can be told from the text of a CEL expression: the most that it can cost, and which values it reads."""

import re
from collections import Counter

MOST_COST = 100_000
"""A unit is about one operator evaluated, or a hundred characters copied."""
_MOST_ITERATIONS = 10_000  # the library stops there
_MOST_ENTRIES, _LONGEST_VALUE = 32, 64  # of a device's attributes, in Kubernetes

_QUOTED = r"""(?:"{3}(?s:.*?)"{3}|'{3}(?s:.*?)'{3}|"[^"]*"|'[^']*')"""
_ESCAPED = r"""(?:"{3}(?s:\\.|[^\\])*?"{3}|'{3}(?s:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_SKIPPED = rf"//[^\n]*|\b[bB]?[rR]{_QUOTED}|{_ESCAPED}"
_TOKEN = re.compile(rf"{_SKIPPED}|\w+|\S")
_PLAIN_TEXT = r"""(?:"[^"\\]*"|'[^'\\]*')"""
_DOMAIN = re.compile(rf"{_SKIPPED}|(\bdevice\s*\.\s*(?:attributes|capacity)\s*\[)\s*({_PLAIN_TEXT})\s*\]")
_READ = re.compile(
    rf"(?<!\S)device \. (?:driver|(?:attributes|capacity) \[ {_PLAIN_TEXT} \] "
    rf"(?:\. (?:\? )?(\w+)\b(?! \()|\[ (?:\? )?({_PLAIN_TEXT}) \]))"
)
_LOOPS = ("all", "exists", "exists_one")
_BINDINGS = (*_LOOPS, "bind", "optMap", "optFlatMap")
_MULTIPLYING = ("replace", "join", "format")
_ORDERED = ("map", "filter")


def with_empty_domains(text: str) -> str:
    """In Kubernetes, a domain that a device does not have is an empty map, and no error."""
    return _DOMAIN.sub(lambda found: f"{found[1]}?{found[2]}].orValue(dyn({{}}))" if found[1] else found[0], text)


class ExpressionText:
    """An expression as tokens."""

    def __init__(self, text: str) -> None:
        self._length = len(text)
        self._tokens = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
        self._calls = Counter(name for name, after in zip(self._tokens, self._tokens[1:], strict=False) if after == "(")
        reads = _READ.findall(" ".join("''" if _has_blanks(token) else token for token in self._tokens))
        self.names = tuple(sorted({name or quoted[1:-1] for name, quoted in reads} - {""}))
        """Those of the attributes and capacities that it reads by name."""
        self.reads_only_names = len(reads) == self._tokens.count("device") and all(q != "''" for _, q in reads)

    def refusal(self) -> str:
        """Why it is never evaluated, if it is not."""
        if ordered := [name for name in _ORDERED if self._calls[name]]:
            return f"uses {ordered[0]}(), whose result can depend on the order of a map"
        return "could cost more than the limit" if self._cost() > MOST_COST else ""

    def _cost(self) -> int:
        """An upper bound, for which every loop is taken to be within every other."""
        longest = self._longest_value()
        items = max(self._tokens.count(",") + 1, 1 if self.reads_only_names else _MOST_ENTRIES)
        items = longest if self._calls["split"] or (self._count(_BINDINGS) > 1 and "+" in self._tokens) else items
        iterations = min(items ** min(self._count(_LOOPS), 16), _MOST_ITERATIONS)
        return iterations * (len(self._tokens) + longest * (1 + self._calls.total()) // 100)

    def _longest_value(self) -> int:
        """A value that has a name can be added to itself, or replaced within itself."""
        longest = unit = self._length + _LONGEST_VALUE
        bindings = self._count(_BINDINGS)
        longest *= (self._tokens.count("+") + 1) ** min(bindings, 32)
        for _ in range(min(self._count(_MULTIPLYING), 5)):
            longest *= longest if bindings else unit
        return int(longest)

    def _count(self, names: tuple[str, ...]) -> int:
        return sum(self._calls[name] for name in names)


def _has_blanks(token: str) -> bool:
    """Such a string could pass for several tokens."""
    return len(token.split()) > 1
