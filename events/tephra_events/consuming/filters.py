"""Which decisions a consumer wants."""

from collections.abc import Iterable
from typing import get_args

from tephra_events.decisions import Decision, SessionClosed
from tephra_events.errors import InputError

Names = str | Iterable[str]
Types = type | str | Iterable[type | str]

_TYPES: dict[str, type] = {kind.__name__.lower(): kind for kind in get_args(Decision)}


class Filter:
    """A decision must pass every test that is given. SessionClosed has no queue or namespace: ask for it by type."""

    def __init__(self, types: Types = (), queues: Names = (), namespaces: Names = ()) -> None:
        named = {_type_of(kind) for kind in ([types] if isinstance(types, type | str) else types)}
        self._queues, self._namespaces = _set_of(queues), _set_of(namespaces)
        self._types = named or set(_TYPES.values())
        if not named and (self._queues or self._namespaces):
            self._types.remove(SessionClosed)
        self.narrows = bool(named or self._queues or self._namespaces)

    def passes(self, decision: Decision) -> bool:
        if type(decision) not in self._types:
            return False
        if isinstance(decision, SessionClosed):
            return True
        if self._queues and decision.queue not in self._queues:
            return False
        return not self._namespaces or decision.job.partition("/")[0] in self._namespaces


def _type_of(given: type | str) -> type:
    name = given.__name__ if isinstance(given, type) else str(given)
    if name.lower() not in _TYPES:
        known = ", ".join(kind.__name__ for kind in _TYPES.values())
        raise InputError(f"{name[:60]!r} is not a type of decision; the types are {known}")
    return _TYPES[name.lower()]


def _set_of(names: Names) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)
