"""Indexes are dicts with no values, since a set's order would vary from run to run."""

from typing import TypeVar

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


def discard_from(index: dict[_Key, dict[_Item, None]], key: _Key, item: _Item) -> None:
    """An emptied entry goes too, so that the index does not grow for ever."""
    items = index.get(key)
    if items is not None:
        items.pop(item, None)
        if not items:
            del index[key]


def set_member(index: dict[_Item, None], item: _Item, member: bool) -> None:
    if member:
        index[item] = None
    else:
        index.pop(item, None)


def count_in(counts: dict[_Item, int], item: _Item, step: int) -> None:
    """A count that reaches zero goes."""
    if count := counts.get(item, 0) + step:
        counts[item] = count
    else:
        counts.pop(item, None)
