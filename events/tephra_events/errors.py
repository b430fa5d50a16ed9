"""The errors that Tephra raises on purpose. Each message is one line that a user can act on."""


class TephraError(Exception):
    """The base of every error below."""


class InputError(TephraError):
    """A file, configuration or argument is wrong. The message names the place."""


class UnreachableError(TephraError):
    """Redis is out of reach, or refuses the request."""


class LogError(TephraError):
    """A stored log cannot be read."""


class MalformedEntryError(LogError):
    """One entry is not a valid event."""


class NewerFormatError(LogError):
    """The log was written in a format that this release does not know."""


class GapError(LogError):
    """Entries that the log refers to are missing."""


class DamagedArchiveError(LogError):
    """An archive is cut short, or its bytes have changed."""


class BrokenChainError(LogError):
    """A session's stored bytes do not match its hash."""
