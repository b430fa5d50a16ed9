"""Helpers for text that is shown to people."""


def printable(text: str) -> str:
    """Control characters, which could move the cursor or start a new line, are written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
