"""The commands that schedule and feed a cluster. Each imports what it needs only when it runs."""
