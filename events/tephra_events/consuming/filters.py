"""Which decisions a consumer wants."""

from collections.abc import Iterable
from types import UnionType
from typing import get_args

from tephra_events.errors import InputError
from tephra_events.model.decisions import Decision, SessionClosed

Names = str | Iterable[str]
Types = type | UnionType | str | Iterable[type | str]

_TYPES: dict[str, type] = {kind.__name__.lower(): kind for kind in get_args(Decision)}


class Filter:
    """The types, queues and namespaces that a consumer wants. SessionClosed has neither of the last two."""

    def __init__(self, types: Types | None, queues: Names | None = None, namespaces: Names | None = None) -> None:
        """None lets everything through, and an empty list lets nothing through."""
        self._queues, self._namespaces = _set_of(queues), _set_of(namespaces)
        self.narrows = not (types is None and queues is None and namespaces is None)
        if types is None:
            self._types = set(_TYPES.values()) - ({SessionClosed} if self.narrows else set())
        else:
            named = get_args(types) if isinstance(types, UnionType) else types
            self._types = {_type_of(kind) for kind in ([named] if isinstance(named, type | str) else named)}

    def passes(self, decision: Decision) -> bool:
        if type(decision) not in self._types:
            return False
        if isinstance(decision, SessionClosed):
            return True
        if self._queues is not None and decision.queue not in self._queues:
            return False
        return self._namespaces is None or decision.job.partition("/")[0] in self._namespaces


def _type_of(given: type | str) -> type:
    name = given.__name__ if isinstance(given, type) else str(given)
    if name.lower() not in _TYPES:
        known = ", ".join(kind.__name__ for kind in _TYPES.values())
        raise InputError(f"{name[:60]!r} is not a type of decision; the types are {known}")
    return _TYPES[name.lower()]


def _set_of(names: Names | None) -> frozenset[str] | None:
    return None if names is None else frozenset([names] if isinstance(names, str) else names)
