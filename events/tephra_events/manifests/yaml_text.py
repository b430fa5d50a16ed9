"""YAML, with the checks that PyYAML leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import yaml

from tephra_events.errors import InputError

MAX_DEPTH = 200

_BASE: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_BASE):  # type: ignore[misc]
    """Leaves times as text, so that a wrong one is named with its field."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_yaml_str)


@dataclass
class _Level:
    is_map: bool
    items: int = 0
    keys: set[str] = field(default_factory=set)


def parse_yaml(content: bytes, place: str) -> list[Any]:
    try:
        _check_structure(yaml.parse(content, _Loader), place)
        return list(yaml.load_all(content, _Loader))
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = error.problem_mark
        line = f" line {mark.line + 1}, column {mark.column + 1}:" if mark else ""
        tab = "; indent with spaces, not tabs" if b"\n\t" in content or b" \t" in content else ""
        raise InputError(f"{place}:{line} not valid YAML or JSON: {error.problem}{tab}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid YAML or JSON: {str(error).splitlines()[0]}") from None


def _check_structure(events: Iterable[Any], place: str) -> None:
    """The C loader can crash on a deep document, and silently keeps the last of two equal keys."""
    levels = [_Level(is_map=False)]
    for event in events:
        level = levels[-1]
        if isinstance(event, yaml.ScalarEvent) and level.is_map and level.items % 2 == 0 and event.value != "<<":
            if event.value in level.keys:
                line = event.start_mark.line + 1 if event.start_mark else "?"
                hint = "; is a --- missing?" if len(levels) == 2 and event.value in ("apiVersion", "kind") else ""
                raise InputError(f"{place}: line {line}: the key {event.value[:60]!r} is given twice{hint}")
            level.keys.add(event.value)
        level.items += isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.CollectionStartEvent):
            levels.append(_Level(isinstance(event, yaml.MappingStartEvent)))
        elif isinstance(event, yaml.CollectionEndEvent):
            levels.pop()
        if len(levels) > MAX_DEPTH:
            raise InputError(f"{place}: nested more than {MAX_DEPTH} levels deep")
