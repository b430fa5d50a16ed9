"""The check that a plugin answers from its views and arguments alone. `tephra_events.testing` makes it public."""
