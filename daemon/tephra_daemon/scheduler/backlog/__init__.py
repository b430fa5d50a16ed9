"""The *backlog* is the jobs that wait. This package decides which of them a session need not try again."""
