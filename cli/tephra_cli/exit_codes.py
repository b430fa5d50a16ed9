"""The exit statuses of the `tephra` command."""

INTERRUPTED = 130

BAD_INPUT, UNREACHABLE = 2, 3
