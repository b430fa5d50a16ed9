"""Helpers for text that is shown to people."""

from collections.abc import Mapping


def printable(text: str) -> str:
    """Control characters, which could move the cursor or start a new line, are written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def counts_text(counts: Mapping[str, int]) -> str:
    """Such as `3 Running, 1 Pending`, with the largest count first."""
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])))
