"""What the configuration may say. The parser, `tephra config check` and the reference all read these tables."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from tephra_events.fields import Fields

WILDCARD = "NAME"


class Support(StrEnum):
    """What Tephra does with a setting of Volcano's."""

    HONOURED = "honoured"
    UNNEEDED = "not needed"
    REFUSED = "refused"


class Argument(NamedTuple):
    """An argument of a plugin or an action, as the parser checks it and the reference lists it."""

    name: str
    """It may end in the wildcard. ` > ` leads into a map, or a list of maps."""
    default: str
    meaning: str
    """What it does, or why it is not needed or is refused."""
    support: Support = Support.HONOURED

    def matches(self, name: str) -> bool:
        return name == self.name or (self.name.endswith(WILDCARD) and name.startswith(self.name[: -len(WILDCARD)]))


def unneeded(why: str, *names: str) -> tuple[Argument, ...]:
    return tuple(Argument(name, "", why, Support.UNNEEDED) for name in names)


def refused(why: str, *names: str) -> tuple[Argument, ...]:
    return tuple(Argument(name, "", why, Support.REFUSED) for name in names)


def find(arguments: Iterable[Argument], name: str) -> Argument | None:
    return next((argument for argument in arguments if argument.matches(name)), None)


def refuse_unlisted(given: Fields, arguments: tuple[Argument, ...], what: str) -> None:
    """What lies inside an argument is left to whoever reads it."""
    outer = [argument for argument in arguments if " > " not in argument.name]
    found = {name: argument for name in given.raw if (argument := find(outer, str(name)))}
    given.refuse_unknown([*found, *(argument.name for argument in outer)], what)
    for name, argument in found.items():
        if argument.support is Support.REFUSED:
            given.fail(name, f"is not supported: {argument.meaning}")
