"""All that the engine leaves out: Redis, the lease, the clock, files and signals."""
