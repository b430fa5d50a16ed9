"""The process around the engine that `tephra run` starts: leader election, the log in Redis, retention and metrics."""
