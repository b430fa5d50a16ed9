"""CEL selectors. Each is compiled once, and evaluated once for all devices that are alike in what it reads."""

from collections.abc import Hashable
from functools import lru_cache

from tephra_daemon.cache.dra.cel_text import ExpressionText, with_empty_domains
from tephra_events.model.dra import SliceDevice

_MOST_REMEMBERED = 20_000


class Selector:
    """One expression."""

    def __init__(self, expression: str) -> None:
        from tephra_daemon.cache.dra.cel_library import Program  # only a cluster with DRA loads the library

        self._text = ExpressionText(expression)
        self.fault = self.cause = self._text.refusal()
        """Why it cannot be used. `cause` has the library's words, which are never logged since they may change."""
        self._program: Program | None = None
        self._answers: dict[Hashable, bool | str] = {}
        try:
            self._program = None if self.fault else Program(with_empty_domains(expression))
        except ValueError as error:
            self.fault, self.cause = "does not compile, or calls a function that is not supported", str(error)

    def answer(self, driver: str, device: SliceDevice) -> bool | str:
        """Whether it selects the device, or the library's words for its error."""
        if self._program is None:
            return self.cause
        kind = self._kind_of(driver, device)
        if kind not in self._answers:
            if len(self._answers) > _MOST_REMEMBERED:
                self._answers.clear()
            self._answers[kind] = self._program.run(driver, device)
        return self._answers[kind]

    def lacking(self, device: SliceDevice) -> list[str]:
        """The names that it reads and the device does not have."""
        known = {name.rpartition("/")[2] for name in (*device.attributes, *device.versions, *device.capacity)}
        return [name for name in self._text.names if name not in known]

    def _kind_of(self, driver: str, device: SliceDevice) -> Hashable:
        names = self._text.names if self._text.reads_only_names else None
        return driver, *[
            (part, name, value, type(value))  # Python takes true and 1 to be equal
            for part, values in enumerate((device.attributes, device.versions, device.capacity))
            for name, value in values.items()
            if names is None or name.rpartition("/")[2] in names
        ]


@lru_cache(maxsize=512)
def selector(expression: str) -> Selector:
    return Selector(expression)


def quoted(expression: str) -> str:
    """For a message."""
    text = " ".join(expression.split())
    return f"`{text if len(text) <= 200 else text[:197] + '...'}`"
