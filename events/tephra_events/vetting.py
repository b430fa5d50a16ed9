"""Checking changes before they are sent. The scheduler would skip a bad one, and its sender never hear of it."""

from collections.abc import Iterable

from tephra_events.changes import Change, Put
from tephra_events.codec import decode_change, encode
from tephra_events.errors import InputError, MalformedEntryError


def refuse_unreadable(changes: Iterable[Change]) -> None:
    for change in changes:
        try:
            decode_change(encode(change))
        except (MalformedEntryError, TypeError, ValueError, OverflowError) as error:
            what = f"{change.object.kind} {change.object.key}" if isinstance(change, Put) else type(change).__name__
            raise InputError(f"{what[:200]} cannot be logged: {str(error).replace('entry *', 'it', 1)}") from None
