"""What a check reports."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct


class Level(StrEnum):
    """How much a finding matters."""

    OK = "ok"
    WARNING = "warning"
    ERROR = "error"
    """Tephra would not start, could lose its log, or would leave pods waiting."""
    UNREACHABLE = "unreachable"
    """The check could not be made."""


class Finding(Struct, frozen=True):
    """One outcome of a check. Every finding that is not OK has advice."""

    check: str
    level: Level
    message: str
    advice: str = ""
    objects: tuple[str, ...] = ()
    """The names of the objects that the finding is about."""


class Check(NamedTuple):
    """A named check, which makes its findings."""

    name: str

    def ok(self, message: str) -> Finding:
        return Finding(self.name, Level.OK, message)

    def found(self, level: Level, message: str, advice: str, objects: Iterable[str] = ()) -> Finding:
        return Finding(self.name, level, message, advice, tuple(sorted(objects)))


KUBERNETES, CONFIGURATION, RIGHTS, CRDS, QUEUES, PODS, REDIS = map(
    Check, ("kubernetes", "configuration", "rights", "crds", "queues", "pods", "redis")
)
