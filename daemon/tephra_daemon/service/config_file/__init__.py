"""The scheduler's configuration file: reading it, and saying for each line whether Tephra honours it."""
