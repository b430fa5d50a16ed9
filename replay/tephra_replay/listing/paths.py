"""The common part of kubectl's JSONPath: keys, indexes, `[*]` and `range`. There are no filters, slices or `..`."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tephra_events.errors import InputError
from tephra_events.text import printable

_STEP = re.compile(r"\.(?P<key>(?:\\.|[^\s.\[\]{}\\,])+)|\['(?P<quoted>[^']*)'\]|\[(?P<index>\*|-?[0-9]{1,9})\]")
_ACTION = re.compile(r"""\{\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^{}]*?)\s*\}""")
_MAX_NESTED_RANGES = 16


class FieldPath(NamedTuple):
    """A parsed path such as `.spec.containers[0].image`."""

    steps: tuple[str | int | None, ...]
    """None stands for every item."""

    @staticmethod
    def parse(text: str) -> "FieldPath":
        """The braces and the first dot may be left out."""
        bare = text.strip().removeprefix("{").removesuffix("}").removeprefix("@")
        bare = "" if bare == "." else bare if bare[:1] in ("", ".", "[") else f".{bare}"
        if _STEP.sub("", bare) or "$" in bare:
            raise InputError(f"{text[:60]!r} is not a path like .spec.containers[0].image; filters are not supported")
        return FieldPath(tuple(map(_step, _STEP.finditer(bare))))

    def follow(self, document: object) -> list[Any]:
        """What is absent is left out."""
        found = [document]
        for step in self.steps:
            found = [part for value in found for part in _parts(value, step)]
        return found


class Template(NamedTuple):
    """A parsed JSONPath template, or a `range` in one. Its parts are applied to each value that `over` leads to."""

    over: FieldPath
    parts: list["str | FieldPath | Template"]

    @staticmethod
    def parse(text: str) -> "Template":
        ranges = [Template(FieldPath(()), [])]
        for index, piece in enumerate(_ACTION.split(text)):
            parts = ranges[-1].parts
            if index % 2 == 0:
                parts.append(_plain(piece))
            elif piece.startswith("range ") and len(ranges) <= _MAX_NESTED_RANGES:
                ranges.append(Template(FieldPath.parse(piece.removeprefix("range ")), []))
                parts.append(ranges[-1])
            elif piece == "end":
                if len(ranges) == 1:
                    raise InputError("the template has an {end} with no {range}")
                ranges.pop()
            else:
                parts.append(_unquoted(piece) if piece.startswith(("'", '"')) else FieldPath.parse(piece))
        return ranges[0]

    def render(self, document: object) -> Iterator[str]:
        for value in self.over.follow(document):
            for part in self.parts:
                if isinstance(part, Template):
                    yield from part.render(value)
                elif isinstance(part, FieldPath):
                    yield printable(" ".join(map(as_text, part.follow(value))))
                else:
                    yield part


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _step(found: re.Match[str]) -> str | int | None:
    if "*" in (found["index"], found["key"]):
        return None
    return int(found["index"]) if found["index"] else re.sub(r"\\(.)", r"\1", found["key"] or found["quoted"])


def _parts(value: object, step: str | int | None) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values()) if step is None else [value[step]] if step in value else []
    if isinstance(value, list) and not isinstance(step, str):
        return value if step is None else [value[step]] if -len(value) <= step < len(value) else []
    return []


def _plain(text: str) -> str:
    if "{" in text:
        raise InputError("the template has a { that is not closed")
    return text


def _unquoted(literal: str) -> str:
    return re.sub(r"\\(.)", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), literal[1:-1])
