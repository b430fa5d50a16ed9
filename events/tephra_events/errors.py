"""The errors that Tephra raises on purpose. Each message is one line that a user can act on."""


class TephraError(Exception):
    """The base of every error below."""


class InputError(TephraError):
    """A file, configuration or argument is wrong. The message names the place."""


class UnreachableError(TephraError):
    """Redis cannot be reached, or refuses the request."""


class SupersededError(TephraError):
    """A newer producer has taken over the same source, so the scheduler drops this producer's changes."""


class LogError(TephraError):
    """A stored log cannot be read."""


class MalformedEntryError(LogError):
    """One entry is not a valid event."""


class NewerFormatError(LogError):
    """The log was written in a format that this release does not know."""


class GapError(LogError):
    """Entries that the log refers to are missing."""


class TrimmedError(GapError):
    """Decisions were trimmed before this consumer read them.

    The missing sessions run from `first_missing`, if that is known, to just before `resume_at`, the oldest one left.
    """

    def __init__(self, message: str, resume_at: int = 1, first_missing: int | None = None) -> None:
        super().__init__(message)
        self.resume_at, self.first_missing = resume_at, first_missing


class NewLogError(GapError):
    """Redis lost entries, and the log continues differently from the session `resume_at`.

    `lost` is true if this consumer had already read some of the lost decisions.
    """

    def __init__(self, message: str, resume_at: int = 1, lost: bool = False) -> None:
        super().__init__(message)
        self.resume_at, self.lost = resume_at, lost


class DamagedArchiveError(LogError):
    """An archive is truncated, or its bytes have changed."""


class BrokenChainError(LogError):
    """A session's stored bytes do not match its hash."""
