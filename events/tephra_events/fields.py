"""Typed access to a parsed YAML or JSON document, with errors that name the field."""

from collections.abc import Callable, Collection, Mapping
from datetime import date
from typing import Any, NoReturn, TypeVar

from tephra_events.errors import InputError
from tephra_events.model.times import HOUR_US, parse_duration

_Choice = TypeVar("_Choice", bound=str)
_NOTHING: Mapping[str, Any] = {}
INT32_MAX = 2**31 - 1
LONGEST_DURATION_US = 365 * 24 * HOUR_US
NO_BREAK_SPACES = "\xa0\u2007\u202f"
_QUOTED_NO_BREAK_SPACES = [repr(space)[1:-1] for space in NO_BREAK_SPACES]


class FieldError(InputError):
    """An error in one field of a document, with the path to that field."""

    def __init__(self, path: str, complaint: str) -> None:
        if quoted := next((code for code in _QUOTED_NO_BREAK_SPACES if code in complaint), None):
            complaint += f"; {quoted} is a no-break space, so replace it with an ordinary one"
        super().__init__(f"{path or 'the document'}: {complaint}")
        self.path, self.complaint = path, complaint


class Fields:
    """A map in a document, with typed getters that raise FieldError. As in Kubernetes, a null counts as absent."""

    __slots__ = ("path", "raw")

    def __init__(self, raw: object, path: str = "") -> None:
        self.path = path
        if raw is not None and not isinstance(raw, dict):
            raise FieldError(path, f"expected a map, got {describe(raw)}")
        self.raw: Mapping[str, Any] = raw or _NOTHING

    def __bool__(self) -> bool:
        return bool(self.raw)

    def has(self, key: str) -> bool:
        return self.raw.get(key) is not None

    def names(self) -> list[str]:
        """The keys that have a value."""
        for key in self.raw:
            if not isinstance(key, str):
                self.fail(str(key), "a key must be text; put it in quotes")
            if not key.isascii():
                self._as_text(ascii(key), key)
        return [key for key, value in self.raw.items() if value is not None]

    def fail(self, key: str, complaint: str) -> NoReturn:
        raise FieldError(self._path_of(key), complaint)

    def map(self, key: str) -> "Fields":
        return Fields(self.raw.get(key), f"{self.path}.{key}" if self.path else key)

    def maps(self, key: str) -> list["Fields"]:
        if key not in self.raw:
            return []
        return [Fields(item, f"{self._path_of(key)}[{i}]") for i, item in enumerate(self._list(key))]

    def text(self, key: str, default: str = "") -> str:
        value = self.raw.get(key)
        if value is None:
            return default
        return (value if type(value) is str and value.isascii() else self._as_text(key, value)) or default

    def required_text(self, key: str) -> str:
        return self.text(key) or self.fail(key, "is required")

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._as_text(key, item) for item in self._list(key))

    def text_map(self, key: str) -> dict[str, str]:
        given = self.raw.get(key)
        if given is None:
            return {}
        if type(given) is dict and _all_ascii(given):
            return dict(given)
        inner = self.map(key)
        return {name: inner.text(name) for name in inner.names()}

    def integer(self, key: str, default: int = 0, *, least: int = -INT32_MAX - 1, most: int = INT32_MAX) -> int:
        value = self.raw.get(key)
        if value is None:
            return default
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, int) or isinstance(value, bool):
            quoted = "; remove the quotes" if isinstance(value, str) and value.isdigit() and len(value) < 20 else ""
            self.fail(key, f"expected a whole number, got {describe(value)}{quoted}")
        if not least <= value <= most:
            self.fail(key, f"must be from {least} to {most}, got {describe(value)}")
        return value

    def number(self, key: str, default: float, *, least: float = -INT32_MAX, most: float = INT32_MAX) -> float:
        value = self.raw.get(key)
        if value is None:
            return default
        if isinstance(value, bool) or not isinstance(value, int | float):
            self.fail(key, f"expected a number, got {describe(value)}")
        if not least <= value <= most:
            self.fail(key, f"expected a number from {least} to {most}, got {describe(value)}")
        return float(value)

    def parsed(self, key: str, parse: Callable[[str], int], default: str = "") -> int:
        """The text, as read by a parser that raises ValueError."""
        try:
            return parse(self.text(key, default))
        except ValueError as error:
            self.fail(key, str(error))

    def duration(self, key: str, default: str, *, may_be_zero: bool = False) -> int:
        """A duration such as `90s`, in microseconds."""
        text, duration_us = self.text(key, default), self.parsed(key, parse_duration, default)
        if duration_us > LONGEST_DURATION_US or not (duration_us or may_be_zero):
            self.fail(key, f"must be {'' if may_be_zero else 'more than zero and '}at most a year, got {text!r}")
        return duration_us

    def comma_list(self, key: str) -> list[str]:
        return [name for part in self.text(key).split(",") if (name := part.strip())]

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.raw.get(key)
        if value is None:
            return default
        if isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        if not isinstance(value, bool):
            self.fail(key, f"expected true or false, got {describe(value)}")
        return value

    def choice(self, key: str, choices: Collection[_Choice], default: _Choice) -> _Choice:
        value = self.text(key, default)
        for choice in choices:
            if choice == value:
                return choice
        self.fail(key, f"{describe(value)} is not one of {', '.join(filter(None, choices))}")

    def refuse_unknown(self, known: Collection[str], what: str) -> None:
        for name in self.raw:
            if name not in known:
                self.fail(str(name), f"unknown {what}{suggestion(str(name), known)}")

    def _list(self, key: str) -> list[Any]:
        value = self.raw.get(key)
        if value is not None and not isinstance(value, list):
            self.fail(key, f"expected a list, got {describe(value)}")
        return value or []

    def _as_text(self, key: str, value: object) -> str:
        """YAML turns unquoted `true`, `3` and dates into other types, though text was meant."""
        if isinstance(value, str):
            if not value.isascii() and value.encode(errors="replace").decode() != value:
                self.fail(key, "is not valid Unicode")
            return value
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int | float):
            return str(value)
        if isinstance(value, date):
            return value.isoformat()
        self.fail(key, f"expected text, got {describe(value)}")

    def _path_of(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key


def _all_ascii(texts: dict[Any, Any]) -> bool:
    try:
        return "".join((*texts, *texts.values())).isascii()
    except TypeError:
        return False


def describe(value: object) -> str:
    """A value as an error message shows it. Lists and maps are only named: they may be huge, or contain secrets."""
    if isinstance(value, dict):
        return "a map"
    if isinstance(value, list):
        return "a list"
    return "nothing" if value is None else repr(value)[:60]


def suggestion(word: str, known: Collection[str]) -> str:
    import difflib  # only a mistake needs it

    close = difflib.get_close_matches(word[:200], sorted(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
