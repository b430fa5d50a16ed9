"""The exit statuses of the `tephra` command."""

CHECK_FAILED, BAD_INPUT, UNREACHABLE = 1, 2, 3
INTERRUPTED = 130
