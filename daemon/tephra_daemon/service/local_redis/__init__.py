"""The private redis-server that `tephra run` starts when it is given no --redis."""
