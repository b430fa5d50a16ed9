"""A record of what has changed, from which indexes catch up when they are next read."""

from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Journal(Generic[_Item]):
    """The latest changed items, in order. A reader keeps the `version` that it has seen."""

    def __init__(self) -> None:
        self._items: list[_Item] = []
        self._dropped = 0
        self.add = self._items.append

    @property
    def version(self) -> int:
        return self._dropped + len(self._items)

    def since(self, version: int | None) -> list[_Item] | None:
        """Each item once. None if the reader is new or too far behind, and has to look at everything."""
        if version is None or version < self._dropped:
            return None
        later = self._items[version - self._dropped :]
        return list(dict.fromkeys(later)) if len(later) > 1 else later

    def trim(self, kept: int) -> None:
        if (surplus := len(self._items) - kept) > kept:
            del self._items[:surplus]
            self._dropped += surplus
