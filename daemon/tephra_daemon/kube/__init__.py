"""The bridge between a Kubernetes API server and a cluster's log."""
