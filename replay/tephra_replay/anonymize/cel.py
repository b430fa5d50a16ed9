"""Aliases for the attributes of DRA devices, and for what CEL selectors quote of them."""

import re

from tephra_replay.anonymize.aliases import Aliases

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_QUOTES = "'''", '"""', "'", '"'
_RAW = "|".join(f"{quote}.*?{quote}" for quote in _QUOTES)
_ESCAPED = "|".join(rf"{quote}(?:\\.|[^\\])*?{quote}" for quote in _QUOTES)
_COMMENT_OR_STRING = re.compile(rf"//[^\n]*|\b[bB]?[rR](?:{_RAW})|{_ESCAPED}", re.DOTALL)


class Attributes:
    """A selector can do anything with a text, so the attributes that any selector names keep their values.

    Even there, and in the selectors, UUIDs and the names of nodes are replaced.
    """

    def __init__(self, nodes: Aliases) -> None:
        self._nodes, self._values, self._uuids = nodes, Aliases("attribute"), Aliases("uuid")
        self._words: set[str] = set()

    def assign(self) -> None:
        self._values.assign()
        self._uuids.assign()

    def expression(self, text: str) -> str:
        """Without its comments."""
        bare = _COMMENT_OR_STRING.sub(lambda found: "" if found[0].startswith("//") else found[0], text)
        self._words.update(re.findall(r"\w+", bare))
        return _COMMENT_OR_STRING.sub(lambda found: self._string(found[0]), bare)

    def value(self, attribute: str, text: str) -> str:
        """Both aliases are asked for, since a selector that names the attribute may come later."""
        hidden, readable = self._values(text), self._readable(text)
        return readable if attribute.rpartition("/")[2] in self._words else hidden

    def _string(self, token: str) -> str:
        start, quote, text = re.split(r"""('{3}|"{3}|'|")""", token, maxsplit=1)
        return f"{start}{quote}{self._readable(text.removesuffix(quote))}{quote}"

    def _readable(self, text: str) -> str:
        without_uuids = _UUID.sub(lambda found: self._uuid(found[0]), text)
        return self._nodes(text) if text in self._nodes else without_uuids

    def _uuid(self, uuid: str) -> str:
        """The alias has the form of one too."""
        return f"00000000-0000-0000-0000-{self._uuids(uuid.lower()).rpartition('-')[2]:0>12}"
