"""The fold: events in, cluster state out. Pure."""
