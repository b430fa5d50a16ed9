"""What any long-running command needs: logging, probes, signals, the clock and garbage collection."""
