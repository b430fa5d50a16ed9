"""Notes on standard error about input that is valid, but will probably not do what its author meant."""
