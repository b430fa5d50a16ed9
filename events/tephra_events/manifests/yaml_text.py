"""YAML, built in one pass from the parser's events.

PyYAML's own loader is several times slower, can crash on a deep document, has no bound on aliases, and silently keeps
the last of two equal keys.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

import yaml

from tephra_events.errors import InputError
from tephra_events.fields import NO_BREAK_SPACES

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 10_000_000

_Parser: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ALIAS_LIMIT = f"the aliases of a file may stand for at most {MAX_ALIASED_VALUES:,} values"
_TAG = "tag:yaml.org,2002:"
_TYPED = tuple(_TAG + name for name in ("null", "bool", "int", "float"))
_MAX_NUMBER_LENGTH = 100
_CHARACTERS_PER_VALUE = 50  # a long text counts as several values
_EVENTS_PER_REPORT = 20_000
# Under these keys `1.10`, `007` and `no` are meant as written.
_HOLDS_TEXT = {"labels", "annotations", "nodeSelector", "matchLabels", "selector", "values", "taints", "tolerations"}
_IS_TEXT = {"name", "namespace", "uid", "queue", "parent", "generateName", "nodeName", "schedulerName", "volumeName"}
_IS_TEXT |= {"priorityClassName", "storageClassName", "claimName", "volumeClaimName", "tierName", "highestTierName"}
_IS_TEXT |= {"string", "driver", "pool", "device", "request", "counterSet", "deviceClassName"}
_IS_TEXT |= {"resourceClaimName", "resourceClaimTemplateName"}
_TAB = r"^[ -]*\t"
_NO_BREAK_SPACE = re.compile(f"[{NO_BREAK_SPACES}]")
_STARTS_AS_JSON = re.compile(r"\s*[\[{]")
_HINTS = {
    _TAB: "indent with spaces, not tabs",
    r"\{\{": "if this is a template, render it first",
    _NO_BREAK_SPACE.pattern: "replace the no-break spaces, which text from a web page often has",
    r"^```": "remove the ``` lines",
    r"^ *//": "remove the // comments",
}


class _Level:
    """A list or map that is being filled."""

    __slots__ = ("anchor", "holds_text", "key", "merged", "size_before", "value")

    def __init__(self, value: Any, anchor: str | None, size_before: int, holds_text: bool) -> None:
        self.value, self.anchor, self.size_before, self.holds_text = value, anchor, size_before, holds_text
        self.key: str | None = None
        self.merged: list[Any] = []


def parse_yaml(text: str, place: str, progress: Callable[[float], None] = lambda _part: None) -> list[Any]:
    """`progress` is told now and then what part of the text has been read."""
    try:
        return _Builder(place).documents(text, progress)
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may contain a secret.
        mark = error.problem_mark
        where = f" line {mark.line + 1}, column {mark.column + 1}:" if mark else ""
        hint = _hint(text, mark.line) if mark else ""
        raise InputError(f"{place}:{where} not valid YAML or JSON: {error.problem}{hint}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{place}: not valid YAML or JSON: {str(error).splitlines()[0]}") from None


def _hint(text: str, line: int) -> str:
    """The cause is often on the line before the one at which the parser stops."""
    first = 0 if text.startswith("//") else max(line - 1, 0)  # YAML reads on past such a heading, as text
    near = "\n".join(text.split("\n", line + 1)[first : line + 1])
    patterns = [pattern for pattern in _HINTS if not (pattern == _TAB and _STARTS_AS_JSON.match(text))]
    return next((f"; {_HINTS[pattern]}" for pattern in patterns if re.search(pattern, near, re.MULTILINE)), "")


class _Builder:
    def __init__(self, place: str) -> None:
        self._place = place
        self._levels = [_Level([], None, 0, holds_text=False)]
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        """The values so far, with aliases written out."""
        self._aliased = 0

    def documents(self, text: str, progress: Callable[[float], None]) -> list[Any]:
        for count, event in enumerate(iter(_Parser(text).get_event, None), 1):
            kind = type(event)
            if kind is yaml.ScalarEvent:
                self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._open({} if kind is yaml.MappingStartEvent else [], event)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._close(event)
            elif kind is yaml.AliasEvent:
                self._alias(event)
            if not count % _EVENTS_PER_REPORT:
                progress(event.start_mark.index / len(text))
        return list(self._levels[0].value)

    def _scalar(self, event: Any) -> None:
        level, value = self._levels[-1], event.value
        size = 1 + len(value) // _CHARACTERS_PER_VALUE
        self._size += size
        is_key = level.key is None and type(level.value) is dict
        is_plain = event.implicit[0] if event.tag is None else event.tag in _TYPED
        if is_plain and not value.isascii() and _NO_BREAK_SPACE.search(value) and (is_key or self._is_at_name()):
            what = "a key or its indentation" if is_key else "a name"
            self._fail(event, f"{what} has a no-break space; {_HINTS[_NO_BREAK_SPACE.pattern]}")
        if is_plain and not is_key and len(value) <= _MAX_NUMBER_LENGTH:
            typed = _typed(value)
            as_written = (level.holds_text or level.key in _IS_TEXT) and value.lower() not in ("true", "false")
            value = value if as_written and typed is not None else typed
        if event.anchor:
            self._anchors[event.anchor] = value, size
        self._add(value, event)

    def _is_at_name(self) -> bool:
        """Whether the next value names or selects something. Free text may have any character."""
        *outer, level = self._levels
        is_annotation = bool(outer) and outer[-1].key == "annotations"
        return (level.holds_text or level.key in _IS_TEXT) and not is_annotation

    def _open(self, value: Any, event: Any) -> None:
        if len(self._levels) > MAX_DEPTH:
            self._fail(event, f"nested more than {MAX_DEPTH} levels deep")
        outer = self._levels[-1]
        holds_text = outer.holds_text if outer.key is None else outer.key in _HOLDS_TEXT
        self._levels.append(_Level(value, event.anchor, self._size, holds_text))
        self._size += 1

    def _close(self, event: Any) -> None:
        level = self._levels.pop()
        for other in level.merged:
            if not isinstance(other, dict):
                self._fail(event, "<< takes a map or a list of maps")
            for key, value in other.items():
                level.value.setdefault(key, value)
        if level.anchor:
            self._anchors[level.anchor] = level.value, self._size - level.size_before
        self._add(level.value, event)

    def _alias(self, event: Any) -> None:
        if event.anchor not in self._anchors:
            if any(level.anchor == event.anchor for level in self._levels):
                self._fail(event, f"an alias within its own anchor never ends; {_ALIAS_LIMIT}")
            self._fail(event, "an alias has no anchor; put quotes around text that starts with *")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            self._fail(event, _ALIAS_LIMIT)
        self._add(value, event)

    def _add(self, value: Any, event: Any) -> None:
        level = self._levels[-1]
        if level.key == "<<":
            level.merged += value if isinstance(value, list) else [value]
            level.key = None
        elif level.key is not None:
            level.value[level.key] = value
            level.key = None
        elif type(level.value) is list:
            level.value.append(value)
        elif type(value) is not str:
            self._fail(event, "a key must be text; if this is a template, render it first")
        elif value in level.value:
            hint = "; is a --- missing?" if len(self._levels) == 2 and value in ("apiVersion", "kind") else ""
            self._fail(event, f"the key {value[:60]!r} is given twice{hint}")
        else:
            level.key = value

    def _fail(self, event: Any, message: str) -> NoReturn:
        raise InputError(f"{self._place}: line {event.start_mark.line + 1}: {message}")


_scalars: Any = yaml.SafeLoader("")


@lru_cache(maxsize=2**16)
def _typed(text: str) -> Any:
    """An unquoted scalar. Times stay text, so that a wrong one is named with its field, and `1:30` is no number."""
    tag = _scalars.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _TYPED or ":" in text:
        return text
    try:
        return _scalars.yaml_constructors[tag](_scalars, yaml.ScalarNode(tag, text))
    except ValueError:  # as for 0x_
        return text
